# Submission 2892 to the NVIDIA SOL-ExecBench leaderboard, by Amir M. Mir | SF Tensor, as published.
# Measured there on a B200, not by warpmark. See README.md in this folder.
apiVersion: kernelindex.dev/v1alpha1
kind: OperationSpec
metadata:
  name: 031-nvfp4-grouped-query-attention-with-kv-repeat
  title: 031_nvfp4_grouped_query_attention_with_kv_repeat
  description: Attention for 40 heads over 8, with both products in NVFP4. A problem of NVIDIA SOL-ExecBench.
  labels: {tags: 'attention, quantization'}
  sourceRefs:
    - {url: 'https://research.nvidia.com/benchmarks/sol-execbench'}
spec:
  family: attention
  axes:
    batch_size: {role: variable, type: integer}
    head_dim: {role: constant, type: integer, value: 128}
    num_attention_heads: {role: constant, type: integer, value: 40}
    num_key_value_groups: {role: constant, type: integer, value: 5}
    num_key_value_heads: {role: constant, type: integer, value: 8}
    seq_len: {role: variable, type: integer}
  inputs:
    - {name: query_states, tensor: {shape: [batch_size, num_attention_heads, seq_len, head_dim], dtype: bf16}}
    - {name: key_states, tensor: {shape: [batch_size, num_key_value_heads, seq_len, head_dim], dtype: bf16}}
    - {name: value_states, tensor: {shape: [batch_size, num_key_value_heads, seq_len, head_dim], dtype: bf16}}
    - {name: attention_mask, tensor: {shape: [batch_size, 1, seq_len, seq_len], dtype: bf16}}
  outputs:
    - {name: attn_output, tensor: {shape: [batch_size, num_attention_heads, seq_len, head_dim], dtype: bf16}}
    - {name: attn_weights, tensor: {shape: [batch_size, num_attention_heads, seq_len, seq_len], dtype: bf16}}
  semantics: {mutation: none, determinism: unspecified}
---
apiVersion: kernelindex.dev/v1alpha1
kind: WorkloadSuite
metadata: {name: 031-nvfp4-grouped-query-attention-with-kv-repeat-suite}
spec:
  operationSpecDigest: sha256:24fc1d9e2ca792f8655ab05ecc09e1888121c172f65c9734bf3d9892b792d551
  aggregation: {metric: latency, statistic: mean}
  correctness: {comparator: sol_execbench_eval, description: Correctness must pass on every case in the SOL evaluation stack.}
  cases:
    - {externalId: f0095ec320eb, axes: {batch_size: 4, head_dim: 128, num_attention_heads: 40, num_key_value_groups: 5, num_key_value_heads: 8, seq_len: 512}}
    - {externalId: c61d67594a11, axes: {batch_size: 64, head_dim: 128, num_attention_heads: 40, num_key_value_groups: 5, num_key_value_heads: 8, seq_len: 256}}
    - {externalId: 540cc423c1ee, axes: {batch_size: 1, head_dim: 128, num_attention_heads: 40, num_key_value_groups: 5, num_key_value_heads: 8, seq_len: 2048}}
    - {externalId: fe0f7b6fadcd, axes: {batch_size: 16, head_dim: 128, num_attention_heads: 40, num_key_value_groups: 5, num_key_value_heads: 8, seq_len: 512}}
    - {externalId: 61f3410a7805, axes: {batch_size: 8, head_dim: 128, num_attention_heads: 40, num_key_value_groups: 5, num_key_value_heads: 8, seq_len: 2048}}
    - {externalId: 3ac42d8178f4, axes: {batch_size: 16, head_dim: 128, num_attention_heads: 40, num_key_value_groups: 5, num_key_value_heads: 8, seq_len: 256}}
    - {externalId: b2e7ace098d2, axes: {batch_size: 32, head_dim: 128, num_attention_heads: 40, num_key_value_groups: 5, num_key_value_heads: 8, seq_len: 512}}
    - {externalId: f7279f80e64d, axes: {batch_size: 4, head_dim: 128, num_attention_heads: 40, num_key_value_groups: 5, num_key_value_heads: 8, seq_len: 256}}
    - {externalId: 0b7e943437c5, axes: {batch_size: 2, head_dim: 128, num_attention_heads: 40, num_key_value_groups: 5, num_key_value_heads: 8, seq_len: 128}}
    - {externalId: c8b4742c274a, axes: {batch_size: 8, head_dim: 128, num_attention_heads: 40, num_key_value_groups: 5, num_key_value_heads: 8, seq_len: 1024}}
    - {externalId: cab1244a2230, axes: {batch_size: 16, head_dim: 128, num_attention_heads: 40, num_key_value_groups: 5, num_key_value_heads: 8, seq_len: 1024}}
    - {externalId: 23f146714c93, axes: {batch_size: 32, head_dim: 128, num_attention_heads: 40, num_key_value_groups: 5, num_key_value_heads: 8, seq_len: 1024}}
    - {externalId: c4f456da5357, axes: {batch_size: 1, head_dim: 128, num_attention_heads: 40, num_key_value_groups: 5, num_key_value_heads: 8, seq_len: 1024}}
    - {externalId: e91092664192, axes: {batch_size: 8, head_dim: 128, num_attention_heads: 40, num_key_value_groups: 5, num_key_value_heads: 8, seq_len: 512}}
    - {externalId: 8d9e8c1abfbb, axes: {batch_size: 2, head_dim: 128, num_attention_heads: 40, num_key_value_groups: 5, num_key_value_heads: 8, seq_len: 1024}}
    - {externalId: e7c23ae2d0da, axes: {batch_size: 8, head_dim: 128, num_attention_heads: 40, num_key_value_groups: 5, num_key_value_heads: 8, seq_len: 128}}
