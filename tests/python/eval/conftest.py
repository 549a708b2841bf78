import json
import textwrap

import pytest


@pytest.fixture
def judge(space, monkeypatch):
    """Runs `warpmark eval` and gives its traces."""
    pytest.importorskip("torch")
    monkeypatch.setenv("XDG_CACHE_HOME", str(space.folder / "cache"))

    def run(*arguments, status=1):
        quick = ("--iterations", 3, "--warmup-runs", 0, "--json")
        lines = space.run("eval", *quick, *arguments, status=status).stdout.splitlines()
        return [json.loads(line) for line in lines]

    return run


@pytest.fixture
def source(space):
    return lambda name, text: space.write(name, "import torch\n" + textwrap.dedent(text))
