"""Runs whose driver is killed, or whose disk fills up."""

import itertools
import random
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing

import psutil
import pytest

from sim import load_run, simulate
from tests.support.runs import assert_same_tables, command_line, environment, saved
from tests.support.server import by_chance

CONCURRENCY = 4


class Till:
    """Gives each request a text of its own, and notes when it was paid for."""

    def __init__(self):
        self.paid, self.rung = [], threading.Condition()

    def __call__(self, body):
        with self.rung:
            self.paid.append((text := f"{by_chance(body)} No. {body['seed']}.", time.monotonic()))
            self.rung.notify_all()
        return text

    def wait_for(self, count):
        with self.rung:
            assert self.rung.wait_for(lambda: len(self.paid) >= count, timeout=300)

    @property
    def texts(self):
        return {text for text, _ in self.paid}

    @property
    def most_in_a_second(self):
        return max(sum(first <= moment <= first + 1 for _, moment in self.paid) for _, first in self.paid)


def recorded_texts(folder, scratch):
    """Read a copy of the journal, so that the next start finds it just as the kill left it."""
    scratch.mkdir()
    for file in folder.glob("journal.sqlite*"):
        shutil.copy(file, scratch)
    with closing(sqlite3.connect(scratch / "journal.sqlite")) as journal:
        return {text for (text,) in journal.execute("SELECT text FROM calls WHERE purpose != 'embedding'")}


@pytest.fixture
def scenario(scenario):
    scenario["forum"] |= {"activity": 1, "comment_rate": 1, "ticks": 12}
    scenario["model"]["concurrency"] = CONCURRENCY
    return scenario | {"mind": {"voice": "few_shot", "critic": "none"}}


def test_kill_9_at_random_moments_loses_at_most_a_second(scenario, server, tmp_path):
    server.answer = Till()
    unbroken, draw = simulate(scenario, out=tmp_path / "unbroken"), random.Random(6)
    line = command_line("run", saved(scenario, tmp_path), "--out", out := tmp_path / "run")
    server.latency, recorded = 0.15, set()

    for start, shards in enumerate([0, 2, 0]):
        server.answer = till = Till()
        with subprocess.Popen([*line, "--set", f"engine.shards={shards}"], env=environment()) as driver:
            try:
                till.wait_for(draw.randint(30, 70))
                time.sleep(draw.uniform(0, 0.3))
            finally:
                driver.kill()
        time.sleep(1.5 if shards else 0.4)  # For all that outlives the driver to show itself.
        assert not recorded & till.texts
        recorded = recorded_texts(out, tmp_path / f"copy{start}")
        assert len(till.texts - recorded) <= CONCURRENCY + till.most_in_a_second
        assert not load_run(out).finished

    server.latency, server.answer = 0, (till := Till())
    assert_same_tables(unbroken, simulate(scenario, out=out))
    assert len(recorded) + len(till.paid) == len(unbroken["calls"])
    assert not recorded & till.texts


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's files")
def test_a_full_disk_loses_no_committed_tick(scenario, server, tmp_path):
    unbroken, calls, committed = simulate(scenario, out=tmp_path / "unbroken"), itertools.count(1), []

    def filling(body):
        if (call := next(calls)) == 30:
            time.sleep(2)  # Quick ticks are committed only so often.
        if call == 110:
            committed.append(load_run(tmp_path / "run")["calls"])
            psutil.Process(driver.pid).rlimit(psutil.RLIMIT_FSIZE, (1, 1))
        return by_chance(body)

    server.answer = filling
    line = command_line("run", saved(scenario, tmp_path), "--out", tmp_path / "run")
    with subprocess.Popen(line, env=environment(), stderr=subprocess.PIPE, text=True) as driver:
        errors = driver.communicate()[1]
    assert driver.returncode == 3, errors
    assert "Traceback" not in errors
    assert load_run(tmp_path / "run")["calls"].head(len(committed[0])).equals(committed[0])
    assert_same_tables(unbroken, simulate(scenario, out=tmp_path / "run"))
