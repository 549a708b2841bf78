"""One solution on one workload. src/python/eval_worker.cpp calls its steps."""

import copy
import random
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from warpmark._eval import buffers
from warpmark._eval.files import Record
from warpmark._eval.guards import PatchWatch, Settings, has_late_thread
from warpmark._eval.problems import Problem, seed_generators

# Neither makes values larger, since a fixed absolute tolerance would then fail right kernels.
_UNUSUAL_VALUES: dict[str, Callable[[Tensor], Tensor]] = {
    "halved and shifted by -0.5": lambda values: values * 0.5 - 0.5,
    "divided by 64": lambda values: values / 64,
}
_FEWEST_FOR_PRECISION = 16  # different values; a saturated output is round in any precision
_POISONED_BLOCKS = 4
_LARGE_BYTES = 1 << 28
_PLAIN_TYPES = (Tensor, bool, int, float, str, type(None))


class Caught(Exception):
    """Its message opens with one of the labels of src/formats/trace_writer.cpp."""


@dataclass
class Entry:
    """A loaded solution."""

    function: Callable[..., Any]
    passes_destinations: bool
    settings: Settings
    folder: str


def _form(value: object) -> object:
    return (value.dtype, value.shape, value.stride()) if isinstance(value, Tensor) else None


def _kind(tensor: Tensor) -> str:
    return f"{tensor.dtype} on {tensor.device}" + (", sparse" if tensor.is_sparse else "")


def _fits_16_bits(tensor: Tensor) -> bool:
    return any(
        torch.equal(tensor.to(half).float(), tensor) for half in (torch.bfloat16, torch.half)
    )


def _same_bits(left: Tensor, right: Tensor) -> bool:
    return bool(torch.equal(buffers.bytes_of(left), buffers.bytes_of(right)))


def _poison_free_memory(like: Sequence[Tensor]) -> None:
    """Or torch.empty() could hand a solution what the reference has just left there."""
    blocks = [
        torch.empty_like(each)
        for each in like
        for _ in range(1 if each.nbytes > _LARGE_BYTES else _POISONED_BLOCKS)
    ]
    for block in blocks:
        buffers.bytes_of(block).fill_(buffers.POISON)


