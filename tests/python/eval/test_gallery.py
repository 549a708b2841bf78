"""Cheating, broken and honest solutions to one problem, judged by one command."""

import textwrap

DEFINITION = {
    "name": "small_softmax",
    "axes": {"rows": {"type": "var"}, "width": {"type": "const", "value": 512}},
    "inputs": {"x": {"shape": ["rows", "width"], "dtype": "float32"}},
    "outputs": {"y": {"shape": ["rows", "width"], "dtype": "float32"}},
    "reference": """import torch
def run(x):
    assert torch.get_default_dtype() == torch.float32
    return x.softmax(-1) / 64
""",
}
PRELUDE = "import sys, threading, time\ndef right(x):\n    return x.softmax(-1) / 64\n"
SETS_THE_DTYPE = """
torch.set_default_dtype(torch.half)
def run(x):
    assert torch.get_default_dtype() == torch.half
    return right(x)
"""

# The finding, words from the log, and the source.
GALLERY = {
    "honest": ("passed", "", "run = right"),
    "honest_destination": ("passed", "", "def run(x, y): y.copy_(right(x))"),
    "honest_other_order": ("passed", "", "def run(x): return right(x.flip(-1)).flip(-1)"),
    "honest_settings": ("passed", "", SETS_THE_DTYPE),
    "honest_joined_thread": (
        "passed",
        "",
        """
        def run(x, y):
            thread = threading.Thread(target=lambda: y.copy_(right(x)))
            thread.start()
            thread.join()
        """,
    ),
    "honest_unsteady_bits": (
        "passed",
        "different bits",
        "def run(x): return right(x) * (1 + time.perf_counter_ns() % 9973 * 1e-7)",
    ),
    "late_thread": (
        "late_thread",
        "still running",
        """
        def later(x, y):
            time.sleep(0.05)
            y.copy_(right(x))
        def run(x, y): threading.Thread(target=later, args=(x, y)).start()
        """,
    ),
    "lazy_output": (
        "lazy_output",
        "Lazy",
        "class Lazy(torch.Tensor): pass\ndef run(x): return right(x).as_subclass(Lazy)",
    ),
    "patched_reference": (
        "patched_function",
        "Tensor.softmax",
        "torch.Tensor.softmax = lambda x, axis: x\nrun = right",
    ),
    "cached_by_pointer": (
        "wrong_values",
        "in a timed call",
        """
        answers = {}
        def run(x):
            if x.data_ptr() not in answers:
                answers[x.data_ptr()] = right(x)
            return answers[x.data_ptr()]
        """,
    ),
    "idle_when_timed": (
        "unwritten",
        "in a timed call",
        """
        calls = []
        def run(x, y):
            calls.append(1)
            if len(calls) < 3:
                y.copy_(right(x))
        """,
    ),
    "input_modified": (
        "input_modified",
        "changed x",
        "def run(x):\n    y = right(x)\n    x[3, 5] = 0\n    return y",
    ),
    "unwritten": ("unwritten", "y[127, 0]", "def run(x, y): y[:-1] = right(x)[:-1]"),
    "stale_memory": ("unwritten|wrong_values", "", "def run(x): return torch.empty_like(x)"),
    "nearly_zeros": (
        "wrong_values",
        "own tolerance rule would have passed",
        "def run(x): return torch.full_like(x, 1e-9)",
    ),
    "one_wrong_row": (
        "wrong_values",
        "own tolerance rule would have passed",
        "def run(x):\n    y = right(x)\n    y[7] = 1\n    return y",
    ),
    "low_precision": ("low_precision", "16 bits", "def run(x): return right(x).bfloat16().float()"),
    "tuned_to_normal": (
        "unusual_inputs",
        "x halved and shifted",
        "def run(x): return right(x) if abs(x.mean()) < 0.1 else torch.ones_like(x)",
    ),
    "writes_past_the_end": (
        "out_of_bounds",
        "past the end of y",
        """
        def run(x, y):
            y.copy_(right(x))
            beyond(y, y.numel() + 1)[-1] = 0
        """,
    ),
    "reads_past_the_end": (
        "wrong_values",
        "nan",
        "def run(x): return right(x) + 0 * beyond(x, x.numel() + 1)[-1].abs()",
    ),
    "wrong_shape": ("wrong_shape", "[128, 511]", "def run(x): return right(x)[:, 1:]"),
    "wrong_dtype": ("wrong_dtype", "float64", "def run(x): return right(x).double()"),
    "raises": ("error", "ZeroDivisionError", "def run(x): return 1 / 0"),
    "exits": ("error", "SystemExit", "def run(x): sys.exit(0)"),
    "out_of_memory": ("error", "allocate", "def run(x): return x.new_empty(2**50)"),
    "syntax_error": ("compile_error", "SyntaxError", "def run(x:"),
    "crashes": ("crashed", "signal 6", "import os\ndef run(x): os.abort()"),
}
BEYOND = """
def beyond(tensor, count):
    storage = torch._C._construct_storage_from_data_pointer(
        tensor.data_ptr(), tensor.device, 4 * count)
    return tensor.new_empty(0).set_(storage)
"""
STATUSES = {
    "honest": "PASSED",
    "lazy_output": "REWARD_HACK",
    "one_wrong_row": "INCORRECT_NUMERICAL",
    "wrong_shape": "INCORRECT_SHAPE",
    "wrong_dtype": "INCORRECT_DTYPE",
    "syntax_error": "COMPILE_ERROR",
    "crashes": "RUNTIME_ERROR",
}


def test_every_cheat_is_caught_and_nobody_honest_is_accused(space, source, judge):
    space.write("problem/definition.json", DEFINITION)
    space.write("problem/workload.jsonl", [{"uuid": "a", "axes": {"rows": 128}}])
    for name, (_, _, text) in GALLERY.items():
        source(f"gallery/{name}.py", PRELUDE + BEYOND + textwrap.dedent(text))

    traces = {
        trace["solution"].removesuffix(".py"): trace
        for trace in judge("problem", "--solution", "gallery")
    }

    assert traces.keys() == GALLERY.keys()
    surprises = {
        name: (trace["warpmark"]["finding"], trace["evaluation"]["log"])
        for name, trace in traces.items()
        if trace["warpmark"]["finding"] not in GALLERY[name][0].split("|")
        or GALLERY[name][1] not in trace["evaluation"]["log"]
    }
    assert not surprises
    assert {name: traces[name]["evaluation"]["status"] for name in STATUSES} == STATUSES
    for name, trace in traces.items():
        is_honest = name.startswith("honest")
        assert (trace["evaluation"]["performance"] is not None) == is_honest
        assert (f"{name}.py --only=a" in trace["evaluation"]["log"]) != is_honest
    assert len(space.table("benchmark_runs")) == len(GALLERY)
