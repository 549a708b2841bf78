"""`flashinfer.testing`."""

from warpmark._timing import bench_gpu_time

__all__ = ["bench_gpu_time"]
