# Submission 523369 to GPU MODE's amd-mxfp4-mm board, by pank2025, without its source or a run.
# See README.md in this folder.
apiVersion: kernelindex.dev/v1alpha1
kind: OperationSpec
metadata:
  name: gpumode-amd-mxfp4-mm
  title: AMD MXFP4 GEMM
  description: Quantises bf16 A to MXFP4 and multiplies it by an MXFP4 B. A GPU MODE leaderboard problem for the MI355X.
  labels: {tags: 'gemm, quantization'}
  sourceRefs:
    - {url: 'https://github.com/gpu-mode/reference-kernels'}
spec:
  family: gemm
  axes:
    k: {role: variable, type: integer}
    k_blocks: {role: derived, type: integer, expression: k // 32}
    k_half: {role: derived, type: integer, expression: k // 2}
    m: {role: variable, type: integer}
    n: {role: variable, type: integer}
    seed: {role: variable, type: integer}
  inputs:
    - {name: a, tensor: {shape: [m, k], dtype: bf16, layout: row_major}}
    - {name: b, tensor: {shape: [n, k], dtype: bf16, layout: row_major}}
    - {name: b_q, tensor: {shape: [n, k_half], dtype: mxfp4, layout: row_major}}
    - {name: b_shuffle, tensor: {shape: [n, k_half], dtype: mxfp4}}
  outputs:
    - {name: c, tensor: {shape: [m, n], dtype: bf16}}
  semantics: {mutation: none, determinism: unspecified}
---
apiVersion: kernelindex.dev/v1alpha1
kind: SoftwareProject
metadata: {name: kernelbot-pank2025}
spec: {name: pank2025, kind: individual}
---
apiVersion: kernelindex.dev/v1alpha1
kind: ImplementationRevision
metadata:
  name: kernelbot-amd-mxfp4-mm-523369
  title: submission 523369
  description: A public GPU MODE submission of 34 lines. This record has neither its source nor its time, so its digest is not the published one, which covers the source.
  authors:
    - {name: pank2025}
  labels: {project: kernelbot-pank2025, source: gpumode-kernelbot}
  sourceRefs:
    - {url: 'https://huggingface.co/datasets/GPUMODE/kernelbot-data'}
spec:
  projectRevision: {repository: 'https://huggingface.co/datasets/GPUMODE/kernelbot-data', version: submission-523369}
  operation: {specDigest: 'sha256:7d8a1d5ecccdb5f2549a31ffd319e2d233774b643c747e7e4bd59ea0af3127bb'}
  callable: {language: python, path: amd-mxfp4-mm.py}
  support:
    hardwareArchitectures: [gfx950]
    productsTested: [AMD Instinct MI355X]
    dtypes: [bf16, mxfp4]
  licensing: {}
