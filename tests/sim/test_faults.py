"""Servers that fail, limit and stop, and what becomes of the run."""

import itertools
import random
import time
from collections import Counter

import pytest
from aiohttp import web

from sim import InputError, RunStoppedError, load_run, simulate
from tests.support.faults import Dropped, error, failing_after, quick_retries, recorded_calls  # noqa: F401
from tests.support.runs import assert_same_tables, saved, threadsim
from tests.support.server import StandIn, by_chance, dice

FAULTS = (
    lambda: error(429, "Slow down", **{"retry-after-ms": "5"}),
    lambda: error(500, "Oops"),
    Dropped,
    lambda: web.Response(body=random.choice([b"\xff\x00<html>", b'{"choices": [', b"[]", b'{"choices": null}'])),
)


@pytest.fixture
def scenario(scenario):
    return scenario | {"mind": {"voice": "few_shot", "critic": "none"}}


@pytest.fixture
def unbroken(scenario, server, tmp_path):
    run = simulate(scenario, out=tmp_path / "unbroken")
    server.requests.clear()
    return run


def test_a_tenth_of_each_fault_changes_no_result(scenario, server, unbroken, tmp_path):
    draw, met = random.Random(1), Counter()

    def flaky(body):
        met[lot := draw.randrange(10)] += 1
        return FAULTS[lot]() if lot < len(FAULTS) else by_chance(body)

    server.answer = flaky
    assert_same_tables(unbroken, simulate(scenario, out=tmp_path / "run", overrides={"model.retries": 20}))
    assert all(met[lot] for lot in range(len(FAULTS)))


def test_with_few_retries_every_turn_ends_in_a_text_or_a_counted_failure(scenario, server, tmp_path):
    tries = Counter()

    def flaky(body):
        tries[prompt := str(body["messages"])] += 1
        lot = random.Random(f"{prompt} {tries[prompt]}").randrange(10)
        return FAULTS[lot]() if lot < len(FAULTS) else by_chance(body)

    server.answer, scenario["model"]["retries"] = flaky, 1
    scenario["forum"] |= {"activity": 1, "comment_rate": 1}
    for _ in range(50):  # So many faults in a row look like an outage, now and then.
        try:
            run = simulate(scenario, out=tmp_path / "run")
            break
        except RunStoppedError:
            continue
    outcomes = Counter(run["calls"]["outcome"])
    assert outcomes.keys() == {"ok", "error"}
    assert outcomes.total() == 20 * 6
    texts = run["comments"].filter(origin="agent")["text"]
    assert (texts.count(), texts.null_count()) == (outcomes["ok"], outcomes["error"])


@pytest.mark.parametrize("fault", [*FAULTS, lambda: error(400, "No"), lambda: "", lambda: "<think>Hm"])
def test_nothing_but_failures_stops_the_run_and_all_are_made_again(scenario, server, unbroken, tmp_path, fault):
    server.answer = lambda _: fault()
    with pytest.raises(RunStoppedError):
        simulate(scenario, out=tmp_path / "run")
    server.answer = by_chance
    assert_same_tables(unbroken, simulate(scenario, out=tmp_path / "run"))


def test_even_a_run_of_one_failed_call_has_status_3(scenario, server, tmp_path):
    server.answer = lambda _: ""
    scenario |= {"population": {"size": 1}, "forum": {"ticks": 1, "activity": 1, "comment_rate": 1}}
    done = threadsim("run", saved(scenario, tmp_path), cwd=tmp_path)
    assert (done.returncode, len(server.requests)) == (3, 1)
    assert "Every model call failed (1 empty)" in done.stderr


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (Dropped, "does not answer"),
        (lambda: error(503, "Loading model"), "Loading model"),
        (lambda: error(429, "Over", type="insufficient_quota", code="credit_balance_exhausted"), "Add credit"),
        (lambda: error(429, "Daily limit", **{"Retry-After": "7200"}), "Daily limit"),
        (lambda: error(401, "Revoked: sk-secret"), r"Revoked: \[key\]"),
    ],
)
def test_an_outage_stops_the_run_and_costs_no_call(scenario, server, unbroken, tmp_path, monkeypatch, fault, words):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    server.answer = failing_after(20, fault)
    with pytest.raises(RunStoppedError, match=words):
        simulate(scenario, out=tmp_path / "run")
    stopped = load_run(tmp_path / "run")
    assert stopped.info["status"] == "stopped"
    assert set(stopped["calls"]["outcome"]) == {"ok"}
    assert len(stopped["comments"].filter(origin="agent")) == len(stopped["calls"]) > 0

    paid = recorded_calls(stopped.path)
    server.answer, server.requests = by_chance, []
    assert_same_tables(unbroken, simulate(scenario, out=stopped.path))
    assert len(server.requests) == len(unbroken["calls"]) - paid


def test_a_server_that_is_still_away_keeps_the_status_at_3(scenario, tmp_path):
    with StandIn(failing_after(5, Dropped)) as gone, pytest.raises(RunStoppedError):
        simulate(scenario := scenario | {"model": gone.model}, out=tmp_path / "run")
    with pytest.raises(RunStoppedError, match="no model server answers"):
        simulate(scenario, out=tmp_path / "run")


