"""The `warpmark` command."""

import os
import signal
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "warpmark")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that
    os.environ.setdefault("WARPMARK_PYTHON", sys.executable)
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
