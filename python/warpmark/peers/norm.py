"""The RMSNorm family in PyTorch, cuDNN and FlashInfer."""

from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor

from warpmark.peers import Arguments, Call, Peer, torch_peers


def normalise(z: Tensor, weight: Tensor, eps: float) -> Tensor:
    return z * torch.rsqrt(z.square().mean(-1, keepdim=True) + eps) * weight


def rmsnorm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return torch.nn.functional.rms_norm(x, weight.shape, weight, eps)


def gemma_rmsnorm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return normalise(x.float(), 1 + weight.float(), eps).to(x.dtype)


def add_rmsnorm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> Tensor:
    return normalise(x.float() + residual, weight, eps).to(x.dtype)


def fused_add_rmsnorm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> None:
    total = x.float() + residual
    residual.copy_(total)
    x.copy_(normalise(total, weight, eps))


def gemma_fused_add_rmsnorm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> None:
    fused_add_rmsnorm(x, residual, 1 + weight.float(), eps)


def rmsnorm_quant(
    x: Tensor, weight: Tensor, out: Tensor, device_scale: Tensor | None, scale: float, eps: float
) -> Tensor:
    values = normalise(x.float(), weight, eps) / scale
    largest = torch.finfo(out.dtype).max
    if device_scale is not None:
        values = values / device_scale
    return values.clamp(-largest, largest).to(out.dtype)


def fused_add_rmsnorm_quant(
    x: Tensor,
    residual: Tensor,
    weight: Tensor,
    out: Tensor,
    device_scale: Tensor | None,
    scale: float,
    eps: float,
) -> tuple[Tensor, Tensor]:
    total = x.float() + residual
    return residual.copy_(total), rmsnorm_quant(total, weight, out, device_scale, scale, eps)


def flashinfer_operands(routine: str, given: Arguments) -> list[object]:
    """In the order of FlashInfer's kernels."""
    operands = [getattr(given, name, None) for name in ("out", "x", "residual", "weight")]
    if routine.endswith("_quant"):
        operands.append(given.x.new_full((1,), given.scale, dtype=torch.float32))
    return [each for each in operands if each is not None] + [given.eps, given.enable_pdl]


def flashinfer_cuda(routine: str, given: Arguments) -> Call:
    import flashinfer.norm

    kernel = getattr(flashinfer.norm.get_norm_module(), routine)
    return partial(kernel, *flashinfer_operands(routine, given))


def flashinfer_auto(routine: str, given: Arguments) -> Call:
    """The public function, which takes the CuTe DSL kernels where that package is installed."""
    import flashinfer.norm

    function = getattr(flashinfer.norm, routine)
    if routine in ("rmsnorm", "gemma_rmsnorm"):
        return partial(function, given.x, given.weight, given.eps, given.out, given.enable_pdl)
    return partial(function, *flashinfer_operands(routine, given))


def flashinfer_cute_dsl(routine: str, given: Arguments) -> Call:
    import flashinfer.norm

    if flashinfer.norm._use_cuda_norm(given.x.device):
        raise NotImplementedError("it needs `pip install nvidia-cutlass-dsl`")
    return flashinfer_auto(routine, given)


@cache
def cudnn_handle() -> object:
    import cudnn

    return cudnn.create_handle()


def cudnn_rmsnorm(given: Arguments) -> Call:
    import cudnn

    if not (given.x.is_contiguous() and given.out.is_contiguous()):
        raise NotImplementedError("cuDNN's norms take no gaps between rows")
    x, weight, out = (
        each.view(-1, given.x.shape[-1], 1, 1) for each in (given.x, given.weight, given.out)
    )
    eps = torch.full((1, 1, 1, 1), given.eps)
    handle = cudnn_handle()
    cudnn.set_stream(handle, torch.cuda.current_stream().cuda_stream)
    fp32 = cudnn.data_type.FLOAT
    graph = cudnn.pygraph(intermediate_data_type=fp32, compute_data_type=fp32, handle=handle)
    inputs = {
        name: graph.tensor_like(each) for name, each in zip("xwe", (x, weight, eps), strict=True)
    }
    result, _ = graph.rmsnorm(
        norm_forward_phase=cudnn.norm_forward_phase.INFERENCE,
        input=inputs["x"],
        scale=inputs["w"],
        epsilon=inputs["e"],
    )
    result.set_output(True).set_data_type(out.dtype)
    graph.build([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
    workspace = x.new_empty(graph.get_workspace_size(), dtype=torch.uint8)
    tensors = {inputs["x"]: x, inputs["w"]: weight, inputs["e"]: eps, result: out}
    return partial(graph.execute, tensors, workspace, handle=handle)


def with_flashinfer(function: Callable[..., object]) -> dict[str, Peer]:
    kernels = {"cuda": flashinfer_cuda, "cute-dsl": flashinfer_cute_dsl, "auto": flashinfer_auto}
    bound = {name: partial(peer, function.__name__) for name, peer in kernels.items()}
    return {**torch_peers(function), **bound}


PEERS = {
    "rmsnorm": {**with_flashinfer(rmsnorm), "cudnn": cudnn_rmsnorm},
    "add_rmsnorm": torch_peers(add_rmsnorm),
    "fused_add_rmsnorm": with_flashinfer(fused_add_rmsnorm),
    "gemma_rmsnorm": with_flashinfer(gemma_rmsnorm),
    "gemma_fused_add_rmsnorm": with_flashinfer(gemma_fused_add_rmsnorm),
    "rmsnorm_quant": with_flashinfer(rmsnorm_quant),
    "fused_add_rmsnorm_quant": with_flashinfer(fused_add_rmsnorm_quant),
}
