"""Turns the flags of `warpmark eval` into jobs for src/cli/eval.cpp. It runs no user's code."""

import importlib.util
import json
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from warpmark._eval.definitions import read_cases, read_definition, solution_from
from warpmark._eval.files import (
    BadInput,
    Record,
    digest_of,
    inside,
    member,
    read_object,
    read_text,
    stage,
)

Flags = dict[str, list[str]]

_PATH_FLAGS = ("definition", "workload")
_TOLERANCE_FLAGS = {"atol": "atol", "rtol": "rtol", "required-matched-ratio": "ratio"}
_METHOD_FLAGS = ("protocol", "iterations", "warmup-runs", "seed", "timeout", "device", "mode")


@dataclass
class Problem:
    format: str
    name: str
    path: Path  # as `warpmark eval` takes it
    cases: list[Record]
    candidates: list[Path]
    op_type: str = ""


def _flag(flags: Flags, name: str) -> str:
    return flags[name][-1] if name in flags else ""


def _files_in(folder: Path, *suffixes: str) -> list[Path]:
    paths = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted(path for path in paths if path.suffix in suffixes and path.is_file())


def _candidates(flags: Flags, usual: Path | None) -> list[Path]:
    if "solution" not in flags:
        if usual is None or not usual.is_file():
            raise BadInput("there is no solution to judge; name one with --solution")
        return [usual]
    path = Path(_flag(flags, "solution")).absolute()
    if not path.exists():
        raise BadInput(f"--solution: {path} does not exist")
    return _files_in(path, ".json", ".py") if path.is_dir() else [path]


def _sol_problem(folder: Path, flags: Flags) -> Problem:
    definition = read_definition(Path(_flag(flags, "definition") or folder / "definition.json"))
    workloads = Path(_flag(flags, "workload") or folder / "workload.jsonl")
    cases = list(read_cases(definition, workloads, folder, is_sol=True))
    candidates = _candidates(flags, folder / "solution.json")
    return Problem("sol-execbench", definition["name"], folder, cases, candidates)


def _heading(path: Path) -> Record:
    """What a solution file says of itself. A broken one is judged, and so reported, later."""
    try:
        record = read_object(path) if path.suffix == ".json" else {}
    except BadInput:
        return {}
    return {key: value for key, value in record.items() if isinstance(value, str) and value}


def _trace_set(root: Path, flags: Flags) -> Iterator[Problem]:
    given = "solution" in flags
    files = _candidates(flags, None) if given else sorted(root.glob("solutions/**/*.json"))
    headings = {path: _heading(path) for path in files}
    definitions = {
        _heading(path).get("name", path.stem): path
        for path in sorted(root.glob("definitions/**/*.json"))
    }
    names = {path: heading.get("name", path.name) for path, heading in headings.items()}
    for flag, known in (("definitions", definitions), ("solutions", names.values())):
        if unknown := set(flags.get(flag, ())).difference(known):
            raise BadInput(f"--{flag}: {root} has no {', '.join(sorted(unknown))}")
    files = [path for path in files if names[path] in flags.get("solutions", names.values())]
    chosen = flags.get("definitions", list(definitions))
    for path in files:
        if "definition" not in headings[path] and len(chosen) > 1:
            raise BadInput(f"{path} names no definition; mend it, or choose one by --definitions")
    for name in chosen:
        candidates = [path for path in files if headings[path].get("definition", name) == name]
        if not candidates:
            continue
        definition = read_definition(definitions[name])
        cases = [
            case
            for path in sorted(root.glob("workloads/**/*.jsonl"))
            if path.stem == name
            for case in read_cases(definition, path, root, is_sol=False)
        ]
        op_type = member(definition, "op_type", str, definitions[name])
        yield Problem("flashinfer-bench", name, root, cases, candidates, op_type)


def _gpumode_task(folder: Path, flags: Flags) -> Problem:
    path = folder / "task.yml"
    try:
        import yaml
    except ImportError:
        raise BadInput("a GPU MODE task needs `pip install pyyaml`") from None
    try:
        task = yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        raise BadInput(f"{path}: {error}") from None
    sources = {
        member(each, "name", str, path): read_text(folder / each["source"])
        for each in member(task, "files", list, path)
        if member(each, "source", str, path) != "@SUBMISSION@"
    }
    if "reference.py" not in sources:
        raise BadInput(f"{path}: only tasks in Python, with a reference.py, can be judged")
    staged = str(stage(sources))
    modes = {"test": ["tests"], "benchmark": ["benchmarks"]}
    cases = []
    for group in modes.get(_flag(flags, "mode"), ["tests", "benchmarks"]):
        for index, axes in enumerate(member(task, group, list, path)):
            if not isinstance(axes, dict) or not all(
                isinstance(value, int | float | str) for value in axes.values()
            ):
                raise BadInput(f"{path}: each of '{group}' must be a flat map")
            cases.append(
                {
                    "workload": {"uuid": f"{group[:-1]}.{index}", "axes": axes, "inputs": {}},
                    "problem": {"folder": staged, "axes": axes, "tolerance": {}},
                    "identity": [sources, axes],
                    "is_timed": group == "benchmarks",
                }
            )
    candidates = _candidates(flags, folder / "submission.py")
    return Problem("gpumode", folder.resolve().name, folder, cases, candidates)


