"""The command with a Ray of its own, seen from outside."""

import os
import re
import shutil
import signal
import subprocess
import time
import uuid

import psutil
import pytest

from sim import load_run, simulate
from sim.engine.checks import check_models
from sim.engine.inputs import StudyInputs
from sim.scenario.loading import load_scenario
from sim.simulation.plan import prepare
from tests.support.runs import SMALL_MODEL, assert_same_tables, command_line, environment, saved


def marked(mark):
    return [p for p in psutil.process_iter(["environ"]) if (p.info["environ"] or {}).get("THREADSIM_TEST") == mark]


def test_ctrl_c_leaves_no_process_and_the_run_goes_on_later(scenario, server, tmp_path):
    server.latency, mark = 0.3, uuid.uuid4().hex
    line = command_line("run", saved(scenario, tmp_path), "--out", tmp_path / "run", "--set", "engine.shards=2")
    with subprocess.Popen(
        line, env=environment(THREADSIM_TEST=mark), stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        while len(server.requests) < 12 and process.poll() is None:
            time.sleep(0.02)
        assert len(marked(mark)) > 2
        os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate()[1]
    assert (process.returncode, marked(mark)) == (130, [])
    assert "Traceback" not in errors
    assert not load_run(tmp_path / "run").finished

    server.latency = 0
    assert_same_tables(simulate(scenario, out=tmp_path / "run"), simulate(scenario, out=tmp_path / "unbroken"))


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_real_model_runs_without_a_connection_beyond_loopback(scenario, small_model, tmp_path):
    del scenario["embeddings"]
    scenario |= {"model": {"name": small_model, "max_tokens": 24}, "engine": {"shards": 1}}
    scenario["forum"] |= {"ticks": 2, "activity": 0.25}
    prepare(inputs := StudyInputs(load_scenario(scenario, None)))
    check_models(inputs.specs)

    mark, trace = uuid.uuid4().hex, tmp_path / "trace"
    watch = ["strace", "-f", "--seccomp-bpf", "-o", trace, "-e", "trace=connect,sendto,sendmmsg"]
    line = command_line("run", saved(scenario, tmp_path), "--out", tmp_path / "run")
    done = subprocess.run([*watch, *line], env=environment(THREADSIM_TEST=mark), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert ("no basis for findings" in done.stdout) == (small_model == SMALL_MODEL)
    assert len(load_run(tmp_path / "run")["comments"].filter(origin="agent")) > 0
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', trace.read_text()))
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert marked(mark) == []
