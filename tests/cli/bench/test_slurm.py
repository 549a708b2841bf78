"""Against a real one-node Slurm, which the fixture starts on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes={host} Default=YES State=UP
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def slurm():
    if os.geteuid() != 0 or not all(map(shutil.which, ["munged", "slurmctld", "slurmd"])):
        pytest.skip("needs root, and Slurm's and MUNGE's daemons")
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        (home / "key").write_bytes(os.urandom(64))
        (home / "key").chmod(0o600)
        (home / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        host = socket.gethostname().split(".")[0]
        ports = [free_port(), free_port()]
        (home / "slurm.conf").write_text(CONFIGURATION.format(host=host, ports=ports, home=home))
        environment = os.environ | {"SLURM_CONF": str(home / "slurm.conf")}
        munge = ["munged", "-F", "-f", f"--key-file={home}/key", f"--socket={home}/munge.socket"]
        munge += [f"--pid-file={home}/munge.pid", f"--seed-file={home}/seed"]
        daemons = [
            subprocess.Popen(command, env=environment)
            for command in [munge, ["slurmctld", "-D"], ["slurmd", "-D"]]
        ]
        try:
            state = ["sinfo", "--noheader", "--format=%t"]
            deadline = time.monotonic() + 60
            while b"idle" not in subprocess.run(state, env=environment, capture_output=True).stdout:
                assert time.monotonic() < deadline, "Slurm did not start"
                time.sleep(0.2)
            yield {"SLURM_CONF": environment["SLURM_CONF"]}
        finally:
            for daemon in daemons:
                daemon.kill()
                daemon.wait()


def test_a_job_array_is_merged_and_its_lost_task_tried_again(space, bench, sleeper, slurm):
    run = ["-R", "empty", "--launches", "1:6", "--kernel", sleeper, "--case_tag", "$(a) 'b'"]
    run += ["--slurm", "--slurm_shards", "2"]
    result = bench(*run, env=slurm | {"FATAL_CASE": "4", "CALL_LOG": "calls.log"})
    ours = [run for run in result.runs if run["backend"] == "sleeper.cpp"]
    assert [run["axes"]["launches"] for run in ours] == [1, 2, 3, 4, 5, 6]
    assert {(run["status"], run["case_tag"]) for run in ours} == {("passed", "$(a) 'b'")}
    assert sorted((space.folder / "calls.log").read_text().split()) == list("1234456")
    assert "trying shard 2 again" in result.stderr

    refusal = bench(*run, "--slurm_flags=-p nowhere", env=slurm, status=1)
    assert "invalid partition" in refusal.stderr
