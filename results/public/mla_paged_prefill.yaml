# Submission 19492 to the NVIDIA SOL-ExecBench leaderboard, by Stellar Flamingo, as published.
# Measured there on a B200, not by warpmark. See README.md in this folder.
apiVersion: kernelindex.dev/v1alpha1
kind: OperationSpec
metadata:
  name: 019-mla-paged-prefill-causal-h16-ckv512-kpe64-ps1
  title: 019_mla_paged_prefill_causal_h16_ckv512_kpe64_ps1
  description: Causal latent attention for 16 heads over a cache of one-token pages. A problem of NVIDIA SOL-ExecBench.
  labels: {tags: attention}
  sourceRefs:
    - {url: 'https://research.nvidia.com/benchmarks/sol-execbench'}
spec:
  family: mla-paged-attention
  axes:
    head_dim_ckv: {role: constant, type: integer, value: 512}
    head_dim_kpe: {role: constant, type: integer, value: 64}
    len_indptr: {role: variable, type: integer}
    num_kv_indices: {role: variable, type: integer}
    num_pages: {role: variable, type: integer}
    num_qo_heads: {role: constant, type: integer, value: 16}
    page_size: {role: constant, type: integer, value: 1}
    total_q: {role: variable, type: integer}
  inputs:
    - {name: q_nope, tensor: {shape: [total_q, num_qo_heads, head_dim_ckv], dtype: bf16}}
    - {name: q_pe, tensor: {shape: [total_q, num_qo_heads, head_dim_kpe], dtype: bf16}}
    - {name: ckv_cache, tensor: {shape: [num_pages, page_size, head_dim_ckv], dtype: bf16}}
    - {name: kpe_cache, tensor: {shape: [num_pages, page_size, head_dim_kpe], dtype: bf16}}
    - {name: qo_indptr, tensor: {shape: [len_indptr], dtype: int32}}
    - {name: kv_indptr, tensor: {shape: [len_indptr], dtype: int32}}
    - {name: kv_indices, tensor: {shape: [num_kv_indices], dtype: int32}}
    - {name: sm_scale, scalar: {dtype: fp32}}
  outputs:
    - {name: output, tensor: {shape: [total_q, num_qo_heads, head_dim_ckv], dtype: bf16}}
    - {name: lse, tensor: {shape: [total_q, num_qo_heads], dtype: fp32}}
  semantics: {mutation: none, determinism: unspecified}
