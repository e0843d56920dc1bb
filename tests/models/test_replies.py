"""Answers to questions, from a server that keeps to no schema."""

import pytest

from agents.models.asking import Failure, Question, ask
from sim import simulate
from storage.journal import Outcome
from tests.support.completions import choice
from tests.support.faults import error
from tests.support.runs import assert_same_tables
from tests.support.server import by_chance, prompt_of

SCALE = ("strongly disagree", "disagree", "neither agree nor disagree", "agree", "strongly agree")
TONE = {"tone": Question("Tone?", ("warm", "cold"))}


async def read(server, caller, text, question):
    server.answer = lambda _: text
    found = await ask(caller, "writer", "survey", "A forum.", {"q": question})
    return None if isinstance(found, Failure) else found["q"].text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"q": "5: strongly agree"}', "strongly agree"),
        ('{"q": "Agree."}', "agree"),
        ('{"q": 5}', "strongly agree"),
        ('{"Q": ["2/5"]}', "disagree"),
        ("{'q': 'agree'}", "agree"),
        ("**q**: Disagree, since it costs too much.", "disagree"),
        ("5", "strongly agree"),
        ("Neither agree nor disagree.", "neither agree nor disagree"),
        ('{"q": "I do not agree"}', None),
        ('{"q": "agree, disagree"}', None),
        ('{"q": "4 or 5"}', None),
        ('{"q": "4 (1 = strongly disagree)"}', "agree"),
        ('{"q": "Somewhat (1 = strongly disagree)"}', None),
        ('{"q": "4; 1: strongly disagree"}', None),
        ('{"q": "4/10"}', None),
        ('{"q": 3.5}', None),
        ('{"q": 0}', None),
        ('{"q": -1}', None),
        ('{"q": null}', None),
    ],
)
async def test_a_step_of_a_scale_is_read_where_it_is_unambiguous(server, caller, text, expected):
    assert await read(server, caller, text, Question("Well?", SCALE, ranked=True)) == expected


@pytest.mark.parametrize(
    ("said", "options", "expected"),
    [
        ('"3: neutral"', ("1", "2", "3"), "3"),
        ('"75 (0 = fully disagree)"', ("0", "70", "80"), None),
        ('"about 7.5, 0: never"', ("0", "7", "8"), None),
        ('"70 (0 = fully disagree, 100 = fully agree)"', ("0", "70", "100"), "70"),
        ("2.0", ("0", "1", "2"), "2"),
        ('".5"', ("0", "5"), None),
        ("true", ("yes", "no"), "yes"),
        ("1", ("tea", "coffee"), None),
    ],
)
async def test_a_number_names_no_option_of_a_choice_but_itself(server, caller, said, options, expected):
    assert await read(server, caller, f'{{"q": {said}}}', Question("Well?", options)) == expected


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
@pytest.mark.parametrize(("thought", "expected"), [('{"q": "warm"}', "warm"), ('Maybe {"q": "warm"}, or not.', None)])
async def test_reasoning_that_is_nothing_but_the_answer_is_used(server, caller, field, thought, expected):
    said = choice(content="", **{field: thought})
    assert await read(server, caller, said, TONE["tone"]) == expected


def test_one_bad_field_takes_nothing_from_the_others(scenario, server, tmp_path):
    said = '{"fence": 5, "shed": "2: disagree", "gate": "Who knows"}'
    server.answer = lambda body: said if "response_format" in body else by_chance(body)
    scenario["surveys"] = [
        {"questions": {name: {"likert": f"We need a {name}."} for name in ("fence", "shed", "gate")}}
    ]
    run = simulate(scenario, out=tmp_path / "run")
    answers = set(run["surveys"].select("question", "outcome", "value").rows())
    assert answers == {("fence", "ok", 5), ("shed", "ok", 2), ("gate", "malformed", None)}
    assert any("6 of 6 for 'gate'" in note for note in run.info["notes"])
    tables = {name: run[name] for name in ("surveys", "calls")}
    assert_same_tables(tables, simulate(scenario, out=run.path, replay=True), list(tables))


async def test_a_fault_of_one_prompt_does_not_turn_schemas_off(server, caller):
    server.answer = lambda body: error(400, "Bad input") if "odd" in prompt_of(body) else by_chance(body)
    assert await ask(caller, "writer", "first", "An odd text.", TONE) == Failure(Outcome.ERROR)
    await ask(caller, "writer", "second", "A text.", TONE)
    assert server.requests[-1]["response_format"]["type"] == "json_schema"


async def test_a_server_that_refuses_schemas_without_saying_why_is_asked_without(server, caller):
    server.answer = lambda body: error(400, "Bad input") if "response_format" in body else "Warm."
    assert (await ask(caller, "writer", "first", "A text.", TONE))["tone"].text == "warm"
