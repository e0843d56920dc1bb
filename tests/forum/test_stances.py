"""Words count: the stand-in reads by known rules, so each text's true side is built in."""

import json
import re

import polars as pl
import pytest

from agents.instruments.stance import CHECKS
from sim import InputError, simulate
from sim.simulation.dry_run import estimate
from tests.support.runs import assert_same_tables
from tests.support.server import TONES, by_chance, prompt_of, stance_of

CARS = "The centre should be closed to cars."
TEXTS = {
    "pro": "We should, since the air would be cleaner.",
    "con": "It will not work, and shops would shut.",
    "nonsense": "Wibble frob nartle.",
}


def says_nothing(body):
    return by_chance(body) if "response_format" in body else TONES["neutral"] + "."


@pytest.fixture
def debate(server):
    server.answer = says_nothing
    return {
        "population": {"source": "big_five", "size": 20},
        "claims": {"cars": CARS},
        "model": server.model,
        "mind": {"voice": "persona", "critic": "none"},
        "forum": {"ticks": 3, "activity": 0.8, "topics": [{"title": "Close the centre to cars?", "claim": "cars"}]},
        "engine": {"shards": 0},
    }


def campaigns(**more):
    return {"control": None} | {arm: {"sticky": {"text": text, **more}} for arm, text in TEXTS.items()}


def value(run, metric, arm):
    return run["metrics"].filter(pl.col("group_by").is_null(), metric=metric, arm=arm)["value"][0]


def test_the_default_classifier_lets_arguments_count_and_nonsense_not(debate, play):
    texts = {
        "pro": "Without cars the centre would have clean air, and children could play there.",
        "con": "Shops would go under if their customers could no longer drive into the centre.",
        "nonsense": "Wibble frob nartle.",
        "jabber": "Snorfing the glarp will only blit all of the quibs past the snood. The same wozzles will gleep over "
        "a nartle, the zorks will be mibbler, and nobody in the fleeps will have plonked a quax.",
        "elsewhere": "Schools give far too much homework.",
    }
    forum = debate["forum"] | {"stance": "classifier", "comment_rate": 0}
    run = play(debate, forum=forum, arms={"control": None} | {arm: {"sticky": {"text": texts[arm]}} for arm in texts})
    pro, con, *idle = (value(run, "diff_belief_cars", arm) for arm in texts)
    assert con < -0.5 < 0.5 < pro
    assert idle == [0, 0, 0]


def test_arguments_move_a_forum_their_own_ways_and_nonsense_does_not(debate, play):
    run = play(debate, arms=campaigns())
    pro, con, nonsense = (value(run, "diff_belief_cars", arm) for arm in TEXTS)
    assert pro > 0.5
    assert con < -0.5
    assert nonsense == 0
    planted = run["comments"].filter(origin="planted")
    assert planted.select("arm", "claim", "side").sort("arm").rows() == [
        ("con", "cars", 0),
        ("nonsense", None, None),
        ("pro", "cars", 100),
    ]
    assert run["comments"].filter(origin="agent")["claim"].is_null().all()  # They have left the subject.


def test_a_distinct_text_is_read_once_in_a_run_and_a_dry_run_counts_it(debate, server, tmp_path):
    scenario = debate | {"seeds": [1, 2], "arms": campaigns()}
    run = simulate(scenario, out=tmp_path / "run")
    readings = [prompt_of(body) for body in server.requests if stance_of(body)]
    assert len(readings) == len(set(readings)) < len(run["stances"])
    assert not any(name in prompt for prompt in readings for name in ("Moderator", "nonsense"))
    assert estimate(scenario, None, 20).usage.filter(purpose="stance")["calls"][0] >= len(readings)
    server.requests.clear()
    assert_same_tables(run, simulate(scenario, out=run.path, replay=True))
    assert not server.requests


def test_an_instrument_that_misreads_is_refused_before_any_comment_and_the_folder_can_be_used_again(
    debate, server, tmp_path
):
    server.answer = lambda _: json.dumps({"label": "for"})
    with pytest.raises(InputError, match=r"misread 11 of 18 test texts.*roles\.stance"):
        simulate(debate, out=tmp_path / "run")
    assert len(server.requests) == len(CHECKS)
    server.answer = says_nothing
    assert simulate(debate, out=tmp_path / "run", overrides={"forum.stance": "declared"}).finished


def test_an_instrument_that_reads_lone_texts_well_but_gives_a_reply_its_parents_side_is_refused(debate, server, play):
    server.answer = lambda body: '{"label": "against"}' if "comment answers" in prompt_of(body) else by_chance(body)
    with pytest.raises(InputError, match=r"misread 5 of 18 test texts.*`classifier`"):
        play(debate)


def test_a_declared_side_is_checked_unless_the_user_keeps_her_word(debate, play, server):
    with pytest.raises(InputError, match=r"arms\.con\.0\.sticky: its `side` is for, but \"It will not.*as against"):
        play(debate, arms=campaigns(side="for"))
    assert all(map(stance_of, server.requests))
    run = play(debate, arms=campaigns(side="for", read=False))
    assert value(run, "diff_belief_cars", "con") == value(run, "diff_belief_cars", "pro") > 0