def test_a_prompt_that_always_breaks_the_server_is_one_counted_failure(scenario, server, tmp_path):
    def breaks(body):
        return error(500, "Oops") if len(body["messages"]) > 1 and dice(body).random() < 0.2 else by_chance(body)

    server.answer, scenario["model"]["concurrency"] = breaks, 1
    assert set(simulate(scenario, out=tmp_path / "run")["calls"]["outcome"]) == {"ok", "error"}


def test_a_failure_rate_past_the_limit_stops_the_run_unless_it_is_allowed(scenario, server, tmp_path):
    scenario["forum"] |= {"activity": 1, "comment_rate": 1}
    server.answer = failing_after(20, lambda: "")
    with pytest.raises(RunStoppedError, match=r"(\d+) of the last \d+ model calls failed \(\1 empty\)"):
        simulate(scenario, out=tmp_path / "run", overrides={"budget.failures": 0.2})
    assert recorded_calls(tmp_path / "run") == 20
    run = simulate(scenario, out=tmp_path / "run", overrides={"budget.failures": 1})
    assert Counter(run["calls"]["outcome"]) == {"ok": 20, "empty": 100}


def test_a_server_that_is_too_slow_times_out(scenario, server, tmp_path):
    server.latency = 1e6
    with pytest.raises(RunStoppedError, match=r"no answer within 0\.05 seconds.*model\.timeout"):
        simulate(scenario, out=tmp_path / "run", overrides={"model.timeout": 0.05, "model.retries": 1})


def test_nothing_is_sent_before_retry_after(scenario, server, tmp_path):
    times = []

    def limited(body):
        times.append(time.monotonic())
        return error(429, "Slow down", **{"Retry-After": "1"}) if len(times) == 1 else by_chance(body)

    server.answer = limited
    simulate(scenario, out=tmp_path / "run", overrides={"model.concurrency": 1})
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize("key", ["requests_per_minute", "tokens_per_minute"])
def test_a_rate_limit_is_kept(scenario, server, unbroken, tmp_path, key):
    calls, times = unbroken["calls"], []
    total = len(calls) if key == "requests_per_minute" else (calls["prompt_tokens"] + calls["completion_tokens"]).sum()
    server.answer = lambda body: times.append(time.monotonic()) or by_chance(body)
    assert_same_tables(unbroken, simulate(scenario, out=tmp_path / "run", overrides={f"model.{key}": total * 30}))
    assert times[-1] - times[0] > 1.5  # All of it takes two seconds at this rate.


@pytest.mark.parametrize(("key", "limit"), [("tokens", 4000), ("cost", 0.004)])
def test_the_budget_stops_the_run_and_loses_no_answer(scenario, server, unbroken, tmp_path, key, limit):
    server.latency = 0.02
    scenario["model"] |= {"concurrency": 2, "price": {"prompt": 1, "completion": 1}}
    for _ in range(2):
        with pytest.raises(RunStoppedError, match=f"Raise budget.{key}"):
            simulate(scenario, out=tmp_path / "run", overrides={f"budget.{key}": limit})
        assert recorded_calls(tmp_path / "run") == len(server.requests)
    tokens = unbroken["calls"]["prompt_tokens"] + unbroken["calls"]["completion_tokens"]
    assert 4000 <= load_run(tmp_path / "run").info["cost"] * 1e6 <= 4000 + 2 * tokens.max()

    run = simulate(scenario, out=tmp_path / "run", overrides={f"budget.{key}": limit * 100})
    assert_same_tables(unbroken, run)
    assert len(server.requests) == len(tokens)
    assert run.info["cost"] == pytest.approx(tokens.sum() / 1e6)


def test_a_limit_on_money_needs_a_price(scenario, tmp_path):
    with pytest.raises(InputError, match=r"budget\.cost: needs the price of 'stand-in'"):
        simulate(scenario | {"budget": {"cost": 5}}, out=tmp_path / "run")


def test_servers_share_the_load_and_stand_in_for_each_other(scenario, server, unbroken, tmp_path):
    with StandIn() as second:
        scenario["model"]["base_url"] = [server.url, second.url]
        assert_same_tables(unbroken, simulate(scenario, out=tmp_path / "both"))
        assert min(len(server.requests), len(second.requests)) > len(unbroken["calls"]) / 4
        server.answer = failing_after(3, Dropped)
        assert_same_tables(unbroken, simulate(scenario, out=tmp_path / "one", overrides={"model.retries": 1}))


def test_a_second_run_is_kept_out_of_the_folder(scenario, server, tmp_path):
    others, calls = [], itertools.count()

    def meanwhile(body):
        if next(calls) == 0:
            with StandIn() as second:
                file = saved(scenario | {"model": second.model}, tmp_path)
                others.append(threadsim("run", file, "--out", tmp_path / "run"))
        return by_chance(body)

    server.answer = meanwhile
    assert simulate(scenario, out=tmp_path / "run").finished
    assert others[0].returncode == 2
    assert "Another run is using" in others[0].stderr
