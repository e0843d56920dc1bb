import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents.casting.cards import write_cards
from agents.persona import Passage
from agents.retrieval.library import TextSearch
from agents.voices.ttm import Script
from sim import simulate
from storage.errors import InputError
from tests.character.conftest import DRAFT, UTTERANCES, obedient, profile, stage_of
from tests.support.faults import error
from tests.support.runs import assert_same_tables
from tests.support.server import prompt_of

MODES = ("simple", "parallel", "dynamic")


def step(run, stage, agent="a0"):
    return run["stages"].filter(stage=stage, agent_id=agent).row(0, named=True)


def prompts(server, stage):
    return [prompt_of(body) for body in server.requests if stage_of(body) == stage]


@pytest.mark.parametrize(("mode", "rewrites"), [("simple", 1), ("parallel", 3), ("dynamic", 3)])
def test_each_mode_makes_its_stated_calls(answer, server, mode, rewrites):
    run = answer(mode=mode)
    assert [stage_of(body) for body in server.requests] == ["draft", "keywords", "memory", *["style"] * rewrites]
    assert run["replies"]["text"].item() == DRAFT.upper()
    assert run["stages"]["text"].to_list() == [DRAFT, DRAFT, DRAFT, DRAFT.upper()]
    assert run["metrics"].filter(metric="calls_per_reply")["value"].item() == 3 + rewrites
    assert any("THE BOAT IS LATE. THE TIDE" in prompt for prompt in prompts(server, "style")) == (mode == "dynamic")


def test_only_restyling_sees_the_style_and_only_the_check_the_memory(answer, server):
    answer(mode="simple")
    for stage in ("draft", "memory", "style"):
        (prompt,) = prompts(server, stage)
        assert ("Maren-wise" in prompt) == ("Aye, the boat" in prompt) == (stage == "style")
        assert ("Cormorant" in prompt) == (stage == "memory")


@pytest.mark.parametrize(
    ("stages", "calls"),
    [
        (["draft"], ["draft"]),
        (["draft", "style", "memory"], ["draft", "style", "keywords", "memory"]),
        (["draft", "memory", "shorten", "plain"], ["draft", "keywords", "memory", "shorten", "plain"]),
        (["memory", "style"], ["memory", "style"]),
        (["style"], ["style"]),
    ],
)
def test_stages_can_be_dropped_and_swapped(answer, stages, calls, server):
    run = answer(stages=stages, mode="simple")
    assert run["stages"]["stage"].to_list() == calls
    assert len(server.requests) == len(calls)
    assert all(source in prompt_of(server.requests[0]) for source in step(run, stages[0])["sources"])


@pytest.mark.parametrize("mode", MODES)
def test_bracketed_actions_survive_unchanged(answer, server, mode):
    server.answer = obedient("(She spits. Twice.) The boat is late. [shrugs] The tide is low. *sighs*")
    run = answer(mode=mode, stages=["draft", "memory", "shorten", "plain", "style"])
    assert run["replies"]["text"].item() == "(She spits. Twice.) THE BOAT IS LATE. [shrugs] THE TIDE IS LOW. *sighs*"
    assert not any("spits" in prompt_of(body) for body in server.requests)


@given(
    st.lists(st.sampled_from(["(Sighs. Nods.)", "[END]", "【笑】", "Yes.", "It is (I think) so!", "好。", "No"])),
    st.sampled_from(["One.", "One. Two. Three.", "（好）"]),
)
def test_no_rewrite_loses_an_action(pieces, new):
    script = Script.of(text := " ".join(pieces))
    assert script.with_sentences(script.spoken) == text
    for rewritten in (script.with_speech(new), script.with_sentences([new] * len(script.spoken))):
        assert all(
            action in rewritten for action in ("(Sighs. Nods.)", "[END]", "【笑】", "(I think)") if action in text
        )


def test_nothing_past_the_cut_off_is_retrieved(answer, server):
    late = {"text": "The boat is late, the tide is low, and the SECRET is out.", "at": 0.51}
    card = profile(
        utterances=[*UTTERANCES, late], memory={"passages": [{"text": "A boat.", "at": 0.5}, late], "relations": [late]}
    )
    assert step(answer(card, until=0.5, facts=50, utterances=50), "memory")["sources"] == ["A boat."]
    assert not any("SECRET" in prompt_of(body) for body in server.requests)
    run = answer(card)
    assert late["text"] in step(run, "memory")["sources"]
    assert late["text"] in step(run, "style")["sources"]


def test_a_fact_two_hops_away_is_found_through_the_graph(answer, server):
    server.answer = obedient("I forget.", keywords="Maren, brother, work")
    far = "Tobin tends a lamp on Skerry."
    facts = ["The brother of Maren is Tobin.", far, *(f"Some brother does work on quay {n}." for n in range(9))]
    keys = {"line": "Where does your brother work?", "facts": 2}
    assert step(answer(profile(passages=facts, entities=["Maren", "Tobin"]), **keys), "memory")["sources"] == facts[:2]
    assert far not in step(answer(profile(passages=facts), **keys), "memory")["sources"]


