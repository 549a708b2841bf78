"""The worker that `warpmark eval` starts. It keeps the last problem and solution loaded."""

import functools
import json
import sys
import traceback
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from warpmark._binding import binding
from warpmark._eval.files import Record
from warpmark._eval.guards import PatchWatch, Settings
from warpmark._eval.loading import Importer, built_function
from warpmark._eval.problems import FORMATS, Problem
from warpmark._eval.trial import Caught, Entry, Trial

_STEPS = ("bind", "fill", "expect", "load", "warm_up", "stage", "call", "deliver")
_LONGEST_LOG = 8000


def _step(function: Callable[..., Any], folders: list[str], *arguments: object) -> Any:
    """An exception crosses to C++ as text, after the lines of the user's code that led to it."""
    try:
        return function(*arguments)
    except Caught as caught:
        raise RuntimeError(str(caught)) from None
    except BaseException as error:  # sys.exit() too
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename.startswith(tuple(folders))]
        log = "".join(traceback.format_list(own) + traceback.format_exception_only(error))
        for folder in folders:
            log = log.replace(folder + "/", "")
        if len(log) > _LONGEST_LOG:
            log = f"{log[: _LONGEST_LOG // 2]}\n...\n{log[-_LONGEST_LOG // 2 :]}"
        raise RuntimeError(log.strip()) from None


class Court:
    def __init__(self) -> None:
        self._settings = Settings.current()
        self._problem_importer, self._solution_importer = Importer(), Importer()
        self._problem_folder = ""
        self._solution_key: object = None
        self._stream: torch.cuda.Stream | None = None

    def _restore(self) -> None:
        self._problem_settings.apply()
        if self._stream is not None:
            torch.cuda.set_stream(self._stream)

    def _problem_module(self, folder: str) -> ModuleType:
        if folder != self._problem_folder:
            self._problem_folder, self._solution_key = "", None
            self._settings.apply()
            self._module = self._problem_importer.load(folder, "reference.py")
            self._problem_settings = Settings.current()
            self._watch = PatchWatch(also=[self._module])
            self._problem_folder = folder
        self._restore()
        return self._module

    def _entry(self, solution: Record, problem: Problem) -> Entry:
        if self._solution_key == solution["digest"]:
            return self._loaded
        self._solution_key = None
        if solution["language"] != "python":
            function, passes = built_function(solution), solution["passes_destinations"]
        else:
            module = self._solution_importer.load(solution["folder"], solution["file"])
            if "function" in solution:
                function = getattr(module, solution["function"])
                passes = solution["passes_destinations"]
            else:
                function, passes = problem.entry(module)
        self._loaded: Entry = Entry(function, passes, Settings.current(), solution["folder"])
        self._solution_key = solution["digest"]
        return self._loaded

    def _trial(self, job: Record, ordinal: int, stream: int) -> Trial:
        device = torch.device("cpu") if ordinal < 0 else torch.device("cuda", ordinal)
        if ordinal >= 0:
            torch.cuda.set_device(device)
            self._stream = torch.cuda.ExternalStream(stream, device)
        module = self._problem_module(job["problem"]["folder"])
        problem = FORMATS[job["format"]](job, module, device)
        solution = job["solution"]
        is_reference = solution["language"] == "reference"
        load = None if is_reference else functools.partial(self._entry, solution, problem)
        trial = Trial(problem, load, self._watch, self._restore, solution.get("digest", ""))
        if ordinal >= 0:
            torch.cuda.empty_cache()  # the harness allocates for itself
        return trial

    def open_trial(self, job_text: str, ordinal: int, stream: int) -> Record:
        job = json.loads(job_text)
        folders = [each["folder"] for each in (job["problem"], job["solution"]) if "folder" in each]
        trial = _step(self._trial, folders, job, ordinal, stream)
        steps = (*_STEPS, "turn_to_unusual_inputs", "verdict")
        return {name: functools.partial(_step, getattr(trial, name), folders) for name in steps} | {
            "buffers": trial.buffers,
            "bytes": trial.bytes,
            "is_reference": job["solution"]["language"] == "reference",
        }


def main(device: str) -> None:
    sys.stdout = sys.stderr  # unbuffered, since the supervisor ends us with a signal
    binding["serve_eval"](device, Court().open_trial)
