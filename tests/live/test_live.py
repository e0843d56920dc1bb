"""`threadsim watch` and `run --watch`, as processes on loopback."""

import json
import re
import shutil
import subprocess
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import quote, urlsplit

import polars as pl
import psutil
import pytest

from sim import InputError, Simulation, simulate
from sim.report.live import Watcher, listening
from storage.parts import part_files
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
        with serving("run", file, "--out", folder, "--watch") as (run, own_url), launched() as browser:
            with opened(browser, own_url) as page:
                page.get_by_role("heading", name=re.compile(r"going on: \d+ of 64 ticks.* left")).wait_for()
            with serving("watch", folder) as (_, url), opened(browser, url) as page:
                page.locator("figure", has_text="Comments so far").locator("svg").wait_for()
                children = run.children()
                run.kill()
                page.get_by_role("heading", name="The run has stopped").wait_for()
                assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, 3)[1])
                page.locator("td a").first.click()
                settled(page)
                assert page.locator(".arm .item").count() > 0
                follow(page, "Progress")
                server.latency = 0
                released.set()
                finished = simulate(file, out=folder)
                page.get_by_role("link", name="Results").wait_for()
                assert "Comments written" in page.inner_text("h1")
                follow(page, "Threads")
                page.get_by_label("Variant and seed").select_option(label="forum.feed=new, seed 2")
                settled(page)
                page.locator("td a").first.click()
                settled(page)
                texts = finished["comments"].filter(
                    variant="forum.feed=new", seed=2, post_id=page.url.rpartition("=")[2]
                )
                assert sorted(page.locator(".item:not(.post) .said").all_inner_texts()) == sorted(texts["text"])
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


def test_a_port_that_is_taken_is_refused_in_words():
    with listening(0) as taken, pytest.raises(InputError, match="Name another with --port"):
        listening(taken.getsockname()[1])
