"""`compare`: checks callables against each other, then races them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch

from warpmark._binding import binding
from warpmark._timing import capture, race


@dataclass(frozen=True)
class Result:
    """A median and its 95% interval, or else `mismatch`: a wrong result gets no time."""

    median_us: float | None = None
    low_us: float | None = None
    high_us: float | None = None
    samples_us: tuple[float, ...] = ()
    mismatch: str | None = None


def _tensors(name: str, returned: object) -> Sequence[torch.Tensor]:
    tensors = returned if isinstance(returned, tuple | list) else [returned]
    if not tensors or not all(isinstance(each, torch.Tensor) for each in tensors):
        raise TypeError(f"'{name}' must return the tensors to check, not {type(returned).__name__}")
    return tensors


@dataclass
class _Checker:
    expected: Sequence[torch.Tensor]
    atol: float
    rtol: float

    def mismatch(self, results: Sequence[torch.Tensor]) -> str | None:
        if len(results) != len(self.expected):
            return f"returns {len(results)} tensors, not {len(self.expected)}"
        for index, (got, want) in enumerate(zip(results, self.expected, strict=True)):
            if got.shape != want.shape or got.device != want.device:
                wanted = f"{list(want.shape)} on {want.device}"
                return f"result {index} is {list(got.shape)} on {got.device}, not {wanted}"
            if got.numel() > 0 and (wrong := self._wrong_values(got, want)):
                return f"result {index}{wrong}"
        return None

    def _wrong_values(self, got: torch.Tensor, want: torch.Tensor) -> str | None:
        rows = [
            _dense_copy(each).view(-1, each.shape[-1] if each.ndim else 1) for each in (got, want)
        ]
        scratch = want.new_empty(binding["scratch_bytes"](), dtype=torch.uint8)
        stream = torch.cuda.current_stream(want.device).cuda_stream if want.is_cuda else 0
        found = binding["mismatch"](*rows, scratch, stream, self.atol, self.rtol)
        if found["bad"] == 0:
            return None
        place = [int(axis) for axis in torch.unravel_index(torch.tensor(found["index"]), got.shape)]
        extent = f"{found['bad']} of {got.numel()} elements"
        return f"{place} is {found['got']:.6g} but should be {found['want']:.6g} ({extent})"


def _dense_copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().to(torch.float32, copy=True, memory_format=torch.contiguous_format)


def _table(results: Mapping[str, Result]) -> str:
    width = max(map(len, results))
    baseline_us = next(iter(results.values())).median_us or float("nan")
    lines = [f"{'':{width}}  {'median µs':>10}  {'95% interval':>20}  speed-up"]
    for name, result in results.items():
        if result.median_us is None:
            lines.append(f"{name:{width}}  wrong: {result.mismatch}")
            continue
        interval = f"{result.low_us:.2f} to {result.high_us:.2f}"
        speed_up = baseline_us / result.median_us
        lines.append(f"{name:{width}}  {result.median_us:10.2f}  {interval:>20}  {speed_up:7.2f}x")
    return "\n".join(lines)


def compare(
    callables: Mapping[str, Callable[[], object]],
    *,
    atol: float = 0.01,
    rtol: float = 0.01,
    use_cuda_graph: bool = True,
    cold_l2_cache: bool = True,
    repeat_iters: int | None = None,
) -> dict[str, Result]:
    """Checks each callable against the first, times them in turns and prints a table.

    Each takes no arguments and returns a tensor or several, the same on every call. Results on a
    GPU, which must be the current one, are timed with CUPTI, and those on the CPU by the clock.

    Args:
        atol: An element passes within `atol + rtol * |expected|`. In a row whose largest value is
            under 1, `atol` shrinks with it, so that zeros cannot pass for small values.
        use_cuda_graph: Time the replay of a captured call, and check that too.
        cold_l2_cache: Clear L2 before each call.
        repeat_iters: Timed calls. If None, until each median is within 1%.
    """
    if not callables:
        raise ValueError("callables is empty")
    if repeat_iters is not None and repeat_iters < 1:
        raise ValueError(f"repeat_iters must be at least 1, not {repeat_iters}")
    first = next(iter(callables))
    expected = [_dense_copy(each) for each in _tensors(first, callables[first]())]
    device = expected[0].device
    if device.type == "cuda" and device.index != torch.cuda.current_device():
        raise ValueError(f"the results are on {device}, which is not the current device")
    checker = _Checker(expected, atol, rtol)
    graphs = use_cuda_graph and device.type == "cuda"

    results: dict[str, Result] = {}
    rivals: dict[str, Callable[[], object]] = {}
    for name, call in callables.items():
        mismatch = checker.mismatch(_tensors(name, call()))
        if graphs and not mismatch:
            graph, captured = capture(call)
            call = graph.replay
            call()
            mismatch = checker.mismatch(_tensors(name, captured))
        results[name] = Result(mismatch=mismatch)
        if not mismatch:
            rivals[name] = call
    if first not in rivals:
        raise ValueError(f"'{first}' disagrees with itself: {results[first].mismatch}")

    outcome = race(
        device,
        [*rivals.values()],
        graphs=graphs,
        cupti=True,
        cold=cold_l2_cache,
        count=repeat_iters,
    )
    for name, timing in zip(rivals, outcome["timings"], strict=True):
        figures = timing["median_us"], timing["low_us"], timing["high_us"]
        results[name] = Result(*figures, samples_us=tuple(timing["samples_us"]))
    print(_table(results))
    return results
