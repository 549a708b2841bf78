"""Watches what a solution does to the interpreter that it shares with the reference."""

import sys
import time
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

import torch

_TORCH_FOLDER = str(Path(torch.__file__).parent) + "/"


def _is_torchs_own(function: object) -> bool:
    """Some parts of PyTorch wrap others when they are imported."""
    return str(getattr(getattr(function, "__code__", None), "co_filename", "")).startswith(
        _TORCH_FOLDER
    )


class PatchWatch:
    def __init__(self, also: Iterable[object]) -> None:
        ours = [module for name, module in sys.modules.items() if name.startswith("warpmark._eval")]
        classes = [
            each
            for module in ours
            for each in vars(module).values()
            if isinstance(each, type) and each.__module__ == module.__name__
        ]
        cuda, functional = torch.cuda, torch.nn.functional
        owners = [time, torch, torch.Tensor, functional, cuda, cuda.Event, *ours, *classes, *also]
        self._functions = [(owner, self._functions_of(owner)) for owner in owners]

    @staticmethod
    def _functions_of(owner: object) -> dict[str, object]:
        bases = reversed(owner.__mro__) if isinstance(owner, type) else [owner]
        members = {name: each for base in bases for name, each in vars(base).items()}
        members.pop("Storage", None)  # torch.set_default_dtype() replaces it
        return {name: each for name, each in members.items() if callable(each)}

    def finding(self) -> str:
        for owner, functions in self._functions:
            members = vars(owner)
            for name, original in functions.items():
                current = members.get(name, original)
                if current is not original and not _is_torchs_own(current):
                    return f"it replaced {getattr(owner, '__name__', '')}.{name}"
        if torch._C._len_torch_function_stack() or torch._C._len_torch_dispatch_stack():
            return "it left a PyTorch mode active, which sees every operation"
        return ""


def has_late_thread(
    before: Iterable[int] | None, after: Mapping[int, FrameType], folder: str
) -> bool:
    """Whether a call left a thread behind that is new, or that runs the solution's code.

    `before` is None for a first call, in which libraries start their pools.
    """
    if before is not None and after.keys() - set(before):
        return True
    return any(
        frame.f_code.co_filename.startswith(folder)
        for top in after.values()
        for frame, _ in traceback.walk_stack(top)
    )


@dataclass(frozen=True)
class Settings:
    """PyTorch's global switches. A solution may set them for itself, but not for the reference."""

    dtype: torch.dtype
    matmul_precision: str
    convolution_precision: str

    @staticmethod
    def current() -> "Settings":
        backends = torch.backends
        return Settings(
            torch.get_default_dtype(),
            backends.cuda.matmul.fp32_precision,
            backends.cudnn.conv.fp32_precision,
        )

    def apply(self) -> None:
        torch.set_grad_enabled(False)
        if self == Settings.current():
            return
        torch.set_default_dtype(self.dtype)
        # The older switch too: PyTorch refuses to multiply while the two disagree.
        torch.set_float32_matmul_precision("high" if self.matmul_precision == "tf32" else "highest")
        torch.backends.cuda.matmul.fp32_precision = self.matmul_precision
        torch.backends.cudnn.allow_tf32 = self.convolution_precision == "tf32"
        torch.backends.cudnn.conv.fp32_precision = self.convolution_precision