def _kernelbench_problem(path: Path, candidates: list[Path]) -> Problem:
    text = read_text(path)
    case = {
        "workload": {"uuid": path.stem, "axes": {}, "inputs": {}},
        "problem": {"folder": str(stage({"reference.py": text})), "tolerance": {}},
        "identity": text,
    }
    return Problem("kernelbench", path.stem, path, [case], candidates)


def _problems(flags: Flags) -> list[Problem]:
    if "problem" not in flags and "definition" not in flags:
        raise BadInput("name a problem: its folder, a trace set, or a KernelBench file")
    path = Path(_flag(flags, "problem")).absolute()
    if not path.exists():
        raise BadInput(f"{path} does not exist")
    if "definition" in flags or (path / "definition.json").exists():
        return [_sol_problem(path, flags)]
    if (path / "definitions").is_dir():
        return list(_trace_set(path, flags))
    if (path / "task.yml").exists():
        return [_gpumode_task(path, flags)]
    if path.suffix == ".py":
        return [_kernelbench_problem(path, _candidates(flags, None))]
    if path.is_dir() and (files := _files_in(path, ".py")):
        answers = Path(_flag(flags, "solution")).absolute()
        if "solution" not in flags or not answers.is_dir():
            raise BadInput("--solution must be a folder of files named like the problems")
        return [_kernelbench_problem(file, [answers / file.name]) for file in files]
    raise BadInput(f"{path} has no definition.json, definitions/, task.yml or .py file")


def _solution(path: Path, problem: Problem) -> Record:
    heading = _heading(path)
    solution = {"name": heading.get("name", path.name), "author": heading.get("author", "unknown")}
    try:
        if path.suffix == ".py":
            sources = {"submission.py": read_text(path)}
            return solution | {
                "language": "python",
                "folder": str(stage(sources)),
                "file": "submission.py",
                "digest": "sha256:" + digest_of(sources),
            }
        if problem.format in ("gpumode", "kernelbench") or path.suffix != ".json":
            raise BadInput(f"{path} is not a kind of file that this problem takes")
        return solution | solution_from(read_object(path), path)
    except BadInput as error:
        return solution | {"error": str(error), "digest": "sha256:" + digest_of(str(error))}


def _tolerance_flags(flags: Flags, problem: Problem) -> Record:
    tolerance = {}
    for flag in _TOLERANCE_FLAGS.keys() & flags:
        if problem.format == "gpumode":
            raise BadInput(f"--{flag}: a GPU MODE task judges values itself")
        try:
            value = float(_flag(flags, flag))
        except ValueError:
            value = math.nan
        if not 0 <= value <= (1 if _TOLERANCE_FLAGS[flag] == "ratio" else 1e30):
            raise BadInput(f"--{flag} cannot be {_flag(flags, flag)}")
        tolerance[_TOLERANCE_FLAGS[flag]] = value
    return dict(sorted(tolerance.items()))


def _trace_files(flags: Flags, problem: Problem, solution: Record) -> list[str]:
    paths = [Path(_flag(flags, "output")).absolute()] if "output" in flags else []
    if "save-results" in flags:
        if problem.format != "flashinfer-bench":
            raise BadInput("--save-results is for trace sets; use --output")
        name = f"{solution['author']}/{problem.op_type}/{problem.name}.jsonl"
        paths.append(inside(problem.path / "traces", name))
    return list(dict.fromkeys(map(str, paths)))


def _jobs(problem: Problem, flags: Flags) -> Iterator[Record]:
    tolerance = _tolerance_flags(flags, problem)
    method = [
        f"--{name}={_flag(flags, name)}"
        for name in (*_METHOD_FLAGS, *_TOLERANCE_FLAGS)
        if name in flags
    ]
    place = [
        f"--{name}={Path(_flag(flags, name)).absolute()}" for name in _PATH_FLAGS if name in flags
    ]
    if problem.format == "flashinfer-bench":
        place.append(f"--definitions={problem.name}")
    solutions = [_solution(path, problem) for path in problem.candidates]
    names = [solution["name"] for solution in solutions]
    for path, solution in zip(problem.candidates, solutions, strict=True):
        if names.count(solution["name"]) > 1:
            solution["name"] += f" ({path.name})"
        for case in problem.cases:
            uuid, axes = case["workload"]["uuid"], case["workload"]["axes"]
            if _flag(flags, "only") not in ("", uuid):
                continue
            case_key = digest_of(case.get("identity", case), tolerance)[:16]
            chosen = [f"--solution={path}", f"--only={uuid}"]
            job = {"is_timed": True, "tolerance": tolerance} | case
            job.pop("identity", None)
            yield job | {
                "format": problem.format,
                "definition": problem.name,
                "solution": solution,
                "label": " ".join(f"{name}={value}" for name, value in axes.items()) or uuid,
                "case_key": case_key,
                "key": digest_of(case_key, uuid, solution["name"], solution["digest"], method),
                "command": ["eval", str(problem.path), *place, *chosen, *method],
                "trace_files": _trace_files(flags, problem, solution),
            }


def plan(flags: Flags) -> list[Record]:
    if importlib.util.find_spec("torch") is None:
        raise BadInput(f"eval needs `{sys.executable} -m pip install torch`")
    jobs = [job for problem in _problems(flags) for job in _jobs(problem, flags)]
    if not jobs:
        raise BadInput("there is nothing to judge: no solution has a workload that was chosen")
    return jobs


def main(flags: str) -> None:
    try:
        print(json.dumps({"jobs": plan(json.loads(flags))}))
    except (BadInput, OSError) as error:
        print(json.dumps({"error": str(error)}))
