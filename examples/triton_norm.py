"""A kernel of your own, in Triton. It writes into `out`, and so returns nothing.

warpmark bench --routine add_rmsnorm --batch_size 64 --hidden_size 4096 --kernel triton_norm.py
"""

import torch
import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def normalise_row(
    x: tl.tensor,
    residual: tl.tensor,
    weight: tl.tensor,
    out: tl.tensor,
    eps: tl.float32,
    stride: tl.int64,
    width: tl.constexpr,
    block: tl.constexpr,
) -> None:
    columns = tl.arange(0, block)
    inside = columns < width
    row = tl.program_id(0) * stride + columns
    total = tl.load(x + row, inside, 0).to(tl.float32) + tl.load(residual + row, inside, 0)
    scale = tl.rsqrt(tl.sum(total * total) / width + eps)
    tl.store(out + row, total * scale * tl.load(weight + columns, inside), inside)


def add_rmsnorm(
    x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor, out: torch.Tensor, eps: float
) -> None:
    rows, width = x.shape
    block = triton.next_power_of_2(width)
    normalise_row[(rows,)](x, residual, weight, out, eps, x.stride(0), width, block)
