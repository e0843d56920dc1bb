"""Every number, product of counts and file has a limit."""

import json
from typing import Annotated, get_args, get_origin

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from agents.casting.book.text import read_paragraphs
from agents.casting.cards import CardFile, read_cards
from sim import InputError, load_run
from sim.scenario.loading import load_scenario
from sim.scenario.schema import Scenario
from storage.config.base import Settings
from storage.config.files import parse_yaml
from storage.inputs.encodings import read_text
from storage.inputs.user_tables import read_table


def sections(base=Settings):
    for section in base.__subclasses__():
        yield from (section, *sections(section))


def holding(number, annotation):
    """Yield a value for each place of a type at which a number can stand."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if annotation in (int, float):
        yield number
    elif origin is dict:
        yield from ({"a": value} for value in holding(number, parts[1]))
    elif origin in (tuple, list):
        yield from ([value] * (1 if ... in parts else len(parts)) for value in holding(number, parts[0]))
    else:
        for part in parts[:1] if origin is Annotated else parts:
            yield from holding(number, part)


def refused(section, key, value):
    try:
        section.model_validate({key: value})
    except ValidationError as error:
        return any(problem["loc"][:1] == (key,) for problem in error.errors())
    return False


@given(st.integers(2**63, 10**30), st.sampled_from([1, -1]))
def test_no_number_in_any_section_is_unbounded(size, sign):
    places = [
        (section, field.alias or name, value)
        for section in sections()
        for name, field in section.model_fields.items()
        for value in holding(sign * size, field.annotation)
    ]
    assert {Scenario, CardFile} < {section for section, _, _ in places} and len(places) > 150
    assert [place for place in places if not refused(*place)] == []


def test_seeds_budgets_and_rates_may_be_large():
    large = {"seeds": [20240314, 2**63 - 1], "budget.tokens": 10**11, "model.tokens_per_minute": 150_000_000}
    assert load_scenario({"population": {"size": 10**7, "seed": 20240314}}, large).budget.tokens == 10**11


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"forum.feed_size": 10**20}, "forum.feed_size: is past the limit of 1,000,000"),
        ({"model.max_tokens": 10**6 + 1}, "model.max_tokens: is past the limit of 1,000,000"),
        ({"seeds": [*range(100_000)]}, "seeds times arms times variants are more than 20,000"),
        ({"sweep": {"seeds": [*range(20_001)]}}, "more than 20,000"),
        (
            {"seeds": [*range(100)], "arms": dict.fromkeys("abc"), "sweep": {"forum.ticks": [*range(1, 71)]}},
            "more than 20,000",
        ),
        ({"a." * 3000 + "a": 1}, "nested more than 50 levels"),
    ],
    ids=range(6),
)
def test_a_count_past_its_limit_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        load_scenario({}, keys)


@pytest.fixture
def vast(tmp_path):
    with (tmp_path / "vast").open("wb") as file:
        file.truncate(2**28 + 1)
    return tmp_path / "vast"


@pytest.mark.parametrize("read", [load_scenario, read_cards, read_table, read_text, read_paragraphs])
def test_a_file_past_its_limit_is_refused(vast, read):
    with pytest.raises(InputError, match=r"vast is larger than the limit of \d+ MiB"):
        read(vast)


def test_a_vast_file_is_refused_with_the_scenario_unless_it_is_a_corpus(vast):
    assert load_scenario({"corpus": vast}).corpus == (vast,)
    with pytest.raises(InputError, match="larger than the limit of 256 MiB"):
        load_scenario({"population": {"source": "cards", "cards": vast}})


def test_a_vast_list_is_refused_as_it_is_read():
    with pytest.raises(InputError, match="a list has more than 20,000"):
        parse_yaml("- 1\n" * 100_000, "seeds")


def test_a_run_json_without_a_key_is_named_as_damaged(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format_version": 1, "tables": ["comments"]}))
    with pytest.raises(InputError, match=r"run\.json is damaged.*no `status`"):
        load_run(tmp_path)["comments"]
