import json
import os
import subprocess

import pytest
from index_data import SAMPLES, SOURCE_ROOT, json_lines


class Workspace:
    """A folder with an index of its own, and the command run in it."""

    program = os.environ.get("WARPMARK", str(SOURCE_ROOT / "build" / "warpmark"))

    def __init__(self, folder):
        self.folder = folder
        self.index = folder / "index.sqlite"

    def start(self, *arguments, **options):
        environment = os.environ | {"WARPMARK_INDEX": str(self.index)} | options.pop("env", {})
        return subprocess.Popen(
            [self.program, *map(str, arguments)],
            cwd=self.folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    def run(self, *arguments, status=0, stdin="", **options):
        process = self.start(*arguments, **options)
        out, err = process.communicate(stdin, timeout=120)
        assert process.returncode == status, out + err
        return subprocess.CompletedProcess(process.args, status, out, err)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def refusal(self, *arguments):
        return self.run(*arguments, status=2).stderr

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = (
                json_lines(content) if name.endswith(".jsonl") else json.dumps(content, indent=1)
            )
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def add(self, *groups):
        documents = [document for group in groups for document in group]
        return self.json("import", self.write("added.jsonl", documents))

    def table(self, name):
        lines = map(json.loads, self.run("export", "-o", "-").stdout.splitlines())
        return [line["row"] for line in lines if line["table"] == name]


@pytest.fixture
def space(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture
def other_space(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("other"))


@pytest.fixture
def samples():
    if not SAMPLES.is_dir():
        pytest.skip("the published samples are not here")
    return SAMPLES
