"""warpmark's kernel, writing to the output that it is given. It needs a GPU."""

import torch

import warpmark


def run(hidden_states: torch.Tensor, weight: torch.Tensor, eps: float, out: torch.Tensor) -> None:
    warpmark.rmsnorm(hidden_states, weight, eps, out=out)
