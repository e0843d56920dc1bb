"""`threadsim watch` and `run --watch`, as processes on loopback."""

import json
import os
import re
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from unittest.mock import Mock
from urllib.parse import quote, urlsplit

import polars as pl
import psutil
import pytest
from aiohttp import web

from sim import InputError, Simulation, load_run, simulate
from sim.report.live import Watcher, listening
from sim.simulation.execution import Execution
from storage.parts import part_files
from storage.run_folder import RunFolder
from tests.report.support import LAST_RELEASE
from tests.support.browser import follow, launched, needs_chromium, open_first, opened, settled
from tests.support.runs import command_line, environment, saved
from tests.support.server import by_chance, dice


@contextmanager
def serving(*arguments):
    """Yield a command's process, and the address that it prints first."""
    options = {"env": environment(), "stdout": subprocess.PIPE, "stdin": subprocess.DEVNULL, "text": True}
    with psutil.Popen(command_line(*arguments), **options) as process:
        try:
            yield process, re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            if process.poll() is None:
                process.kill()


def get(url, path, host=None):
    connection = HTTPConnection(urlsplit(url).netloc, timeout=120)
    connection.request("GET", path, headers={"Host": host} if host else {})
    response = connection.getresponse()
    return response.status, response.read()


def contents_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def small(scenario):
    people = {"population": {"size": 3, "min_comments": 3}, "mind": {"voice": "persona", "critic": "none"}}
    return {**scenario, **people, "seeds": [1, 2], "forum": {"ticks": 16, "activity": 1, "comment_rate": 0.8}}


@needs_chromium
def test_the_page_follows_a_sweep_through_a_kill_and_a_resume(small, server, tmp_path):
    folder, released, server.latency = tmp_path / "run", threading.Event(), 0.3
    file = saved({**small, "sweep": {"forum.feed": ["hot", "new"]}}, tmp_path)

    def held_once_all_have_committed(body):
        if len({part.parts[-3] for part in part_files(folder, "comments")}) == 4:
            released.wait()
        return by_chance(body)

    server.answer = held_once_all_have_committed
    try:
        command = ("run", file, "--out", folder, "--watch")
        with serving(*command) as (run, url), launched() as browser, opened(browser, url) as page:
            page.get_by_role("heading", name=re.compile(r"going on: \d+ of 64 ticks.* left")).wait_for()
            page.locator("figure", has_text="Comments so far").locator("svg").wait_for()
            page.locator("td a").first.click()
            settled(page)
            assert page.locator(".arm .item").count() > 0
            with page.expect_request("**/last"):
                follow(page, "Progress")
            children = run.children()
            run.kill()
            page.get_by_role("heading", name="The run has stopped").wait_for()
            assert "was killed" in page.inner_text("main")
            assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, 10)[1])
            server.latency = 0
            with serving(*command) as (again, same_url):
                page.wait_for_event("request", lambda request: request.url.endswith("/last"))
                released.set()
                assert (same_url, again.wait()) == (url, 0)
            page.get_by_role("link", name="Results").wait_for()
            assert "Comments written" in page.inner_text("h1")
        thread = Watcher(folder).answer("threads?place=3")["blocks"][3]["rows"][0][0]["to"]
        (arm,) = Watcher(folder).answer(thread)["blocks"][2]["arms"]
        texts = load_run(folder)["comments"].filter(variant="forum.feed=new", seed=2, post_id=thread.rpartition("=")[2])
        assert sorted(comment["text"] for comment in arm["comments"]) == sorted(texts["text"])
    finally:
        released.set()


@needs_chromium
def test_a_run_of_the_last_release_is_served_on_loopback_alone_and_left_as_it_was(tmp_path):
    folder = shutil.copytree(LAST_RELEASE, tmp_path / "run")
    before = contents_of(folder)
    with serving("watch", folder) as (process, url), launched() as browser, opened(browser, url) as page:
        assert page.inner_text("h1").startswith("Too few trials to tell")
        open_first(page, "Trials")
        follow(page, "Agents")
        page.get_by_label("Find agents").fill("A3")
        page.keyboard.press("Enter")
        page.get_by_text("1 agent of").wait_for()
        assert page.locator("td a").all_inner_texts() == ["a3"]
        assert {one.laddr.ip for one in process.net_connections()} == {"127.0.0.1"}
        hosts = {
            "localhost:9000": 200,
            "[::1]:22": 200,
            "localhost": 200,
            "other.test": 403,
            "localhost.other.test:80": 403,
        }
        assert {host: get(url, "/page", host)[0] for host in hosts} == hosts
        assert [get(url, path)[0] for path in ("/run.json", "/../run/run.json", "/comments.parquet")] == [404] * 3
        for address in ("tables?key=../run", "threads?place=9", "threads?start=-1", "agents?key=nobody", "other"):
            status, body = get(url, f"/page?at={quote(address)}")
            assert (status, [block["type"] for block in json.loads(body)["blocks"]]) == (200, ["title"])
    assert contents_of(folder) == before


