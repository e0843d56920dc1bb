import re

import polars as pl
import pytest

from sim import simulate
from sim.cli.profile import command
from storage.errors import InputError
from tests.support.runs import saved
from tests.support.server import prompt_of


def biographer(body):
    first = re.search(r"\[1\] (.*)", prompt_of(body))[1]
    return (
        f'- Opinion | [1] | "{first}" | You think that {first.split()[1]} matter.\n'
        "expertise | 1 | words that nobody wrote | You are a surgeon.\n"
        f"interest | 1 | {first} | You are a devout Catholic.\n"
        f"interest | 99 | {first} | You like numbers."
    )


def test_a_profile_holds_what_was_said_and_nothing_of_the_future(scenario, server, tmp_path, caplog):
    server.answer, out = biographer, tmp_path / "profiles.csv"
    command(saved(scenario, tmp_path), out)
    written = pl.read_csv(out)
    assert len(written) == len(server.requests) > 0
    assert written["statement"].str.starts_with("You think that").all()

    server.answer, server.requests = lambda _: "Fine by me.", []
    scenario["population"]["profiles"] = str(out)
    simulate(scenario, out=tmp_path / "run", overrides={"forum.ticks": 1})
    assert all("You think that" in body["messages"][0]["content"] for body in server.requests)

    server.requests = []
    written.with_columns(read_until=pl.lit("later")).write_csv(out)
    simulate(scenario, out=tmp_path / "blind", overrides={"forum.ticks": 1})
    assert server.requests
    assert not any("You think that" in prompt_of(body) for body in server.requests)
    assert "statements are left out" in caplog.text


def test_a_model_that_quotes_nothing_writes_no_file(scenario, tmp_path):
    with pytest.raises(InputError, match="Try a larger model"):
        command(saved(scenario, tmp_path), tmp_path / "profiles.csv")
    assert not (tmp_path / "profiles.csv").exists()
