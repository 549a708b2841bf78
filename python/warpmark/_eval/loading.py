"""Imports or builds staged sources."""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from warpmark._eval.files import Record, digest_of


def _location(module: object) -> str:
    members = getattr(module, "__dict__", {})  # some modules answer to any attribute
    return str(members.get("__file__") or next(iter(members.get("__path__") or ()), ""))


class Importer:
    """Lends a place on the module path to one staged folder at a time."""

    def __init__(self) -> None:
        self._folder = ""
        self._modules: set[str] = set()

    def load(self, folder: str, file: str) -> ModuleType:
        if self._folder:
            for name in sys.modules.keys() - self._modules:
                if _location(sys.modules[name]).startswith(self._folder):
                    del sys.modules[name]
            sys.path[:] = [each for each in sys.path if each != self._folder]
        self._folder, self._modules = folder, set(sys.modules)
        sys.path.insert(0, folder)
        # As a package too, since sources import each other both with and without a dot.
        package = ModuleType(f"staged_{Path(folder).name}")
        package.__path__ = [folder]
        sys.modules[package.__name__] = package
        parts = Path(file).with_suffix("").parts
        module = importlib.import_module(".".join([package.__name__, *parts]))
        sys.modules.setdefault(".".join(parts), module)  # GPU MODE's `import reference`
        return module


def built_function(solution: Record) -> Callable[..., Any]:
    """Ninja keeps the build beside the sources, and redoes it only if they or the flags change."""
    folder, options = Path(solution["folder"]), solution["options"]
    cuda = [str(folder / name) for name in solution["sources"] if name.endswith(".cu")]
    host_suffixes = (".cpp", ".cc", ".cxx", ".c")
    host = [str(folder / name) for name in solution["sources"] if name.endswith(host_suffixes)]
    if cuda and not torch.cuda.is_available():
        raise RuntimeError("it has CUDA sources, and PyTorch sees no GPU")
    card = torch.cuda.get_device_capability() if cuda else None
    build = folder / f".build-{digest_of(torch.__version__, sys.version, card)[:12]}"
    build.mkdir(exist_ok=True)
    arguments = {
        "name": f"solution_{folder.name}",
        "extra_cflags": options.get("cflags", []),
        "extra_cuda_cflags": options.get("cuda_cflags", []),
        "extra_ldflags": options.get("ld_flags", ["-lcuda"] if cuda else []),
        "extra_include_paths": [str(folder)],
        "build_directory": str(build),
    }
    if solution["language"] == "torch":
        from torch.utils import cpp_extension

        module = cpp_extension.load(sources=host + cuda, **arguments)
    else:
        from tvm_ffi import cpp

        module = cpp.load(cpp_files=host, cuda_files=cuda, **arguments)
    function: Callable[..., Any] = getattr(module, solution["function"])
    return function
