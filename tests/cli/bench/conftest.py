import json
import os
import subprocess
from pathlib import Path

import pytest

SOURCE_ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def has_gpu():
    program = os.environ.get("WARPMARK", SOURCE_ROOT / "build" / "warpmark")
    return subprocess.run([program, "doctor", "--device=cuda"], capture_output=True).returncode != 2


@pytest.fixture(params=["cpu", "cuda"])
def device(request, has_gpu):
    if request.param == "cuda" and not has_gpu:
        pytest.skip("no GPU")
    return request.param


@pytest.fixture
def examples():
    return SOURCE_ROOT / "examples" / "kernels"


@pytest.fixture(scope="session")
def faulty_norm(tmp_path_factory):
    """The faulty kernel's source for each device."""
    source = Path(__file__).with_name("faulty_norm.cu")
    as_cpp = tmp_path_factory.mktemp("kernels") / "faulty_norm.cpp"
    as_cpp.write_text(source.read_text())
    return {"cuda": source, "cpu": as_cpp}


@pytest.fixture(scope="session")
def sleeper():
    """A kernel for the routine `empty`, which the environment steers."""
    return Path(__file__).with_name("sleeper.cpp")


@pytest.fixture
def bench(space):
    """Runs `bench --json` briefly, and returns the finished process with its `runs`."""

    def run(*arguments, device="cpu", **options):
        quick = ["--device", device, "--json", "--no-record", "-n", "2", "-d", "0"]
        result = space.run("bench", *quick, *arguments, **options)
        result.runs = [json.loads(line) for line in result.stdout.splitlines()]
        return result

    return run
