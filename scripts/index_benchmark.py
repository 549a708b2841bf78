#!/usr/bin/env python3
"""Times `warpmark import` on a catalog export and on larger copies of it.

`wide` has ten times the operations; `deep` has ten times the runs in each comparison group. The
indexes stay in FOLDER, for timing `warpmark serve` on. Needs the `zstd` command.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from decimal import Decimal
from pathlib import Path
from typing import Any

DIGEST_COLUMNS = {
    "operations": "semanticDigest",
    "workloads": "workloadDigest",
    "implementations": "implementationDigest",
    "benchmark_runs": "runDigest",
}
DEEP_TABLES = {"implementations", "benchmark_runs", "measurements", "artifacts"}
REFERENCE = re.compile(r"sha256:[0-9a-f]{64}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def canonical(value: Any) -> str:
    if isinstance(value, dict):
        members = (f"{canonical(key)}:{canonical(value[key])}" for key in sorted(value))
        return "{" + ",".join(members) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(canonical, value)) + "]"
    if isinstance(value, float):
        positional = value == 0 or 1e-6 <= abs(value) < 1e21
        return format(Decimal(repr(value)).normalize(), "f" if positional else "e")
    return json.dumps(value, ensure_ascii=False)


def digest(text: str) -> str:
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


def copy_of(lines: list[str], number: int, deep: bool) -> Iterator[str]:
    """The catalog again, under new ids and digests."""
    renamed: dict[str, str] = {}
    for line in lines:
        record = json.loads(REFERENCE.sub(lambda match: renamed.get(match[0], match[0]), line))
        table, row = record["table"], record["row"]
        if table == "sources" or (deep and table not in DEEP_TABLES):
            continue
        if "id" in row:
            new_id = f"{number:02x}{row['id'][2:]}"
            renamed[row["id"]] = row["id"] = new_id
        for name in {"slug", "alias"} & row.keys():
            row[name] += f"-c{number}"
        if table == "artifacts":
            row["contentDigest"] = digest(row["id"])
        elif table == "projects":
            row["manifest"]["metadata"]["name"] = row["slug"]
        elif table == "operations":
            row["manifest"]["spec"]["semantics"]["expression"] = f"copy {number}"
        elif table == "implementations":
            row["manifest"]["spec"]["callable"]["symbol"] = f"copy_{number}"
        if column := DIGEST_COLUMNS.get(table):
            manifest = row["manifest"].get("run", row["manifest"])
            hashed = {key: manifest[key] for key in ("apiVersion", "kind", "spec")}
            renamed[row[column]] = row[column] = digest(canonical(hashed))
            row.pop("comparisonKey", None)
        yield json.dumps(record, ensure_ascii=False, separators=(",", ":"))


def write_larger(catalog: Path, larger: Path, times: int, deep: bool) -> None:
    lines = subprocess.check_output(["zstd", "-dc", catalog], text=True).rstrip("\n").split("\n")
    with subprocess.Popen(["zstd", "-qo", larger], stdin=subprocess.PIPE, text=True) as packer:
        assert packer.stdin
        for number in range(1, times + 1):
            for line in lines if number == 1 else copy_of(lines, number, deep):
                packer.stdin.write(line + "\n")


def time_import(warpmark: Path, catalog: Path, index: Path) -> str:
    index.unlink(missing_ok=True)
    start = time.perf_counter()
    command = [str(warpmark), "import", str(catalog), "--index", str(index), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        runs = json.load(process.stdout)["added"]["runs"]
        usage = os.wait4(process.pid, 0)[2]
    return (
        f"{runs:6} runs  {time.perf_counter() - start:5.2f} s wall  "
        f"{usage.ru_utime + usage.ru_stime:5.2f} s CPU  {usage.ru_maxrss / 1000:3.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalog", type=Path, help="a .jsonl.zst export")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--times", type=int, default=10)
    parser.add_argument("--warpmark", type=Path, default=Path("build/warpmark"))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for shape in ("given", "wide", "deep"):
        catalog = options.folder / f"{shape}-{options.times}.jsonl.zst"
        if shape == "given":
            catalog = options.catalog
        elif not catalog.exists():
            # In another process, or this one's memory would count as the import's.
            with ProcessPoolExecutor(1) as pool:
                job = (options.catalog, catalog, options.times, shape == "deep")
                pool.submit(write_larger, *job).result()
        index = options.folder / f"{shape}.sqlite"
        print(f"{shape:6}{time_import(options.warpmark, catalog, index)}", flush=True)


if __name__ == "__main__":
    main()
