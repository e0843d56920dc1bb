"""The stand-in reads sides by known rules, so what each check must find is built in."""

import re

import polars as pl
import pytest
from typer.testing import CliRunner

from agents.prompts import OTHER_WORDS, REWORDED, Prompts
from sim import InputError, load_run, simulate
from sim.cli import application
from sim.report.prose import holds
from tests.support.runs import ROOT
from tests.support.server import prompt_of, stance_of

RUMOUR = ROOT / "scenarios" / "misinformation.yaml"
SMALL = {"population.size": 60, "forum.ticks": 8, "forum.activity": 0.5, "seeds": 1}


def stress(run, *flags):
    return CliRunner().invoke(application(), ["stress", str(run.path), *flags], catch_exceptions=False).output


def test_an_argument_survives_other_words_and_goes_with_nonsense(server, tmp_path):
    scenario = {
        "population": {"source": "big_five", "size": 10},
        "claims": {"cars": "The centre should be closed to cars."},
        "model": server.model,
        "mind": {"voice": "persona", "critic": "none"},
        "forum": {"ticks": 2, "activity": 0.9, "topics": [{"title": "Close the centre to cars?", "claim": "cars"}]},
        "arms": {"control": None, "pro": {"sticky": {"text": "We should, for the air.", "side": "for"}}},
        "engine": {"shards": 0},
    }
    server.answer = lambda body, usual=server.answer: usual(body) if stance_of(body) else "The table stands."
    run = simulate(scenario, out=tmp_path / "run")
    server.requests.clear()
    flags = ["--check=nonsense", "--check=wording", "--writer={name: stand-in, temperature: 0.1}"]
    assert re.search(r"wording +[1-9]", stress(run, *flags, "--dry-run"))
    assert not server.requests

    printed = stress(run, *flags)
    assert printed.index("tokens read") < printed.index("Check 1 of 4")
    assert printed.endswith("The effect kept its sign in 3 of 3 checks, and vanished with nonsense.\n")
    assert load_run(run.path)["stress"].filter(check="nonsense")["value"].item() == 0
    prompts = " ".join(map(prompt_of, server.requests))
    assert all(words in prompts for words in OTHER_WORDS["Write your reply to"])
    assert "vanished with nonsense" in (run.path / "report.html").read_text()

    server.requests.clear()
    assert stress(run, *flags).splitlines()[-1] == printed.splitlines()[-1]
    assert not server.requests
    assert "stress" in simulate(run.path, replay=True).tables


def test_the_assumed_key_that_decides_is_named(tmp_path, monkeypatch):
    from sim.forum.assumptions import assumed_keys

    def two(reader):
        return [one for one in assumed_keys(reader) if one.key.endswith(("label_effect", "prebunk_effect"))]

    monkeypatch.setattr("sim.cli.stress.assumed_keys", two)
    run = simulate(RUMOUR, out=tmp_path / "run", overrides=SMALL | {"analysis.primary": "belief_library"})
    printed = stress(run, "--check=assumed", "--check=nonsense")
    assert re.findall(r"persuasion\.(\w+)` moves it most", printed) == ["label_effect", "prebunk_effect"]
    assert "`nonsense` does not apply: nothing that leads to this result reads words" in printed
    labels = load_run(run.path)["stress"].filter(pl.col("setting").str.contains("label_effect|as run"), arm="label")
    own, weak, strong = labels["value"]
    assert strong < own < weak
    with pytest.raises(InputError, match="other inputs"):
        stress(run, "--set=forum.ticks=3")


def test_every_reworded_sentence_is_in_a_shipped_template():
    shipped = "".join(map(Prompts.load({}).sources.get, REWORDED))
    assert [words for words in OTHER_WORDS if words not in shipped] == []


@pytest.mark.parametrize(("high", "expected"), [(-0.1, False), (0.6, None)])
def test_only_a_clear_effect_can_fail_to_vanish_with_nonsense(high, expected):
    own, found = {"value": -0.5, "low": -1.6, "high": high}, {"value": -0.4, "low": -1.3, "high": 0.4}
    assert holds("nonsense", found, own) is expected