@pytest.mark.parametrize("overrides", [{"forum.text": False}, {"forum.stance": "declared"}])
def test_arms_that_differ_only_in_words_that_nothing_reads_are_refused(debate, play, overrides):
    with pytest.raises(InputError, match=r"arms\.con: differs from 'pro' only in its words"):
        play(debate, overrides, arms=campaigns(side="for"))


def test_a_draft_against_its_authors_position_is_written_again(debate, play, server):
    def contrary(body):
        if stance_of(body):
            return by_chance(body)
        return TONES["positive" if "argued the opposite" in prompt_of(body) else "negative"] + "."

    server.answer = contrary
    run = play(debate, {"claims.cars": {"statement": CARS, "start": 90}, "mind.voice": "zero_shot"})
    written = run["comments"].filter(origin="agent")
    assert set(written["side"]) == {100}
    assert len(run["critiques"].filter(stage="restated", kept=True)) == len(written)
    assert value(run, "stance_fidelity", "clean") == 1
    drafts = [body["messages"] for body in server.requests if "Write your reply" in prompt_of(body)]
    again = {str(draft[0]) for draft in drafts if "argued the opposite" in str(draft)}
    assert again == {str(draft[0]) for draft in drafts if "argued the opposite" not in str(draft)}


@pytest.mark.parametrize("text", [True, False])
def test_a_note_slows_a_rumour_only_if_it_disputes_it(debate, play, server, text):
    post = {"plant_post": {"title": "It is true that the bridge will fall", "claim": "bridge", "side": "for"}}
    notes = {
        "disputed": ("This is false.", "against"),
        "confirmed": ("It is true.", "for"),
        "civil": ("Be kind.", "neutral"),
    }
    arms = {"none": post} | {
        arm: [post, {"note": {"text": words, "by": "Engineer", **({} if text else {"side": side})}}]
        for arm, (words, side) in notes.items()
    }
    claims = {"bridge": {"statement": "The bridge will fall.", "start": {"aware": 0, "mean": 40, "sd": 0}}}
    forum = {"ticks": 1, "activity": 1, "comment_rate": 0.5, "text": text, "feed": "new", "feed_size": 1}
    run = play(debate, claims=claims, arms=arms, forum=forum)
    none, disputed, confirmed, civil = (value(run, "belief_bridge", arm) for arm in arms)
    assert 40 < disputed < none == civil < confirmed < 55
    assert none > 42
    assert not text or any("[Engineer's note: This is false.]" in prompt_of(body) for body in server.requests)


def test_a_prebunk_wears_off(debate, play):
    def first_impression(day):
        post = {"at": day, "plant_post": {"title": "It falls", "claim": "bridge", "side": "for"}}
        arms = {"warned": [{"prebunk": {"claim": "bridge", "text": "Beware."}}, post]}
        claims = {"bridge": {"statement": "The bridge will fall.", "start": {"aware": 0, "mean": 40, "sd": 0}}}
        forum = {"ticks": day + 1, "tick_minutes": 1440, "activity": 1, "text": False, "feed": "new", "feed_size": 1}
        return value(play(debate, claims=claims, arms=arms, forum=forum), "belief_bridge", "warned")

    assert [first_impression(0), first_impression(14)] == pytest.approx([40 + 9 * 0.72, 40 + 9 * 0.86])


def test_under_the_model_messages_of_equal_effect_measure_equal_in_a_busy_forum(debate, play, server):
    messages = {
        "restates": f"{CARS} Zebra.",
        "implies": "Children could play. Zebra.",
        "obscure": "Think of Oslo. Zebra.",
    }

    def reader(body):
        """Moves to 80 on any new text with the word Zebra, and fills the forum with talk that is near the claim."""
        prompt = prompt_of(body)
        if "Where do you stand" not in prompt:
            return by_chance(body) if stance_of(body) else f"The centre and its cars, closed, number {body['seed']}."
        moved = re.search(r"New, just now, from Moderator: .*Zebra|stood at 80", prompt)
        return json.dumps({"position": "80" if moved else "50"})

    server.answer = reader
    arms = {"control": None} | {arm: {"at": 3, "sticky": {"text": text}} for arm, text in messages.items()}
    busy = {"forum.ticks": 4, "forum.comment_rate": 0.8, "forum.activity": 1, "mind.beliefs": "model"}
    run = play(debate, busy | {"claims.cars": {"statement": CARS, "start": 50}, "population.size": 10}, arms=arms)
    effects = {value(run, "diff_belief_cars", arm) for arm in messages}
    assert len(effects) == 1
    assert effects.pop() > 15
    assert {value(run, "treatment_shown", arm) for arm in messages} == {1}
    last = [prompt_of(body) for body in server.requests if "response_format" not in body][-5:]
    assert any("You agree with this idea" in prompt for prompt in last)  # They write from where they now stand.
