"""A kernel of your own, in PyTorch.

    warpmark bench --routine add_rmsnorm --batch_size 64 --hidden_size 4096 --kernel torch_norm.py

The function has the routine's name, or is called `run`. It gets the arguments that it names, out of
those in `warpmark list add_rmsnorm`, and returns the outputs or writes into them.
"""

import torch


def add_rmsnorm(
    x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor, eps: float
) -> torch.Tensor:
    total = x.float() + residual
    return torch.nn.functional.rms_norm(total, weight.shape, weight.float(), eps).to(x.dtype)
