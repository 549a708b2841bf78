# What the three SOL-ExecBench records share. The specs' wording is part of the published digests.
apiVersion: kernelindex.dev/v1alpha1
kind: ExecutionEnvironment
metadata: {name: sol-execbench-b200-v1.0, title: 'NVIDIA B200, stack v1.0'}
spec:
  hardware: {vendor: nvidia, product: NVIDIA B200, architecture: sm_100}
  software:
    libraries: {evaluation_stack: v1.0}
---
apiVersion: kernelindex.dev/v1alpha1
kind: ExecutionEnvironment
metadata: {name: sol-execbench-b200-v1.1, title: 'NVIDIA B200, stack v1.1'}
spec:
  hardware: {vendor: nvidia, product: NVIDIA B200, architecture: sm_100}
  software:
    libraries: {evaluation_stack: v1.1}
---
apiVersion: kernelindex.dev/v1alpha1
kind: BenchmarkProtocol
metadata: {name: sol-execbench-v1.0, title: SOL-ExecBench evaluation stack v1.0}
spec:
  harness: {name: SOL-ExecBench evaluation stack, version: v1.0}
  measurement: {timer: harness_reported, primaryStatistic: mean}
  correctness: {reference: definition reference implementation, comparator: sol_execbench_eval}
  comparability: {family: sol_execbench_leaderboard, notes: 'Suite-mean latency and SOL-Score as published by the SOL-ExecBench leaderboard. Comparable only within one definition, GPU type, and evaluation
      stack version.'}
---
apiVersion: kernelindex.dev/v1alpha1
kind: BenchmarkProtocol
metadata: {name: sol-execbench-v1.1, title: SOL-ExecBench evaluation stack v1.1}
spec:
  harness: {name: SOL-ExecBench evaluation stack, version: v1.1}
  measurement: {timer: harness_reported, primaryStatistic: mean}
  correctness: {reference: definition reference implementation, comparator: sol_execbench_eval}
  comparability: {family: sol_execbench_leaderboard, notes: 'Suite-mean latency and SOL-Score as published by the SOL-ExecBench leaderboard. Comparable only within one definition, GPU type, and evaluation
      stack version.'}
---
apiVersion: kernelindex.dev/v1alpha1
kind: SoftwareProject
metadata: {name: sol-user-amir-m-mir-sf-tensor}
spec: {name: Amir M. Mir | SF Tensor, kind: individual}
---
apiVersion: kernelindex.dev/v1alpha1
kind: SoftwareProject
metadata: {name: sol-user-stellar-flamingo}
spec: {name: Stellar Flamingo, kind: individual}
