"""Returns its output. It runs on a CPU too."""

import torch


def run(hidden_states: torch.Tensor, weight: torch.Tensor, eps: float) -> torch.Tensor:
    return torch.nn.functional.rms_norm(hidden_states, weight.shape, weight, eps)
