"""`flashinfer.norm`. As there, `enable_pdl=None` means dependent launch where the card has it."""

import torch
from torch import Tensor

from warpmark import _calls


def rmsnorm(
    input: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    out: Tensor | None = None,
    enable_pdl: bool | None = None,
    *,
    backend: str = "auto",
) -> Tensor:
    """out = input / sqrt(mean(input^2) + eps) * weight"""
    return _calls.rmsnorm(input, weight, eps, out=out, enable_pdl=enable_pdl is not False)


def gemma_rmsnorm(
    input: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    out: Tensor | None = None,
    enable_pdl: bool | None = None,
) -> Tensor:
    """`rmsnorm` with 1 + weight."""
    return _calls.gemma_rmsnorm(input, weight, eps, out=out, enable_pdl=enable_pdl is not False)


def fused_add_rmsnorm(
    input: Tensor,
    residual: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
) -> None:
    """In place: residual += input, then input = rmsnorm(residual)."""
    _calls.fused_add_rmsnorm(input, residual, weight, eps, enable_pdl=enable_pdl is not False)


def gemma_fused_add_rmsnorm(
    input: Tensor,
    residual: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
) -> None:
    """`fused_add_rmsnorm` with 1 + weight."""
    _calls.gemma_fused_add_rmsnorm(input, residual, weight, eps, enable_pdl=enable_pdl is not False)


def _scales(scale: float | Tensor, input: Tensor) -> tuple[float, Tensor | None]:
    if isinstance(scale, Tensor):
        return 1.0, scale.to(input.device, torch.float32)
    return scale, None


def rmsnorm_quant(
    out: Tensor,
    input: Tensor,
    weight: Tensor,
    scale: float | Tensor,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
) -> None:
    """out = rmsnorm(input) / scale, saturated to FP8."""
    number, tensor = _scales(scale, input)
    pdl = enable_pdl is not False
    _calls.rmsnorm_quant(input, weight, number, eps, out=out, device_scale=tensor, enable_pdl=pdl)


def fused_add_rmsnorm_quant(
    out: Tensor,
    input: Tensor,
    residual: Tensor,
    weight: Tensor,
    scale: float | Tensor,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
) -> None:
    """residual += input, then out = rmsnorm(residual) / scale, saturated to FP8."""
    number, tensor = _scales(scale, input)
    pdl = enable_pdl is not False
    _calls.fused_add_rmsnorm_quant(
        input, residual, weight, number, eps, out=out, device_scale=tensor, enable_pdl=pdl
    )
