"""Each way to install, tried outside the checkout. The git URL installs what is committed."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
SYSTEM_LIBRARIES = ("libc.", "libm.", "libstdc++.", "libgcc_s.", "libz.", "libdl.", "libpthread.")
TARGETS = ("engine", "index", "app", "binding")


def run(*command, **options):
    done = subprocess.run([*map(str, command)], text=True, capture_output=True, **options)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Lets ccache see the same build in each of pip's temporary folders."""
    scratch = tmp_path_factory.mktemp("pip")
    # These hold only the absolute paths of the real headers, which are still compared.
    stubs = [f"CMakeFiles/warpmark_{target}.dir/cmake_pch.hxx" for target in TARGETS]
    kept = {name: value for name, value in os.environ.items() if "PYTHON" not in name}
    return kept | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "TMPDIR": str(scratch),
        "SKBUILD_BUILD_DIR": "build",
        "CCACHE_BASEDIR": str(scratch),
        "CCACHE_NOHASHDIR": "1",
        "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime,pch_defines,time_macros",
        "CCACHE_IGNOREHEADERS": ":".join(stubs + [f"./{stub}" for stub in stubs]),
    }


@pytest.fixture(scope="module")
def dist(environment, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(ROOT / "scripts/build-wheel", folder, env=environment)
    return folder


@pytest.mark.parametrize("form", ["*.whl", "*.tar.gz", "git"])
def test_pip_gives_the_library_and_the_command(form, dist, environment, tmp_path):
    source = f"git+file://{ROOT}" if form == "git" else next(dist.glob(form))
    run(sys.executable, "-m", "venv", tmp_path / "venv", env=environment)
    programs = tmp_path / "venv/bin"
    run(programs / "pip", "install", "--no-cache-dir", source, env=environment)

    bare = {"cwd": tmp_path, "env": {"PATH": "/nowhere", "HOME": str(tmp_path)}}  # no compiler
    code = "import warpmark; print(warpmark.__path__[0]); print(warpmark.rmsnorm.__doc__)"
    package, docstring = run(programs / "python", "-c", code, **bare).split("\n", 1)
    assert package.startswith(str(tmp_path))
    assert "sqrt(mean(x^2)" in docstring
    assert Path(package, "py.typed").exists()
    case = ("--routine", "rmsnorm", "--batch_size", 2, "--hidden_size", 64, "--backends", "torch")
    lines = run(programs / "warpmark", "bench", *case, "--json", **bare).splitlines()
    ours, peer = map(json.loads, lines)
    assert ours["status"] == "passed"
    assert f"{programs}/python" in peer["message"]  # its Python worker ran, and found no PyTorch

    if form == "*.whl":
        linked = run("ldd", f"{package}/warpmark", f"{package}/libwarpmark_binding.so")
        libraries = [line.split() for line in linked.splitlines() if "=>" in line]
        outside = {name for name, _, path, *_ in libraries if not path.startswith(str(tmp_path))}
        allowed = (*SYSTEM_LIBRARIES, "librt.", "libtvm_ffi.")
        assert not [name for name in outside if not name.startswith(allowed)]


def test_a_source_install_names_a_missing_package(environment, tmp_path):
    query = tmp_path / "dpkg-query"
    query.write_text('#!/bin/sh\n[ "$3" = libfmt-dev ] || echo installed\n')
    query.chmod(0o755)
    without_fmt = environment | {
        "PATH": f"{tmp_path}:{environment['PATH']}",
        "SKBUILD_BUILD_DIR": str(tmp_path / "build"),
        "CMAKE_ARGS": "-DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON -DWARPMARK_CUDA=OFF",
    }
    command = [sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT]
    failed = subprocess.run(command, env=without_fmt, cwd=tmp_path, text=True, capture_output=True)
    assert failed.returncode != 0
    assert "sudo apt-get install -y -qq --no-install-recommends libfmt-dev" in failed.stderr


@pytest.mark.skipif(not shutil.which("nvcc"), reason="the example needs the CUDA toolkit")
def test_find_package(tmp_path):
    run("cmake", "--install", ROOT / "build", "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    assert run(prefix / "bin/warpmark", "--version").startswith("warpmark ")
    run("cmake", ROOT / "examples/cpp", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    done = subprocess.run(tmp_path / "normalise", text=True, capture_output=True)
    if Path("/dev/nvidiactl").exists():
        assert done.stdout == "a row of threes became ones\n"
    else:
        assert done.stderr.startswith("normalise: ")  # it loaded, and found no driver
