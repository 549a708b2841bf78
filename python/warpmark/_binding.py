"""Loads the C++ side, src/python/."""

from pathlib import Path

import tvm_ffi

# Any other exception would cross as a RuntimeError.
for _error in (ImportError, NotImplementedError):
    tvm_ffi.register_error(_error.__name__, _error)

binding = tvm_ffi.load_module(str(Path(__file__).with_name("libwarpmark_binding.so")))
OPERATORS = binding["describe_operators"]()
