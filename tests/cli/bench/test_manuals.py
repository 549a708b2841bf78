import os
import re
import subprocess

import pytest

PAGES = ["docs/migrating.md", "docs/sweeps.md", "skills/benchmarking/SKILL.md"]


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_of_a_page_run(space, examples, page):
    root = examples.parents[1]
    (space.folder / "examples").symlink_to(root / "examples")
    (space.folder / "warpmark").symlink_to(space.program)
    environment = os.environ | {
        "PATH": f"{space.folder}{os.pathsep}{os.environ['PATH']}",
        "WARPMARK_INDEX": str(space.index),
    }
    commands = re.findall(r"^    (warpmark .*)$", (root / page).read_text(), re.MULTILINE)
    assert commands
    for command in commands:
        result = subprocess.run(
            command, shell=True, cwd=space.folder, env=environment, capture_output=True, text=True
        )
        # On a busy machine two runs may really differ.
        regressed = result.returncode == 1 and "A regression" in result.stdout
        assert result.returncode == 0 or regressed, command + result.stderr
