import hashlib
import json
import resource
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest
from index_data import bench_line, json_lines, result


def many_runs(count, first=0):
    return [bench_line(f"k{n % 50}", 5 + n / 8) for n in range(first, first + count)]


def sound_run_count(index):
    with closing(sqlite3.connect(index)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        (runs,) = database.execute("SELECT count(*) FROM runs").fetchone()
        assert database.execute("SELECT count(*) FROM standings").fetchone() == (runs,)
        return runs


def test_a_kill_leaves_all_of_an_import_or_none(space, other_space):
    space.add(result("before", 1))
    path = space.write("many.jsonl", many_runs(1000))
    start = time.monotonic()
    other_space.run("import", path)
    duration = time.monotonic() - start
    counts = []
    for step in range(16):
        index = shutil.copy(space.index, space.folder / f"{step}.sqlite")
        process = space.start("import", path, "--index", index)
        time.sleep(duration * step / 14)
        process.kill()
        process.communicate()
        counts.append(sound_run_count(index))
    assert counts[0] == 1 and set(counts) <= {1, 1001}
    space.run("import", path, "--index", "7.sqlite")
    assert sound_run_count(space.folder / "7.sqlite") == 1001


@pytest.mark.parametrize("room", [0, 40_000, 600_000])
def test_a_full_disk_loses_nothing(space, room):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    space.add(result("before", 1))
    path = space.write("many.jsonl", many_runs(600))
    assert "index" in space.run("import", path, status=1, preexec_fn=fill_disk).stderr
    assert sound_run_count(space.index) == 1
    space.run("import", path)
    old_export = space.write("export.jsonl", "old")
    space.run("export", "-o", old_export, status=1, preexec_fn=fill_disk)
    assert old_export.read_text() == "old" and not list(space.folder.glob(".warpmark*"))


def test_eight_writers_share_a_new_index(space):
    paths = [space.write(f"{n}.jsonl", many_runs(60, first=40 * n)) for n in range(8)]
    writers = [space.start("import", path, "--json") for path in paths]
    replies = [writer.communicate() for writer in writers]
    assert [error for _, error in replies] == [""] * 8
    assert sum(json.loads(out)["added"].get("runs", 0) for out, _ in replies) == 340
    assert sound_run_count(space.index) == 340


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version = 999", "newer warpmark"),
        ("PRAGMA application_id = 1", "not a warpmark index"),
    ],
)
def test_a_newer_or_foreign_file_is_refused_untouched(space, change, message):
    space.add(result("k", 1))
    with closing(sqlite3.connect(space.index)) as database:
        database.execute(change)
    before = space.index.read_bytes()
    assert message in space.refusal("import", "added.jsonl")
    assert message in space.refusal("search")
    assert space.index.read_bytes() == before


def test_a_file_that_is_no_database_is_left_alone(space):
    path = space.write("lines.jsonl", many_runs(3))
    assert "not a warpmark index" in space.refusal("import", path, "--index", path)
    assert path.read_text() == json_lines(many_runs(3))


def test_reading_and_dry_runs_change_nothing(space):
    path = space.write("lines.jsonl", many_runs(3))
    assert space.json("import", path, "--dry-run")["added"]["runs"] == 3
    assert "empty" in space.run("search").stdout
    assert not space.index.exists()
    space.add(result("k", 1))
    space.run("import", path, "--dry-run")
    assert sound_run_count(space.index) == 1
    assert "may replace" in space.refusal("export", "-o", space.index)


def test_export_round_trips(space, other_space):
    space.add(result("k", 1), result("planned", 1, gpu="L4")[2:], many_runs(20))
    path = space.folder / space.run("export").stdout.strip()
    assert path.name.endswith(hashlib.sha256(path.read_bytes()).hexdigest()[:8] + ".jsonl.zst")
    assert other_space.json("import", path)["skipped"] == []
    assert other_space.run("export", "-o", "-").stdout == space.run("export", "-o", "-").stdout
    assert space.json("import", path)["added"] == {}
    assert "cut short" in space.refusal("import", space.write("cut.zst", path.read_bytes()[:-9]))


def test_a_catalog_is_checked_and_not_believed(space, other_space):
    space.add(result("k", 4321), result("honest", 9000))
    catalog = space.run("export", "-o", "-").stdout.replace('"median":4321', '"median":1')
    catalog = catalog.replace('"evidence":"reported"', '"evidence":"verified"')
    summary = other_space.json("import", other_space.write("forged.jsonl", catalog), status=1)
    assert "not to its runDigest" in summary["skipped"][0]["reason"]
    assert [row["evidence"] for row in other_space.table("benchmark_runs")] == ["reported"]


def test_a_catalog_without_corrections_still_withdraws_runs(space, other_space):
    space.add(result("a", 1), result("b", 2), result("c", 3))
    lines = [json.loads(line) for line in space.run("export", "-o", "-").stdout.splitlines()]
    first, second, third = (line["row"] for line in lines if line["table"] == "benchmark_runs")
    first |= {"retractedAt": "2026-04-01T00:00:00Z", "retractionReason": "timer bug"}
    third["supersedesId"] = second["id"]
    other_space.add(lines)
    assert [row["runId"] for row in other_space.json("show", "softmax-w512")["records"]] == [
        third["id"]
    ]
    assert other_space.json("show", first["id"])["lifecycle"]["retracted"]["reason"] == "timer bug"


@pytest.mark.parametrize(
    ("text", "message"),
    [(b"x", "limit of 64 MiB"), (b" " * 99_999 + b"\n", "times its size")],
    ids=["line", "file"],
)
def test_a_compression_bomb_is_refused(space, text, message):
    if not shutil.which("zstd"):
        pytest.skip("needs the zstd command")
    packed = subprocess.check_output(["zstd", "-1"], input=text * (100_000_000 // len(text)))
    assert message in space.refusal("import", space.write("bomb.jsonl.zst", packed))