def test_the_totals_count_shared_answers_once_and_take_in_later_ticks(small, server, tmp_path):
    server.answer = lambda body: "" if dice(body).random() < 0.2 else by_chance(body)
    priced = {**server.model, "price": {"prompt": 1000, "completion": 2000}}
    changes = {"model": priced, "arms": {"one": [], "alike": []}}
    watcher = Watcher(tmp_path / "run")
    assert "Waiting" in watcher.answer("results")["blocks"][0]["text"]
    with Simulation({**small, **changes}, out=tmp_path / "run") as simulation:
        for ticks in (8, 16):
            simulation.step(2)
            before, (title, progress, tiles, curves, _) = contents_of(tmp_path), watcher.answer("results")["blocks"]
            paid, written = simulation.run["calls"].unique("call_id"), simulation.run["comments"].filter(origin="agent")
            cost = (paid["prompt_tokens"].sum() + 2 * paid["completion_tokens"].sum()) / 1000
            figures = [tile["value"] for tile in tiles["blocks"]]
            assert figures[:2] + figures[-1:] == [str(len(paid)), str((paid["outcome"] != "ok").sum()), f"{cost:.2f}"]
            assert (progress["done"], progress["total"], f"{ticks} of 64" in title["text"]) == (ticks, 64, True)
            assert curves["blocks"][0]["blocks"][0]["points"][-1]["value"] == len(written) / 4
            assert contents_of(tmp_path) == before
        assert len(simulation.run["calls"]) > len(paid) > len(paid.filter(pl.col("outcome") == "ok"))
        for tab in watcher.answer("results")["tabs"]:
            assert len(watcher.answer(tab["to"])["blocks"]) > 1


def test_a_run_says_when_nothing_moves_and_why_it_stopped_without_its_key(small, server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-of-this-test")
    watcher = Watcher(tmp_path / "run")
    with Simulation(small, out=tmp_path / "run") as simulation:
        simulation.step(1)
        assert watcher.answer("results")["blocks"][0]["text"].startswith("The run is going on")
        with monkeypatch.context() as later:
            later.setattr("sim.report.views.progress.time.time", lambda now=time.time: now() + 180)
            assert "may be stuck: for about 3 minutes" in watcher.answer("results")["blocks"][0]["text"]
    monkeypatch.setattr(Execution, "finish", Mock(side_effect=InputError("The plugin refused sk-of-this-test.")))
    with pytest.raises(InputError):
        simulate(small, out=tmp_path / "run")
    title, _, cause, mend, *_ = watcher.answer("results")["blocks"]
    assert title["text"].startswith("The run has stopped") and f"threadsim run {tmp_path}" in mend["parts"][0]
    assert cause["parts"] == ["The plugin refused [OPENAI_API_KEY]."]
    assert not any(b"sk-of-this-test" in content for content in contents_of(tmp_path / "run").values())


def test_an_answer_that_was_only_cut_off_is_no_failure(small, server, tmp_path):
    choice = {"message": {"role": "assistant", "content": "The beans are up. And the"}, "finish_reason": "length"}
    server.answer = lambda _: web.json_response({"choices": [choice]})
    with Simulation(small, out=tmp_path / "run") as simulation:
        simulation.step(2)
        assert set(simulation.run["calls"]["outcome"]) == {"truncated"}
        _, failed, *_ = Watcher(tmp_path / "run").answer("results")["blocks"][2]["blocks"]
    assert (failed["value"], failed["remark"]) == ("0", "failed")


def test_a_run_that_ends_before_its_first_tick_is_not_starting_for_ever(tmp_path):
    folder = shutil.copytree(LAST_RELEASE, tmp_path / "run")
    watcher = Watcher(folder)
    RunFolder(folder).describe(status="running")
    assert watcher.answer("results")["blocks"][0]["text"] == "The run is starting."
    for file in folder.iterdir():
        os.utime(file, (0, 0))
    title, cause, *_ = watcher.answer("results")["blocks"]
    assert title["text"].startswith("The run has stopped") and "was killed" in cause["parts"][0]


def test_a_killed_run_is_going_on_as_soon_as_it_is_resumed(small, tmp_path, monkeypatch):
    folder, seen = tmp_path / "run", []
    with Simulation(small, out=folder) as simulation:
        simulation.step(2)
    with subprocess.Popen(["true"]) as ended:
        RunFolder(folder).describe(status="running")
    for plan in folder.glob("parts/**/plan.json"):
        plan.write_text(json.dumps(json.loads(plan.read_text()) | {"pid": ended.pid}))
    for file in folder.rglob("*"):
        os.utime(file, (0, 0))
    assert "was killed" in Watcher(folder).answer("results")["blocks"][2]["parts"][0]
    monkeypatch.setattr("sim.simulation.execution.borrow", lambda *_: seen.append(Watcher(folder).answer("results")))
    Simulation(small, out=folder).close()
    assert seen[0]["blocks"][0]["text"] == "The run is going on: 4 of 32 ticks are done, over all seeds and arms."


def test_a_seed_that_begins_late_takes_no_curve_back(small, tmp_path):
    def curve():
        blocks = Watcher(tmp_path / "run").answer("results")["blocks"]
        so_far = next(block for block in blocks if block.get("heading") == "So far")
        return [point["value"] for point in so_far["blocks"][0]["blocks"][0]["points"]]

    with Simulation(small, out=tmp_path / "run") as simulation:
        for _ in range(4):
            simulation.step(1)
        late = [
            file.parent for file in part_files(tmp_path / "run", "comments") if pl.read_parquet(file)["seed"][0] == 2
        ]
        stream = late[0].parent
        waiting = stream.rename(tmp_path / "waiting")
        alone = curve()
        stream.mkdir()
        shutil.copy(waiting / "plan.json", stream)
        assert curve() == alone
        (waiting / late[0].name).rename(late[0])
        assert len(curve()) == len(alone) >= 3 and curve()[-1] - curve()[1] == pytest.approx(alone[-1] - alone[1])


def test_a_folder_keeps_its_port_and_one_that_is_taken_is_refused_in_words(tmp_path):
    with listening(tmp_path, 0) as first, listening(tmp_path, 0) as second:
        port = first.getsockname()[1]
        assert second.getsockname()[1] != port
        with pytest.raises(InputError, match="Name another with --port"):
            listening(tmp_path, port)
    with listening(tmp_path, 0) as again:
        assert again.getsockname()[1] == port