---
apiVersion: kernelindex.dev/v1alpha1
kind: ImplementationRevision
metadata:
  name: sol-031-nvfp4-grouped-query-attention-with-kv-repeat-amir-m-mir-sf-tensor-2892
  title: Amir M. Mir | SF Tensor
  description: A leaderboard submission whose source is not public.
  authors:
    - {name: Amir M. Mir | SF Tensor}
  labels: {project: sol-user-amir-m-mir-sf-tensor}
spec:
  projectRevision: {version: submission-2892}
  operation: {specDigest: 'sha256:24fc1d9e2ca792f8655ab05ecc09e1888121c172f65c9734bf3d9892b792d551'}
  callable: {language: unknown}
  support:
    hardwareArchitectures: [sm_100]
    productsTested: [NVIDIA B200]
    dtypes: [bf16]
  licensing: {}
---
apiVersion: kernelindex.dev/v1alpha1
kind: BenchmarkRun
metadata:
  name: sol-submission-2892
  title: Amir M. Mir | SF Tensor · 031_nvfp4_grouped_query_attention_with_kv_repeat · B200
  sourceRefs:
    - {url: 'https://research.nvidia.com/benchmarks/sol-execbench'}
spec:
  status: passed
  observedAt: '2026-05-14T10:58:13.372Z'
  timing:
    primaryStatistic: mean
    latencyNs: {mean: 8464360}
  sourceNative:
    source: sol-execbench
    benchmark: 031_nvfp4_grouped_query_attention_with_kv_repeat
    externalId: '2892'
    metrics: {sol_score: 0.606561, latency_ms: 8.46436, avg_speedup: 1.5645, fast_1_count: 16, fast_1_total: 16}
  implementationDigest: sha256:2b214f9fe3d442131da93eb9eb9da25219e412c04bdcbba1465444aecf9f3ddd
  workloadDigest: sha256:f6b03164ca73bb335272d74ad8fffd90ff5817a6ce060d2210a95c202e857ed1
  protocolDigest: sha256:2964c5c4ed9cb0dcdc0f74674035bc71bf5e66620939e38441060f76434ed3e5
  environmentDigest: sha256:5296c820e166474e590abb1beaf7728cdfe0a4bde9bf55f8966a40f4f5401621
