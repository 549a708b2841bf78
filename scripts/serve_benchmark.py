#!/usr/bin/env python3
"""Times `warpmark serve` on loopback with 16 clients that never pause. Needs the `wrk` command.

scripts/index_benchmark.py makes indexes to run it on. Each load asks for its addresses in a seeded,
random order: every operation, searches for each in three ways, and up to 10,000 runs. The server
is new for each load, so the cache starts empty.
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

WRK_SCRIPT = """
local paths, count = {}, 0
function init(args)
  for path in io.lines(args[1]) do table.insert(paths, wrk.format(nil, path)) end
end
function request() count = count + 1; return paths[count % #paths + 1] end
function done(summary, latency)
  local failed = 0
  for _, errors in pairs(summary.errors) do failed = failed + errors end
  print(summary.requests, failed, latency:percentile(50), latency:percentile(99))
end
"""


@contextmanager
def server(warpmark: Path, index: Path, *flags: str) -> Iterator[tuple[str, int]]:
    command = [warpmark, "serve", "--index", index, "--port", "0", "--rate-limit", "1000000"]
    with subprocess.Popen([*map(str, command), *flags], stdout=subprocess.PIPE) as process:
        assert process.stdout
        try:
            yield process.stdout.readline().decode().split()[-1].rstrip("/"), process.pid
        finally:
            process.terminate()


def listed(url: str, name: str, pages: int) -> Iterator[Any]:
    cursor = ""
    for _ in range(pages):
        with build_opener(ProxyHandler({})).open(
            f"{url}/api/v1/{name}?limit=200&cursor={cursor}"
        ) as reply:
            page = json.load(reply)
        yield from page[name]
        if not (cursor := page["nextCursor"]):
            return


def loads_for(url: str) -> dict[str, list[str]]:
    operations = list(listed(url, "operations", 1000))
    queries = [
        query
        for op in operations
        for query in (op["slug"], f"{op['name']} bf16", f"{op['family']} B200 trust:reported")
    ]
    return {
        "search": [f"/search?q={quote(query)}" for query in dict.fromkeys(queries)],
        "run": [f"/runs/{run['id']}" for run in listed(url, "runs", 50)],
        "operation": [f"/operations/{op['slug']}" for op in operations],
        "10 largest": [f"/operations/{op['slug']}" for op in operations[:10]],
    }


def cpu_seconds(pid: int) -> float:
    ticks = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def measure(url: str, pid: int, paths: list[str], seconds: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        script, listing = Path(folder, "load.lua"), Path(folder, "paths")
        script.write_text(WRK_SCRIPT)
        listing.write_text("\n".join(random.Random(0).sample(paths, len(paths))))
        before = cpu_seconds(pid)
        wrk = ["wrk", "-t1", "-c16", f"-d{seconds}", "-s", str(script), url, "--", str(listing)]
        output = subprocess.check_output(wrk, text=True)
    requests, failed, median_us, p99_us = map(int, output.splitlines()[-1].split())
    if failed:
        raise SystemExit(f"{failed} requests failed")
    return (
        f"{median_us / 1e3:7.2f} {p99_us / 1e3:7.2f} {requests / seconds:9.0f} "
        f"{(cpu_seconds(pid) - before) / requests * 1e3:11.3f} {os.getloadavg()[0]:5.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index", type=Path)
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--pages", action="store_true", help="time the pages, not the API")
    parser.add_argument("--no-cache", action="store_true", help="make every reply anew")
    parser.add_argument("--warpmark", type=Path, default=Path("build/warpmark"))
    options = parser.parse_args()
    with server(options.warpmark, options.index) as (url, _):
        loads = loads_for(url)
    prefix = "" if options.pages else "/api/v1"
    flags = ["--cache-mib", "0"] if options.no_cache else []
    print("load       addresses  p50 ms  p99 ms replies/s CPU ms each  load")
    for name, paths in loads.items():
        with server(options.warpmark, options.index, *flags) as (url, pid):
            figures = measure(url, pid, [prefix + path for path in paths], options.seconds)
        print(f"{name:11}{len(paths):9} {figures}", flush=True)


if __name__ == "__main__":
    main()
