import csv
import json
import os
import re
import shlex
import signal
import subprocess

import pytest

NORM = ["--routine", "rmsnorm", "--batch_size", "2", "--hidden_size", "16"]
ON_GPU = pytest.mark.parametrize("device", ["cuda"], indirect=True)
PERF_LINE = (
    r"^\[PERF\] portable       :: median time \d+\.\d{3} ms; std \d+\.\d{3} ms; "
    r"achieved tflops \d+\.\d{3} TFLOPs/sec; achieved tb_per_sec \d+\.\d{3} TB/sec$"
)


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_the_default_output_has_flashinfers_line_and_a_table(space):
    text = space.run("bench", *NORM, "--device", "cpu").stdout
    assert re.search(PERF_LINE, text, re.MULTILINE)
    assert re.search(r"backend +status +median µs", text)
    assert "[PERF]" not in space.run("bench", *NORM, "--device=cpu", "--format", "table").stdout


def test_the_table_gives_no_mean_to_a_backend_that_failed_a_case(space, faulty_norm):
    suite = space.write("mine.jsonl", [{"axes": {"batch_size": rows}} for rows in (10, 11)])
    flags = ["-R", "rmsnorm", "--hidden_size", "8", "--kernel", faulty_norm["cpu"]]
    text = space.run("bench", "--suite", suite, *flags, "--device=cpu", status=1).stdout
    assert re.findall(r"(\S+) +geomean", text) == ["portable"]
    assert re.search(r"faulty_norm.cpp +passed .*x\n", text)
    assert re.search(r"faulty_norm.cpp +wrong_values\n", text)


@pytest.mark.parametrize("tag", ['a, "b"\nc', "$(touch gone) 'µ'", "-x"])
def test_a_tag_stays_text_in_the_csv_and_the_repeat_command(space, bench, tag):
    (run,) = bench(*NORM, f"--case_tag={tag}", "--output_path", "out.csv").runs
    (row,) = read_csv(space.folder / "out.csv")
    assert row["case_tag"] == ("'" + tag if tag.startswith("-") else tag)
    assert float(row["median_time"]) == pytest.approx(run["median_us"] / 1000)
    assert (row["input_dtype"], row["use_cupti"]) == ("torch.bfloat16", "False")

    program, *arguments = shlex.split(row["repro_command"])
    again = json.loads(space.run(*arguments, "--json").stdout)
    assert program == "warpmark"
    assert all(again[key] == run[key] for key in ["axes", "case_tag", "command"])


def test_the_csv_has_every_flashinfer_column(space, bench, examples):
    header = examples.parents[2] / "shared" / "data" / "harness" / "csv_header.csv"
    if not header.exists():
        pytest.skip("FlashInfer's header is not here")
    bench(*NORM, "--output_path", "out.csv")
    theirs = list(dict.fromkeys(header.read_text().strip().split(",")))
    assert list(read_csv(space.folder / "out.csv")[0])[: len(theirs)] == theirs


def test_no_file_is_lost_to_a_run_that_never_started(space, bench):
    cases = space.write("cases.txt", " ".join(NORM))
    assert "is an input" in bench("--testlist", cases, "--output_path", cases, status=2).stderr
    assert "is an input" in bench(*NORM, "--output_path", space.index, status=2).stderr
    bench(*NORM, "--output_path", cases, device="cuda:99", status=2)
    assert cases.read_text() == " ".join(NORM)


def test_a_full_disk_is_reported(bench):
    assert "No space left" in bench(*NORM, "--output_path", "/dev/full", status=2).stderr


def test_ctrl_c_keeps_the_finished_rows(space, faulty_norm):
    cases = space.write("cases.txt", "--batch_size 2\n--batch_size 16\n")  # the second hangs
    flags = ["-R", "rmsnorm", "--hidden_size", "8", "--kernel", faulty_norm["cpu"], "--device=cpu"]
    process = space.start("bench", "--testlist", cases, *flags, "--output_path", "out.csv")
    assert process.stdout.readline().startswith("[PERF]")
    process.send_signal(signal.SIGINT)
    out, err = process.communicate(timeout=20)
    assert process.returncode == 130
    assert "interrupted" in err
    assert "median µs" in out
    assert [row["batch_size"] for row in read_csv(space.folder / "out.csv")] == ["2", "2"]


@ON_GPU
def test_each_run_names_its_protocol(bench, device):
    (usual,) = bench(*NORM, device=device).runs
    flags = ["--use_cuda_events", "--no_cuda_graph", "--cache", "warm"]
    (other,) = bench(*NORM, *flags, device=device).runs
    protocols = [
        [run["protocol"][key] for key in ("timer", "cache", "launch")] for run in (usual, other)
    ]
    assert protocols == [["cupti", "read", "graph"], ["events", "warm", "eager"]]
    assert usual["conditions"]["sm_clock_mhz"] > 0
    assert usual["busy_us"] <= usual["median_us"]


@ON_GPU
def test_without_cupti_the_fall_back_is_announced_and_recorded(space, bench, device):
    for major in (12, 13):  # a library of that name with none of its functions
        hollow = ["c++", "-shared", "-xc++", os.devnull, "-o", f"libcupti.so.{major}"]
        subprocess.run(hollow, cwd=space.folder, check=True)
    search = os.pathsep.join([str(space.folder), os.environ.get("LD_LIBRARY_PATH", "")])
    result = bench(*NORM, device=device, env={"LD_LIBRARY_PATH": search})
    assert result.runs[0]["protocol"]["timer"] == "events"
    assert "timed with CUDA events" in result.runs[0]["notes"][0]
    assert "timed with CUDA events" in result.stderr
