# Submission 1975 to the NVIDIA SOL-ExecBench leaderboard, by Stellar Flamingo, as published.
# Measured there on a B200, not by warpmark. See README.md in this folder.
apiVersion: kernelindex.dev/v1alpha1
kind: OperationSpec
metadata:
  name: 002-fused-add-rmsnorm-h4096
  title: 002_fused_add_rmsnorm_h4096
  description: Adds a residual to rows of 4096 and normalises them. A problem of NVIDIA SOL-ExecBench.
  labels: {tags: normalization}
  sourceRefs:
    - {url: 'https://research.nvidia.com/benchmarks/sol-execbench'}
spec:
  family: normalization
  axes:
    batch_size: {role: variable, type: integer}
    hidden_size: {role: constant, type: integer, value: 4096}
  inputs:
    - {name: hidden_states, tensor: {shape: [batch_size, hidden_size], dtype: bf16}}
    - {name: residual, tensor: {shape: [batch_size, hidden_size], dtype: bf16}}
    - {name: weight, tensor: {shape: [hidden_size], dtype: bf16}}
  outputs:
    - {name: output, tensor: {shape: [batch_size, hidden_size], dtype: bf16}}
  semantics: {mutation: none, determinism: unspecified}
---
apiVersion: kernelindex.dev/v1alpha1
kind: WorkloadSuite
metadata: {name: 002-fused-add-rmsnorm-h4096-suite}
spec:
  operationSpecDigest: sha256:54eef17b0b5bcf1f55180f02f7c0ea73a6b9cb9a7b0ee0fe79ed2968c2ced86f
  aggregation: {metric: latency, statistic: mean}
  correctness: {comparator: sol_execbench_eval, description: Correctness must pass on every case in the SOL evaluation stack.}
  cases:
    - {externalId: 58c7f8d2ccd3, axes: {batch_size: 7, hidden_size: 4096}}
    - {externalId: e7331f4a8bd7, axes: {batch_size: 1, hidden_size: 4096}}
    - {externalId: a915566fded1, axes: {batch_size: 34, hidden_size: 4096}}
    - {externalId: 3fa096f872c3, axes: {batch_size: 170, hidden_size: 4096}}
    - {externalId: 615070518c09, axes: {batch_size: 14418, hidden_size: 4096}}
    - {externalId: 9cd6195ede9d, axes: {batch_size: 11832, hidden_size: 4096}}
    - {externalId: bee64c635635, axes: {batch_size: 64, hidden_size: 4096}}
    - {externalId: 01cac890f8d6, axes: {batch_size: 16, hidden_size: 4096}}
    - {externalId: 152d561a06ee, axes: {batch_size: 10827, hidden_size: 4096}}
    - {externalId: f51113e7d16e, axes: {batch_size: 8804, hidden_size: 4096}}
    - {externalId: 1eb78c00063c, axes: {batch_size: 63, hidden_size: 4096}}
    - {externalId: 79e8dda94073, axes: {batch_size: 79, hidden_size: 4096}}
    - {externalId: 6dbdf08d4861, axes: {batch_size: 14509, hidden_size: 4096}}
    - {externalId: 002cab46e21f, axes: {batch_size: 15, hidden_size: 4096}}
---
apiVersion: kernelindex.dev/v1alpha1
kind: ImplementationRevision
metadata:
  name: sol-002-fused-add-rmsnorm-h4096-stellar-flamingo-1975
  title: Stellar Flamingo
  description: A leaderboard submission whose source is not public.
  authors:
    - {name: Stellar Flamingo}
  labels: {project: sol-user-stellar-flamingo}
spec:
  projectRevision: {version: submission-1975}
  operation: {specDigest: 'sha256:54eef17b0b5bcf1f55180f02f7c0ea73a6b9cb9a7b0ee0fe79ed2968c2ced86f'}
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
  name: sol-submission-1975
  title: Stellar Flamingo · 002_fused_add_rmsnorm_h4096 · B200
  sourceRefs:
    - {url: 'https://research.nvidia.com/benchmarks/sol-execbench'}
spec:
  status: passed
  observedAt: '2026-04-26T09:02:23.195Z'
  timing:
    primaryStatistic: mean
    latencyNs: {mean: 8521}
  sourceNative:
    source: sol-execbench
    benchmark: 002_fused_add_rmsnorm_h4096
    externalId: '1975'
    metrics: {sol_score: 0.795263, latency_ms: 0.008521, avg_speedup: 4.702, fast_1_count: 14, fast_1_total: 14}
  implementationDigest: sha256:7416f62bdb1b23dfc3fe1b6374ca0fe96f919e275ed7ab47874a21275d164515
  workloadDigest: sha256:ffca00f8111f8ba2bcf6ee0db911c23aa38004d7b6f9bef3a1e42951435221a8
  protocolDigest: sha256:2964c5c4ed9cb0dcdc0f74674035bc71bf5e66620939e38441060f76434ed3e5
  environmentDigest: sha256:5296c820e166474e590abb1beaf7728cdfe0a4bde9bf55f8966a40f4f5401621