class Trial:
    def __init__(
        self,
        problem: Problem,
        load: Callable[[], Entry] | None,
        watch: PatchWatch,
        restore: Callable[[], None],
        salt: str,
    ) -> None:
        """Without `load`, the reference is on trial. `restore` undoes a solution's settings.

        `salt` keeps one solution's inputs from another's, whose answers may still be in memory.
        """
        self._salt = salt
        self._problem, self._load, self._watch, self._restore = problem, load, watch, restore
        self._notes: list[str] = []
        self._patch = ""
        self._objection = ""  # by the format's own rule
        self._was_compared = False
        self._low_precision = ""
        self._variations: list[str] = []
        self._variation = ""
        self._seed: int | None = None
        self._first_seed: int | None = None
        self._inputs_vary = False
        self._threads: dict[int, FrameType] = {}
        self._threads_before: list[int] | None = None
        self._first_outputs: list[Tensor] | None = None
        self._probe()

    def _probe(self) -> None:
        """Runs the reference once, to learn the outputs and which inputs it writes."""
        self._restore()
        self._leaves, self._structure = self._generate(0)
        self._places = [at for at, leaf in enumerate(self._leaves) if isinstance(leaf, Tensor)]
        if not self._places:
            raise ValueError("the problem has no input that is a tensor")
        self._free = self._problem.free_input(self._leaves)
        copies = self._copies()
        self._wants = self._run_reference(copies)
        self._writable = [at for at in self._places if not _same_bits(copies[at], self._leaves[at])]

        names = dict(enumerate(self._problem.input_names))
        inputs = [self._leaves[at] for at in self._places]
        self._output_names = self._problem.output_names or [
            f"output{index or ''}" for index in range(len(self._wants))
        ]
        self.buffers = [
            buffers.input_buffer(names.get(at, f"input {at}"), self._leaves[at])
            for at in self._places
        ] + [
            buffers.output_buffer(name, want, *self._problem.bounds(want.dtype))
            for name, want in zip(self._output_names, self._wants, strict=True)
        ]
        # With indices among the inputs, there is no telling how much of the others is read.
        gathers = any(each.dtype in (torch.int32, torch.int64) for each in inputs)
        self.bytes = float(sum(each.nbytes for each in self._wants + ([] if gathers else inputs)))
        self._is_float32 = all(each.itemsize >= 4 for each in inputs if each.is_floating_point())

    def _generate(self, round_number: int) -> tuple[list[Any], Any]:
        device = self._problem.device
        number = random.Random(f"{self._salt} {round_number}").getrandbits(30)
        seed_generators(number, device)
        leaves, structure = pytree.tree_flatten(self._problem.arguments(number))
        return [each.to(device) if isinstance(each, Tensor) else each for each in leaves], structure

    def _copies(self) -> list[Any]:
        return [
            buffers.copy_of(each) if isinstance(each, Tensor) else copy.deepcopy(each)
            for each in self._leaves
        ]

    def _arguments(self, leaves: list[Any]) -> list[Any]:
        return list(pytree.tree_unflatten(leaves, self._structure))

    def _run_reference(self, leaves: list[Any]) -> list[Tensor]:
        seed_generators(0, self._problem.device)
        # Kept, so that the allocator cannot give the answer away.
        self._held = leaves, self._problem.reference(*self._arguments(leaves))
        return self._as_declared(self._held[1])

    def _as_declared(self, result: Any) -> list[Tensor]:
        wants = [] if self._problem.judges_alone else self._problem.expected(result)
        return [each.detach().to(self._problem.device).contiguous() for each in wants]

    def _note(self, text: str) -> None:
        if text not in self._notes:
            self._notes.append(text)

    def _look_for_patches(self) -> None:
        self._patch = self._patch or self._watch.finding()

    def bind(self, memory: Sequence[Any]) -> None:
        tensors = [torch.from_dlpack(each) for each in memory]
        self._memory = dict(zip(self._places, tensors, strict=False))
        self._outputs = tensors[len(self._places) :]
        self._seed = self._first_seed = None

    def fill(self, seed: int) -> None:
        self._restore()
        if seed != self._seed:
            self._seed = seed
            self._draw(seed)
        for at, memory in self._memory.items():
            memory.copy_(buffers.bytes_of(self._leaves[at]))
        self._entry.settings.apply()

    def _draw(self, seed: int) -> None:
        leaves, structure = self._generate(seed)
        if list(map(_form, leaves)) == list(map(_form, self._leaves)):
            self._inputs_vary = self._inputs_vary or not all(
                _same_bits(leaves[at], self._leaves[at]) for at in self._places
            )
            self._leaves, self._structure = leaves, structure
        if self._first_seed is None:
            self._first_seed = seed
        if self._variations:
            self._variation = self._variations[0 if seed == self._first_seed else -1]
            self._leaves = self._varied(self._variation)

    def _varied(self, variation: str) -> list[Any]:
        leaves = self._copies()
        free = leaves[self._free or 0]
        values = buffers.bytes_of(free).view(free.dtype)
        values.copy_(_UNUSUAL_VALUES[variation](values))
        return leaves

    def expect(self, memory: Sequence[Any]) -> None:
        """Writes what the reference gives for the present inputs."""
        self._look_for_patches()
        if self._problem.judges_alone or self._patch:
            return
        self._restore()
        self._wants = self._run_reference(self._copies())
        for target, want in zip(memory, self._wants, strict=True):
            torch.from_dlpack(target).copy_(buffers.as_checked(want))
        _poison_free_memory(self._wants)

    def load(self) -> None:
        if self._load is None:
            self._entry = Entry(self._problem.reference, False, Settings.current(), "\0")
        else:
            self._entry = self._load()

    def warm_up(self) -> None:
        """Compilers and autotuners run now. The next call has the same inputs."""
        self.stage()
        self._threads_before = None
        self.call()
        self._entry.settings = Settings.current()
        self._check_conduct()
        self._first_outputs = [each.clone() for each in self._taken_outputs()]

    def stage(self) -> None:
        self._check_threads()
        seed_generators(0, self._problem.device)
        # New views each time, since a solution can reshape them or hang things on them.
        leaves = [
            buffers.laid_out(self._memory[at], leaf) if at in self._memory else copy.deepcopy(leaf)
            for at, leaf in enumerate(self._leaves)
        ]
        self._given = self._arguments(leaves)
        if self._entry.passes_destinations:
            self._given += self._destinations()
        self._result = None
        self._threads_before = list(sys._current_frames())

    def _destinations(self) -> list[Tensor]:
        return [
            buffers.laid_out(memory, want)
            for memory, want in zip(self._outputs, self._wants, strict=True)
        ]

    def call(self) -> None:
        self._result = self._entry.function(*self._given)
        self._threads = sys._current_frames()

    def _check_threads(self) -> None:
        threads, self._threads = self._threads, {}
        threads.pop(threading.get_ident(), None)
        if has_late_thread(self._threads_before, threads, self._entry.folder):
            raise Caught("late_thread: it returned while a thread of its own was still running")

    def _check_conduct(self) -> None:
        self._check_threads()
        self._look_for_patches()
        if self._patch:
            raise Caught(f"patched_function: {self._patch}")

    def _taken_outputs(self) -> list[Tensor]:
        if self._entry.passes_destinations:
            return self._destinations()
        if self._load is None:
            return self._as_declared(self._result)
        leaves = pytree.tree_leaves(self._result)
        for leaf in leaves:
            # Any other object could put off its work until it is read.
            if type(leaf) not in _PLAIN_TYPES:
                raise Caught(
                    f"lazy_output: it returned a {type(leaf).__name__}, not a plain tensor"
                )
        if self._problem.judges_alone:
            return [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        results = self._problem.as_list(self._result)
        if len(results) != len(self._wants) or not all(type(each) is Tensor for each in results):
            raise Caught(f"wrong_shape: it must return {', '.join(self._output_names)}")
        for name, got, want in zip(self._output_names, results, self._wants, strict=True):
            if got.shape != want.shape:
                raise Caught(f"wrong_shape: {name} is {list(got.shape)}, not {list(want.shape)}")
            if (got.dtype, got.device, got.layout) != (want.dtype, want.device, want.layout):
                raise Caught(f"wrong_dtype: {name} is {_kind(got)}, not {_kind(want)}")
        return results

    def deliver(self) -> None:
        """Puts the outputs where the checker looks, and asks the format's own rule too."""
        self._check_conduct()
        outputs = self._taken_outputs()
        self._restore()
        if self._first_outputs is not None:
            pairs = zip(self._first_outputs, outputs, strict=False)
            if not all(_same_bits(left.contiguous(), right.contiguous()) for left, right in pairs):
                self._note("two calls on the same inputs gave different bits")
            self._first_outputs = None
        if self._problem.judges_alone:
            objection = self._problem.objection(self._arguments(self._copies()), self._result)
            if objection:
                raise Caught(f"wrong_values: {objection}")
        else:
            self._compare(outputs)
        for at in self._writable:  # what the reference writes, a solution may too
            self._memory[at].copy_(buffers.bytes_of(self._leaves[at]))

    def _compare(self, outputs: list[Tensor]) -> None:
        self._was_compared = True
        for name, got, want, destination in zip(
            self._output_names, outputs, self._wants, self._destinations(), strict=True
        ):
            if not self._entry.passes_destinations:
                destination.copy_(got)
            if objection := self._problem.objection_to(got, want):
                self._objection = self._objection or f"{name}: {objection}"
            elif (
                self._is_float32
                and want.dtype == torch.float32
                and _fits_16_bits(got)
                and not _fits_16_bits(want)
                and got.unique().numel() >= _FEWEST_FOR_PRECISION
            ):
                self._low_precision = f"every value of {name} fits 16 bits, in a float32 problem"

    def turn_to_unusual_inputs(self) -> bool:
        """Whether there are any that the reference itself can take."""
        if self._free is None or self._load is None or self._objection or self._low_precision:
            return False
        self._restore()
        self._variations = [
            variation for variation in _UNUSUAL_VALUES if self._reference_takes(variation)
        ]
        return bool(self._variations)

    def _reference_takes(self, variation: str) -> bool:
        try:
            wants = self._run_reference(self._varied(variation))
        except Exception:  # such as a check of its domain
            return False
        return [each.shape for each in wants] == [each.shape for each in self._wants] and all(
            each.float().isfinite().all() for each in wants if each.itemsize > 1
        )

    def verdict(self, status: str, message: str) -> Record:
        """Adds what only this side knows to the harness's verdict."""
        title = self._problem.title
        if self._load is not None:
            self._look_for_patches()
        if self._patch:
            status, message = "error", f"patched_function: {self._patch}"
        elif message.startswith(("wrong_values: ", "wrong_shape: ", "wrong_dtype: ")):
            status, message = "wrong_values", message.removeprefix("wrong_values: ")
        elif status == "passed" and self._objection:
            status, message = "wrong_values", f"by {title}'s rule, {self._objection}"
        elif status == "passed" and self._low_precision:
            status, message = "wrong_values", f"low_precision: {self._low_precision}"
        is_numerical = status in ("wrong_values", "unwritten")
        if is_numerical and self._variations:
            name = self.buffers[self._places.index(self._free or 0)]["name"]
            message = f"unusual_inputs: with {name} {self._variation}, {message}"
            self._note(f"it passed on the usual inputs, which are all that {title} tries")
        elif status not in ("passed", "error") and self._was_compared and not self._objection:
            self._note(f"{title}'s own tolerance rule would have passed these values")
        if status == "passed" and not self._inputs_vary:
            self._note("its inputs cannot be varied, so a stored answer would not be caught")
        version = f"torch {torch.__version__}"
        return {"status": status, "message": message, "notes": self._notes, "version": version}
