"""What holds with no PyTorch and no GPU."""

import inspect
import subprocess
import sys

import pytest

import warpmark

CASE = ("--routine", "rmsnorm", "--batch_size", 2, "--hidden_size", 64)


def test_importing_loads_nothing_heavy():
    code = "import sys, warpmark; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "warpmark" in modules
    assert not {"torch", "tvm_ffi", "numpy"} & set(modules)


def test_the_calls_need_no_library_of_the_index_or_the_site():
    library = f"{warpmark.__path__[0]}/libwarpmark_binding.so"
    # Its own needs: OpenSSL may bring in zstd.
    needed = subprocess.check_output(["readelf", "--dynamic", library], text=True)
    assert "libwarpmark_kernels" in needed
    assert not [name for name in ("sqlite", "re2", "yaml", "httplib", "zstd") if name in needed]


def test_signatures_follow_the_descriptions():
    parameters = inspect.signature(warpmark.mla_prefill).parameters
    assert list(parameters)[:8] == [
        *("q_nope", "q_pe", "ckv_cache", "kpe_cache"),
        *("qo_indptr", "kv_indptr", "kv_indices", "sm_scale"),
    ]
    assert parameters["out"].kind is inspect.Parameter.KEYWORD_ONLY
    assert parameters["causal"].default is True
    assert "[tokens, heads, 512]" in warpmark.mla_prefill.__doc__
    assert "out" not in inspect.signature(warpmark.fused_add_rmsnorm).parameters


def test_a_benchmark_only_routine_has_no_call():
    with pytest.raises(AttributeError, match="no attribute 'BatchMLAPagedAttentionWrapper'"):
        _ = warpmark.BatchMLAPagedAttentionWrapper


@pytest.mark.parametrize("keywords", [{}, {"out": [0.0]}])
def test_a_list_is_no_tensor(keywords):
    with pytest.raises(TypeError, match="x must be a PyTorch or CuPy tensor, not list"):
        warpmark.rmsnorm([1.0], [1.0], **keywords)


def test_a_missing_package_is_a_skip_that_says_how_to_get_it(bench, space):
    space.write("bin/python", "#!/bin/sh\nexit 1\n").chmod(0o755)
    ours, peer = bench(*CASE, "--backends", "torch", env={"WARPMARK_PYTHON": "bin/python"})
    assert (ours["status"], peer["status"]) == ("passed", "skipped")
    assert "pip install . torch" in peer["message"]


def test_a_wrong_interpreter_is_refused(space):
    arguments = ("bench", *CASE, "--backends", "torch")
    refusal = space.run(*arguments, status=2, env={"WARPMARK_PYTHON": "/no/python"}).stderr
    assert "WARPMARK_PYTHON names no program: /no/python" in refusal


def test_the_python_worker_skips_a_peer_that_cannot_run(bench):
    ours, peer = bench(*CASE, "--backends", "fa3", "--device", "cpu")
    assert (ours["status"], peer["status"]) == ("passed", "skipped")
    assert peer["message"] in (
        "it needs a GPU",
        f"it needs `{sys.executable} -m pip install torch`",
    )