---
apiVersion: kernelindex.dev/v1alpha1
kind: WorkloadSuite
metadata: {name: 019-mla-paged-prefill-causal-h16-ckv512-kpe64-ps1-suite}
spec:
  operationSpecDigest: sha256:ef8c7742c1ef0acf7176ad67b80625364df0f2e156739235b66bcb3a9e2f455a
  aggregation: {metric: latency, statistic: mean}
  correctness: {comparator: sol_execbench_eval, description: Correctness must pass on every case in the SOL evaluation stack.}
  cases:
    - {externalId: 8aece36923a4, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 2, num_kv_indices: 34, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 33}}
    - {externalId: ce2b666ab1c9, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 2, num_kv_indices: 34, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 1}}
    - {externalId: 601bfe2a3d7e, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 2, num_kv_indices: 19, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 17}}
    - {externalId: a4f37d4ef17d, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 5, num_kv_indices: 67, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 52}}
    - {externalId: 5f9ca83b9cf8, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 2, num_kv_indices: 381, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 376}}
    - {externalId: 77e716ebcb8f, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 2, num_kv_indices: 288, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 287}}
    - {externalId: ac61ca90e723, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 2, num_kv_indices: 7, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 5}}
    - {externalId: c75e771d3b45, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 4, num_kv_indices: 1205, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 1187}}
    - {externalId: 0faf67507cd2, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 2, num_kv_indices: 12, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 10}}
    - {externalId: 5be0cb84f232, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 2, num_kv_indices: 5, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 3}}
    - {externalId: 56b39fa68c82, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 2, num_kv_indices: 14, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 13}}
    - {externalId: f1f0994283eb, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 3, num_kv_indices: 32, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 26}}
    - {externalId: 59f8cc9dad7f, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 57, num_kv_indices: 14390, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 8987}}
    - {externalId: aea57a2bd941, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 2, num_kv_indices: 34, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 29}}
    - {externalId: ec8fee0db806, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 3, num_kv_indices: 53, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 2}}
    - {externalId: 6d20935adb94, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 2, num_kv_indices: 1038, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 1028}}
    - {externalId: 24af15afa3cd, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 23, num_kv_indices: 17759, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 22}}
    - {externalId: ffc2308d6141, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 2, num_kv_indices: 18, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 15}}
    - {externalId: 5be3954569c4, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 4, num_kv_indices: 90, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 69}}
    - {externalId: ee48a42a9d97, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 4, num_kv_indices: 3029, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 3024}}
    - {externalId: 9c3914d0b7e6, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 29, num_kv_indices: 2044, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 1954}}
    - {externalId: 1153d32a1cee, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 2, num_kv_indices: 203, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 199}}
    - {externalId: 74fcf3e7204c, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 6, num_kv_indices: 491, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 473}}
    - {externalId: 2e097054f3a4, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 2, num_kv_indices: 98, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 96}}
    - {externalId: ebcf02717f99, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 12, num_kv_indices: 6091, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 6053}}
    - {externalId: 655e47d91202, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 2, num_kv_indices: 16387, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 16384}}
    - {externalId: 22913ed0c9f8, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 2, num_kv_indices: 46, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 43}}
    - {externalId: fa5b912f0aba, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 7, num_kv_indices: 109, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 6}}
    - {externalId: cdd1810977ad, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 5, num_kv_indices: 814, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 805}}
    - {externalId: a1d847e59a38, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 2, num_kv_indices: 60, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 58}}
    - {externalId: 316fd1ba9212, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 3, num_kv_indices: 185, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 123}}
    - {externalId: 3d812cbb3907, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 5, num_kv_indices: 121, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 4}}
    - {externalId: 794d7e3afed6, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 21, num_kv_indices: 3916, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 3842}}
    - {externalId: bd00c625a03c, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 19, num_kv_indices: 15937, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 15883}}
    - {externalId: 2500411946ff, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 27, num_kv_indices: 15187, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 15092}}
    - {externalId: e79f77c64697, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 5, num_kv_indices: 151, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 138}}
    - {externalId: ea952fd20a1a, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 2, num_kv_indices: 12, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 8}}
    - {externalId: f731f76ff84a, axes: {head_dim_ckv: 512, head_dim_kpe: 64, len_indptr: 3, num_kv_indices: 10875, num_pages: 989669, num_qo_heads: 16, page_size: 1, total_q: 10870}}
---
apiVersion: kernelindex.dev/v1alpha1
kind: ImplementationRevision
metadata:
  name: sol-019-mla-paged-prefill-causal-h16-ckv512-kpe64-ps1-stellar-flamingo-19492
  title: Stellar Flamingo
  description: A leaderboard submission whose source is not public.
  authors:
    - {name: Stellar Flamingo}
  labels: {project: sol-user-stellar-flamingo}
spec:
  projectRevision: {version: submission-19492}
  operation: {specDigest: 'sha256:ef8c7742c1ef0acf7176ad67b80625364df0f2e156739235b66bcb3a9e2f455a'}
  callable: {language: unknown}
  support:
    hardwareArchitectures: [sm_100]
    productsTested: [NVIDIA B200]
    dtypes: [bf16, fp32, int32]
  licensing: {}
---
apiVersion: kernelindex.dev/v1alpha1
kind: BenchmarkRun
metadata:
  name: sol-submission-19492
  title: Stellar Flamingo · 019_mla_paged_prefill_causal_h16_ckv512_kpe64_ps1 · B200
  sourceRefs:
    - {url: 'https://research.nvidia.com/benchmarks/sol-execbench'}
spec:
  status: passed
  observedAt: '2026-07-10T05:16:37.842Z'
  timing:
    primaryStatistic: mean
    latencyNs: {mean: 147793}
  sourceNative:
    source: sol-execbench
    benchmark: 019_mla_paged_prefill_causal_h16_ckv512_kpe64_ps1
    externalId: '19492'
    metrics: {sol_score: 0.826424, latency_ms: 0.147793, avg_speedup: 41.3018, fast_1_count: 34, fast_1_total: 38}
  implementationDigest: sha256:b3693e6f1e1edb5bd4e596e7449098cd195e5059e2b5f47ecab9d2b6460ff14a
  workloadDigest: sha256:2957edeac418f323105caa5b5c6c6537b1b94b6a026cbd7ac8d875f7c611fda4
  protocolDigest: sha256:6383f62490dad270ad2146a94f67b48fba5cfcbc0b9b180f02665c69cc4433a0
  environmentDigest: sha256:f304afb2fedab4bbeadf8ac36a990ff517ab6e824dfe5a3ee0fe46259ff5e39f
