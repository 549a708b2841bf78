"""`bench_gpu_time`, on the harness's timer."""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import torch

from warpmark._binding import binding

_ESTIMATE_CALLS = 5
_CALLS_BEFORE_CAPTURE = 3


@cache
def _capture_stream(device: int) -> torch.cuda.Stream:
    """One for each device, since every stream that a call runs on keeps a workspace."""
    return torch.cuda.Stream(device)


def capture(call: Callable[[], object], repeats: int = 1) -> tuple[torch.cuda.CUDAGraph, object]:
    """The graph, and the result that its replays overwrite."""
    stream = _capture_stream(torch.cuda.current_device())
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):  # libraries set themselves up on a stream's first use
        for _ in range(_CALLS_BEFORE_CAPTURE):
            call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        for _ in range(repeats):
            result = call()
    return graph, result


def _call(call: Callable[[], object], _stream: int) -> None:
    call()


def _replay(replay: Callable[[], object], stream: int) -> None:
    with torch.cuda.stream(torch.cuda.ExternalStream(stream)):
        replay()


def race(
    device: torch.device,
    calls: Sequence[Callable[[], object]],
    *,
    graphs: bool,
    cupti: bool,
    cold: bool,
    count: int | None = None,
    warmups: int | None = None,
    pause_seconds: float = 0,
) -> Mapping[str, Any]:
    """Interleaves the calls. Without a count, it goes on until their medians are precise."""
    options = {
        "timer": "cupti" if cupti else "events",
        "cache": "read" if cold else "warm",
        "launch": "graph" if graphs else "eager",
        "count": count,
        "warmups": warmups,
    }
    turns = [partial(_replay if graphs else _call, call) for call in calls]
    outcome: Mapping[str, Any] = binding["race"](
        str(device), turns, lambda: time.sleep(pause_seconds), options
    )
    if outcome["notes"]:
        warnings.warn(outcome["notes"], stacklevel=3)
    if any(min(timing["samples_us"]) == 0 for timing in outcome["timings"]):
        raise RuntimeError(f"a timed call launched nothing on {device}")
    return outcome


def _across_ranks(values: list[float], aggregate: Callable[[list[float]], float]) -> list[float]:
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return values
    gathered: list[Any] = [None] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(gathered, values)
    return [aggregate(list(column)) for column in zip(*gathered, strict=True)]


def bench_gpu_time(
    fn: Callable[..., object],
    dry_run_iters: int | None = None,
    repeat_iters: int | None = None,
    dry_run_time_ms: float = 25,
    repeat_time_ms: float = 100,
    l2_flush: bool | None = None,
    l2_flush_size_mb: int | None = None,
    l2_flush_device: str | None = None,
    sleep_after_run: bool = False,
    enable_cupti: bool = True,
    use_cuda_graph: bool = False,
    num_iters_within_graph: int = 10,
    input_args: Sequence[object] = (),
    input_kwargs: Mapping[str, object] | None = None,
    cold_l2_cache: bool = True,
    aggregate_op: Callable[[list[float]], float] = max,
) -> list[float]:
    """Times `fn(*input_args, **input_kwargs)` on the current GPU, with FlashInfer's arguments.

    A time runs from the first start to the last end of the call's GPU work, on any stream. Nothing
    is checked: `compare` does both.

    Args:
        dry_run_iters: Untimed calls. If None, as many as fit in `dry_run_time_ms`.
        repeat_iters: Timed calls. If None, as many as fit in `repeat_time_ms`.
        l2_flush: The old name of `cold_l2_cache`. The flush's size and device are chosen for you.
        sleep_after_run: Rest between calls, so that the card does not throttle.
        enable_cupti: If False, use CUDA events, which add about 3 µs.
        use_cuda_graph: Time the replay of a captured call.
        num_iters_within_graph: Calls a graph, with events and a warm cache. Otherwise it is one.
        cold_l2_cache: Clear L2 before each call, by reading other memory.
        aggregate_op: Combines the ranks' times under torch.distributed.

    Returns:
        The milliseconds of each timed call.
    """
    for name, given, least in (
        ("dry_run_iters", dry_run_iters, 0),
        ("repeat_iters", repeat_iters, 1),
        ("num_iters_within_graph", num_iters_within_graph, 1),
    ):
        if given is not None and given < least:
            raise ValueError(f"{name} must be at least {least}, not {given}")
    if not torch.cuda.is_available():
        raise RuntimeError("bench_gpu_time needs a GPU, and PyTorch finds none")
    cold = cold_l2_cache if l2_flush is None else l2_flush
    repeats = num_iters_within_graph if use_cuda_graph and not (enable_cupti or cold) else 1

    call: Callable[[], object] = partial(fn, *input_args, **(input_kwargs or {}))
    call()
    if use_cuda_graph:
        call = capture(call, repeats)[0].replay
    device = torch.device("cuda", torch.cuda.current_device())
    run = partial(race, device, [call], graphs=use_cuda_graph, cupti=enable_cupti, cold=cold)

    round_ms = 0.0
    if dry_run_iters is None or repeat_iters is None or sleep_after_run:
        own_ms = run(count=_ESTIMATE_CALLS, warmups=0)["wall_us"] / 1e3 / _ESTIMATE_CALLS
        (round_ms,) = _across_ranks([own_ms], aggregate_op)
    outcome = run(
        count=repeat_iters or max(1, int(repeat_time_ms / round_ms)),
        warmups=max(1, int(dry_run_time_ms / round_ms)) if dry_run_iters is None else dry_run_iters,
        pause_seconds=min(round_ms / 200, 1) if sleep_after_run else 0,
    )
    times_ms = [span / 1e3 / repeats for span in outcome["timings"][0]["samples_us"]]
    return _across_ranks(times_ms, aggregate_op)