def test_one_agents_utterances_do_not_change_anothers_ranking(answer):
    rival = profile("Rival", utterances=[f"The boat boat is late, number {n}." for n in range(60)])
    alone = step(answer(profile(), utterances=10, mode="simple"), "style")["sources"]
    assert step(answer(rival, profile(), utterances=10, mode="simple"), "style", "a1")["sources"] == alone
    assert sorted(alone) == sorted(UTTERANCES)
    assert set(alone[:2]) == set(UTTERANCES[:2])


def test_bm25_follows_its_formula():
    search = TextSearch([Passage(text=text) for text in ("tide tide rope", "rope", "gull fog")], 0.5)
    assert search.bm25("the tide").tolist() == pytest.approx([math.log(1 + 2.5 / 1.5) * 2 / (2 + 1.5 * 1.375), 0, 0])


def test_too_few_utterances_skip_restyling_and_say_so(answer, server):
    run = answer(profile(utterances=UTTERANCES[:9]))
    assert not prompts(server, "style")
    assert run["replies"]["text"].item() == DRAFT
    assert "9 of the 10 utterances" in step(run, "style")["note"]
    assert any("9 of the 10 utterances" in note for note in run.info["notes"])


@pytest.mark.parametrize(
    ("rewrite", "note"),
    [
        ("Quarterly figures exceeded forecasts.", "discarded, at a similarity"),
        ("I hate the boat and the tide.", "reverses the tone"),
        ("(Nods.)", "discarded"),
        (error(400, "This model's maximum context length is 8 tokens"), "failed: overflow"),
    ],
)
def test_a_rewrite_that_loses_the_meaning_is_discarded(answer, server, rewrite, note):
    server.answer = obedient("I love the boat and the tide.", style=rewrite)
    run = answer()
    assert run["replies"]["text"].item() == "I love the boat and the tide."
    assert note in step(run, "style")["note"]


def test_the_check_may_correct_a_fact(answer, server):
    server.answer = obedient("My boat is called Gull.", memory="The boat is the Cormorant.")
    assert answer(stages=["draft", "memory"])["replies"]["text"].item() == "The boat is the Cormorant."


def test_personality_memory_and_style_can_come_from_three_profiles(answer, server, tmp_path):
    lenders = {
        "personality": profile("Quill"),
        "memory": profile(passages=["The boat is the Heron."]),
        "style": profile("Tobin", utterances=[f"Hark, boat {n}." for n in range(10)]),
    }
    for part, card in lenders.items():
        write_cards(tmp_path / f"{part}.yaml", [card])
    answer(mode="simple", **{part: str(tmp_path / f"{part}.yaml") for part in lenders})
    for stage, sign in (("draft", "Quill-like"), ("memory", "Heron"), ("style", "Hark"), ("style", "Tobin-wise")):
        assert sign in prompts(server, stage)[0]
    assert not any(own in prompt_of(body) for body in server.requests for own in ("Maren", "Cormorant", "Aye"))
    write_cards(tmp_path / "style.yaml", [profile(style=None)])
    with pytest.raises(InputError, match=r"mind.ttm.style: .* has no `style`"):
        answer(style=str(tmp_path / "style.yaml"))


def test_in_a_forum_it_draws_on_the_agents_own_past_and_replays(scenario, server, tmp_path):
    scenario |= {"mind": {"voice": "ttm", "ttm": {"min_utterances": 3}}, "population": {"size": 6, "min_comments": 3}}
    run = simulate(scenario, out=tmp_path / "run")
    styled = run["stages"].filter(stage="style")
    assert styled["text"].sort().to_list() == run["comments"].filter(origin="agent")["text"].sort().to_list() != []
    for _, own in styled.group_by("agent_id"):
        sources = own["sources"].explode()
        assert sources.str.extract(r"w(\d+)[a-f]").n_unique() == 1
        assert sources.str.extract(r"kc(\d+)x").cast(int).max() < 20  # The forum starts at the 20th post.
    before = {table: run[table] for table in ("stages", "comments")}
    assert_same_tables(before, simulate(scenario, out=tmp_path / "run", replay=True), list(before))


def test_a_pause_does_not_end_a_sentence():
    assert Script.of("It is so... quaint. Well... No.").spoken == ("It is so... quaint. ", "Well... ", "No.")


def test_a_refusal_is_not_taken_for_keywords(answer, server):
    server.answer = obedient(keywords="I cannot help with that.")
    keywords = step(answer(), "keywords")
    assert keywords["text"] == DRAFT
    assert keywords["note"].startswith("failed: refused")


def test_a_reasoning_model_has_room_to_name_keywords(answer, server):
    plain = obedient(keywords="boat, tide")
    server.answer = lambda body: plain(body) if body["max_tokens"] > 100 else "<think>The line is about"
    assert step(answer(), "keywords")["text"] == "boat, tide"
