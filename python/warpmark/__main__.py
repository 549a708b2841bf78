"""The `warpmark` command."""

import os
import signal
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "warpmark")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that
    os.environ.setdefault("WARPMARK_PYTHON", sys.executable)
    # With no CUDA toolkit, CUPTI is the one that came with PyTorch.
    libraries = os.path.join(os.path.dirname(__file__), "..", "nvidia", "cu13", "lib")
    if os.path.isdir(libraries):
        paths = filter(None, [os.environ.get("LD_LIBRARY_PATH"), libraries])
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(paths)
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
