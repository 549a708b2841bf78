import json
import shutil
import signal

import pytest

FATAL = {"FATAL_CASE": "4", "CALL_LOG": "calls.log"}


def launches(runs):
    return [run["axes"]["launches"] for run in runs if run["backend"] == "portable"]


def logged(space):
    return sorted(map(int, (space.folder / "calls.log").read_text().split()))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1,8,64", [1, 8, 64]),
        ("3:5", [3, 4, 5]),
        ("1:8:3,100", [1, 4, 7, 100]),
        ("128:1000:x2", [128, 256, 512]),
    ],
)
def test_lists_and_ranges(bench, text, values):
    assert launches(bench("-R", "empty", "--launches", text).runs) == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("5:3", "the range is empty"),
        ("1:9:0", "never advances"),
        ("1:9:x1", "never advances"),
        ("1:2:3:4", "a range is FIRST:LAST"),
        ("1,,2", "must be a whole number"),
        ("4,096", "not thousands"),
        ("1:2000000000", "over 100000 values"),
    ],
)
def test_a_bad_sweep_names_its_cause(bench, text, message):
    assert message in bench("-R", "empty", "--launches", text, status=2).stderr


def test_axes_multiply_and_each_case_repeats_alone(bench):
    sweep = ["--batch_size", "1,2", "--hidden_size", "8", "--input_dtype", "bfloat16,float16"]
    runs = bench("-R", "rmsnorm", *sweep).runs
    assert [(run["axes"]["batch_size"], run["axes"]["input_dtype"]) for run in runs] == [
        (1, "bfloat16"),
        (1, "float16"),
        (2, "bfloat16"),
        (2, "float16"),
    ]
    assert [run["axes"] for run in bench(*runs[3]["command"][1:]).runs] == [runs[3]["axes"]]
    huge = ["--batch_size", "1:2000", "--hidden_size", "1:2000"]
    assert "at most 1000000 cases" in bench("-R", "rmsnorm", *huge, status=2).stderr


def test_shards_split_the_cases(bench):
    sweep = ["-R", "empty", "--launches", "1:5"]
    shares = [launches(bench(*sweep, "--shard", f"{i}/2").runs) for i in (1, 2)]
    assert shares == [[1, 3, 5], [2, 4]]
    for bad in ["0/2", "3/2", "1", "1/2/3", "1/-2"]:
        assert "--shard must be I/N" in bench(*sweep, "--shard", bad, status=2).stderr


def test_a_killed_run_resumes_with_nothing_lost_or_doubled(space, sleeper):
    run = ["bench", "-R", "empty", "--launches", "1:6", "--kernel", sleeper, "--device=cpu"]
    run += ["-n", "6", "--json", "--work_dir", "work", "--output_path", "out.csv"]
    first = space.run(*run, env=FATAL, status=-signal.SIGKILL).stdout
    (journal,) = space.folder.glob("work/*/cases-*")
    with journal.open("a") as file:
        file.write('{"case": 3, "dig')

    resumed = space.run(*run, "--resume", env=FATAL).stdout
    assert resumed.startswith(first)
    assert launches(map(json.loads, first.splitlines())) == [1, 2, 3]
    assert launches(map(json.loads, resumed.splitlines())) == [1, 2, 3, 4, 5, 6]
    assert logged(space) == [1, 2, 3, 4, 4, 5, 6]
    assert len((space.folder / "out.csv").read_text().splitlines()) == 13
    assert len(space.table("benchmark_runs")) == 12
    assert list((space.folder / "work").iterdir()) == []


def test_a_run_is_not_resumed_with_a_changed_kernel(space, bench, sleeper):
    header = space.write("mine.h", sleeper.read_text())
    kernel = space.write("mine.cpp", '#include "mine.h"\n')
    run = ["-R", "empty", "--launches", "3:4", "--kernel", kernel]
    bench(*run, env=FATAL, status=-signal.SIGKILL)
    header.write_text(header.read_text() + "// changed\n")
    assert "starting afresh" in bench(*run, "--resume", env=FATAL).stderr
    assert logged(space) == [3, 3, 4, 4]


def test_a_run_goes_on_without_a_journal(bench):
    result = bench("-R", "empty", "--launches", "1:2", "--work_dir", "/dev/null/work")
    assert launches(result.runs) == [1, 2]
    assert "cannot be resumed" in result.stderr


def test_a_lost_shard_is_tried_again(space, bench, sleeper):
    run = ["-R", "empty", "--launches", "1:6", "--kernel", sleeper, "--devices", "cpu,cpu"]
    result = bench(*run, env=FATAL)
    assert launches(result.runs) == [1, 2, 3, 4, 5, 6]
    assert logged(space) == [1, 2, 3, 4, 4, 5, 6]
    assert "trying shard 2 again" in result.stderr


def test_shards_that_never_run_are_reported(bench):
    result = bench("-R", "empty", "--launches", "1:2", "--devices", "99", status=1)
    assert "cannot use cuda:99" in result.stderr
    assert "2 cases did not finish" in result.stderr


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_all_devices_and_the_profiler(space, bench, device):
    runs = bench("-R", "empty", "--launches", "1:3", "--devices", "all", device=device).runs
    assert [(run["backend"], run["status"]) for run in runs] == [("warpmark", "passed")] * 3
    if not shutil.which("ncu"):
        pytest.skip("no Nsight Compute")
    result = space.run("bench", "-R", "rmsnorm", "--batch_size=4", "--hidden_size=64", "--profile")
    assert result.stdout.count("rmsnorm_kernel<") == 1
    assert "warpmark: passed" in result.stderr
