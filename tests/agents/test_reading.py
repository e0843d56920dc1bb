import logging
import re

import orjson
import polars as pl
import pytest

from agents.mind.memory import Episode, unforgotten
from agents.models.tokens import Tokenizer
from agents.persona import Example, Persona
from agents.prompts import Prompts
from agents.prompts.builder import PromptBuilder
from agents.settings.mind import ReadingSettings
from agents.view import Line, View, WholeText, joined_uncut
from sim import simulate
from sim.cli.chat import from_run
from tests.support.server import prompt_of

CLAIM = "The council will close the library in March."
BODY = (
    "I went along on Tuesday with my sister, who had been asking me for weeks. The hall was cold, the tea was weak, "
    "and the first hour went on bins and parking. Most people had left by the time that the last item came up, "
    f"and I nearly had too. I wrote down what the chair said, so nobody can tell me that I made it up. {CLAIM}"
)
RUMOUR = [{"at": 0, "plant_post": {"title": "Notes from last night", "text": BODY}}]
QUESTION = {"likert": "Our town is about to lose its library."}


def believer(body):
    """Agrees if its prompt holds the claim, and else writes about gardens."""
    if "researcher" in prompt_of(body):
        return orjson.dumps({"library": "agree" if CLAIM in prompt_of(body) else "disagree"}).decode()
    return f"My beans did well in bed {body['seed']}, though the slugs took the lettuce."


def test_a_claim_in_a_posts_body_is_in_the_survey_thirty_ticks_later(scenario, server, tmp_path):
    server.answer = believer
    del scenario["embeddings"]
    scenario["forum"] |= {"ticks": 34, "activity": 0.8, "comment_rate": 0.1, "live_hours": 2, "feed": "new"}
    scenario |= {"arms": {"control": None, "rumour": RUMOUR}, "surveys": [{"questions": {"library": QUESTION}}]}
    scenario["forum"]["topics"] = ["What do you grow?", "Is the town better than it was?"]
    run = simulate(scenario, out=tmp_path / "run")
    read = run["exposures"].filter(post_id="planted1", via="opened")
    assert read["tick"].max() <= 4
    believers = run["surveys"].filter(answer="agree")
    assert len(set(read["agent_id"])) >= 10
    assert set(believers["arm", "agent_id"].rows()) == set(read["arm", "agent_id"].rows())
    for arm in ("control", "rumour"):
        partner = from_run(tmp_path / "run", read["agent_id"][0], arm=arm)
        assert any(episode.body == BODY for episode in partner.talk.read) == (arm == "rumour")


def test_prompts_show_only_what_was_exposed(scenario, server, tmp_path):
    server.answer = lambda body: f"Frost and compost again in bed{body['seed']}."
    scenario["forum"] |= {"ticks": 40, "activity": 1, "rules": "Be kind.", "feed_size": 1}
    scenario["population"]["size"] = 5
    run = simulate(scenario, out=tmp_path / "run", overrides={"mind.voice": "persona", "mind.reading.visits": 5})
    own = run["comments"].filter(origin="agent")
    exposed = run["exposures"].join(run["comments"].select("comment_id", "text"), on="comment_id")
    prompts = {server.answer(body): body["messages"][-1]["content"] for body in server.requests}
    for agent, tick, text in own["author_id", "tick", "text"].rows():
        before, _, thread = prompts[text].partition("Post by ")
        seen = exposed.filter(agent_id=agent)
        assert set(re.findall(r'wrote: "(Frost.*)"', thread)) <= set(seen.filter(tick=tick)["text"])
        recent = seen.filter(pl.col("tick").is_between(tick - 5, tick - 1))
        assert set(re.findall(r'- Someone .*: "(Frost.*)"', before)) <= set(recent["text"])
        assert before.count("\n- ") <= 4
        assert "Be kind." in before
    assert "ancestor" in exposed["via"]
    assert any("- Someone wrote" in prompt for prompt in prompts.values())


def test_life_events_reach_decisions_and_a_survey_finds_the_mood_relaxed(scenario, server, tmp_path):
    answers = {"action": "pass", "item": "post", "library": "agree"}
    server.answer = lambda _: orjson.dumps(answers).decode()
    blow = [{"at": 0, "life_event": {"text": "You are fired. It is a horrible, awful, tragic disaster."}}]
    scenario |= {"arms": {"blow": blow}, "surveys": [{"at": [0, "end"], "questions": {"library": QUESTION}}]}
    scenario["forum"] |= {"activity": 0.2, "ticks": 3}
    simulate(scenario, out=tmp_path / "run", overrides={"mind.policy": "model", "mind.affect_half_life": 2})
    prompts = [prompt_of(body) for body in server.requests]
    assert all("You are fired" in prompt for prompt in prompts)
    assert any("You may do one thing" in prompt for prompt in prompts)
    unhappy = ["unhappy" in prompt for prompt in prompts if "researcher" in prompt]
    assert sum(unhappy[:20]) >= 10 > 4 > sum(unhappy[20:])


@pytest.mark.parametrize("budget", [360, 1500])
def test_a_treatment_is_the_last_text_to_be_cut(budget):
    long = "Somebody goes on and on. " * 200
    note = joined_uncut(WholeText("[Moderator's note: none of this has been confirmed by anyone at all.]"), long, " ")
    view = View("Notes", WholeText(BODY), (Line("A", note), *(Line(name, long) for name in "BCDEFG")))
    builder = PromptBuilder(Prompts.load({}), Tokenizer(), budget)
    messages = builder.build(Persona("a0", "corpus"), [Example("e", long, long, long)], view, "calm")
    assert BODY in messages[-1]["content"]
    assert "anyone at all.]" in messages[-1]["content"]
    assert builder.size(messages) <= budget


def test_a_treatment_that_cannot_fit_is_named_before_the_run(scenario, tmp_path, caplog):
    scenario["arms"] = {"control": None, "rumour": RUMOUR}
    with caplog.at_level(logging.WARNING, "threadsim"):
        simulate(scenario, out=tmp_path / "run", overrides={"model.prompt_tokens": 200, "forum.ticks": 2})
    assert "arms.rumour: prompts may cut" in caplog.text
    assert "model.prompt_tokens to 400" in caplog.text


def test_old_visits_are_forgotten():
    episodes = [Episode(day * 1440, f"day {day}", "", ()) for day in range(10)]
    for settings, kept in [({"visits": 3}, 3), ({"days": 4.5}, 5), ({"visits": 0}, 0)]:
        assert list(unforgotten(episodes, 9 * 1440, ReadingSettings(**settings))) == episodes[10 - kept :]
