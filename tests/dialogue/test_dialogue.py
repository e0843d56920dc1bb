import json
import re

import polars as pl
import pytest

from sim import simulate
from sim.cli.export import write_spreadsheet
from sim.report.prose import finding
from sim.report.reader import PageReader
from storage.errors import InputError
from tests.support.runs import assert_same_tables
from tests.support.server import StandIn, by_chance, prompt_of

TABLES = ["dialogues", "utterances", "portrayals", "drifts", "states", "metrics"]


def judging(body):
    return "response_format" in body


def faithful(body):
    """Speakers say a code for each trait on their card, and the judge reads the codes of the one it is asked about."""
    prompt = prompt_of(body)
    if not judging(body):
        return " ".join(f"{trait[0]}{pole}" for pole, trait in re.findall(r"(high|low) in (\w+)", prompt)) + " there."
    speaker = re.search(r"personality of (\w)", prompt)[1]
    said = " ".join(re.findall(rf'^{speaker}: "(.*)"', prompt, re.MULTILINE))
    asked = body["response_format"]["json_schema"]["schema"]["properties"]
    return json.dumps({t: found[1] if (found := re.search(rf"{t[0]}(high|low)", said)) else "not sure" for t in asked})


def dialogues(server, **more):
    return {
        "study": "dialogue",
        "population": {"source": "big_five", "size": 20},
        "mind": {"voice": "persona", "appraiser": "none", "critic": "none"},
        "model": server.model,
        "embeddings": server.embeddings,
        "dialogue": {"pairs": 24, "turns": 2},
        "engine": {"shards": 0},
        **more,
    }


def pooled(run, metric, arm="full", **more):
    return (
        run["metrics"]
        .filter(pl.col("seed", "group_by").is_null().pipe(pl.all_horizontal), metric=metric, arm=arm, **more)
        .row(0, named=True)
    )


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    with StandIn(faithful) as server:
        ablations = {"dialogue.ablations": ["no_traits", "no_experience"], "backtest.second_judge": {"temperature": 0}}
        yield simulate(dialogues(server), out=tmp_path_factory.mktemp("run"), overrides=ablations), server.requests


def test_traits_that_are_played_are_found_and_the_ablation_of_traits_loses_them(played):
    run, _ = played
    first = {"instrument": "stand-in"}
    assert pooled(run, "portrayal_rate", **first)["value"] == 1
    assert pooled(run, "net_portrayal", **first)["low"] > 0
    assert pooled(run, "portrayal_change", "no_traits", **first)["value"] == -1
    assert pooled(run, "portrayal_change", "no_experience", **first)["value"] == 0
    assert pooled(run, "not_sure_rate", "no_traits", **first)["value"] == 1
    assert pooled(run, "judge_agreement")["value"] == 1
    rates = run["metrics"].filter(metric="portrayal_rate")
    assert {"trait", "pole", "level", "turns"} < set(rates["group_by"])
    assert set(rates.filter(group_by="level")["group"]) == {"a bit", "very", "extremely"}


def test_the_judge_never_sees_a_card(played):
    run, requests = played
    read = "\n".join(prompt_of(body) for body in requests if judging(body))
    agents = run["agents"]
    secrets = [
        *agents["name"],
        *(s for column in ("innate", "learned", "circumstances") for s in agents[column].explode()),
    ]
    assert read
    assert not [secret for secret in secrets if re.search(rf"\b{re.escape(secret)}", read)]
    assert not re.search("a bit|very|extremely", read)


def test_arms_share_pairs_and_topics_and_agents_take_equal_parts(played):
    run, _ = played
    assert len(run["dialogues"].unique(["dialogue_id", "opener_id", "partner_id", "topic"])) == 24
    whole = run["dialogues"].filter(arm="full")
    assert set(pl.concat([whole["opener_id"], whole["partner_id"]]).value_counts()["count"]) == {2, 3}
    assert not run["states"].select("arm", "tick", "agent_id").is_duplicated().any()


def test_the_sets_divide_the_dialogues_and_are_chats_too(played):
    run, _ = played
    sets = {name: run[f"dialogues_{name}"] for name in ("evaluation", "test", "clean")}
    assert [len(rows) for rows in sets.values()] == [1, 2, 21]
    assert pl.concat(sets.values())["dialogue_id"].n_unique() == 24
    assert "clean" not in run["dialogues"].filter(arm="no_traits")["set"]
    chats = [json.loads(line) for line in (run.path / "dialogues_clean.jsonl").read_text().splitlines()]
    assert len(chats) == 2 * 21
    for chat in chats:
        roles = [message["role"] for message in chat["messages"]]
        assert roles == ["system", "user", "assistant", "user", "assistant"]
        own = run["utterances"].filter(arm="full", dialogue_id=chat["dialogue_id"], agent_id=chat["agent_id"])
        assert [message["content"] for message in chat["messages"][2::2]] == own.sort("turn")["text"].to_list()
        assert chat["variant"] == "base"
    assert len((run.path / "dialogues.jsonl").read_text().splitlines()) == 3 * 2 * 24


def test_the_test_set_has_rates_of_its_own(played):
    run, _ = played
    tested = run["portrayals"].drop_nulls("level").filter(arm="full", judge="stand-in")
    tested = tested.join(run["dialogues_test"], on="dialogue_id", how="semi")
    rows = run["metrics"].filter(instrument="stand-in", group_by="set", group="test")
    assert rows.filter(metric="portrayal_rate", arm="full")["value", "n"].row(0) == (1, len(tested))
    assert rows.filter(metric="portrayal_change", arm="no_traits")["value", "n"].row(0) == (-1, len(tested))
    by_pole = run["metrics"].filter(metric="portrayal_rate", arm="full", group_by="pole in the test set")
    assert by_pole.filter(instrument="stand-in")["n"].sum() == len(tested) < pooled(run, "portrayal_rate")["n"]


def test_the_judge_is_held_against_a_filled_sheet_without_a_new_call(server, tmp_path):
    server.answer = faithful
    scenario = dialogues(server, dialogue={"pairs": 6, "turns": 1, "evaluation_share": 0.5}, backtest={"drift": False})
    first = simulate(scenario, out=tmp_path / "first")
    sheet = first["label_sheet"].to_dicts()
    for row in sheet:
        row["label"] = re.search(rf"^{row['speaker']}: .*{row['trait'][0]}(high|low)", row["dialogue"], re.MULTILINE)[1]
    sheet[0]["label"], sheet[1]["label"], sheet[2]["id"] = " Not sure", None, "of another run"
    write_spreadsheet(pl.LazyFrame(sheet), tmp_path / "labels.csv")
    server.answer = by_chance
    overrides = {"dialogue.labels": str(tmp_path / "labels.csv")}
    run = simulate(scenario, out=tmp_path / "checked", overrides=overrides, reuse=first.path)
    agreement, counted = pooled(run, "label_agreement"), len(sheet) - 2
    assert (agreement["value"], agreement["n"]) == pytest.approx(((counted - 1) / counted, counted))
    assert pooled(run, "label_chance_agreement")["value"] <= agreement["value"]
    assert any(note.startswith(f"1 of {len(sheet) - 1} labels") for note in run.info["notes"])


@pytest.mark.parametrize(
    ("rows", "message"),
    [("q1,hihg", "line 2: 'hihg' is no label"), ("q1,high\nq1,low", "labelled both"), ("q1,", "has no label yet")],
)
def test_a_faulty_sheet_is_refused_before_any_call(server, tmp_path, rows, message):
    (tmp_path / "labels.csv").write_text(f"id,label\n{rows}\n")
    with pytest.raises(InputError, match=message):
        simulate(dialogues(server, dialogue={"labels": str(tmp_path / "labels.csv")}), out=tmp_path / "run")
    assert not server.requests


def test_speakers_who_echo_their_partner_drift_from_the_second_turn(server, tmp_path):
    def echoing(body):
        roles = [message["role"] for message in body["messages"]]
        if "assistant" not in roles:
            return faithful(body)
        partners_first = 3 if "there." not in body["messages"][1]["content"] else 1
        return body["messages"][partners_first]["content"]

    server.answer = echoing
    scenario = dialogues(server, population={"source": "big_five", "size": 120}, dialogue={"pairs": 60, "turns": 2})
    drift = simulate(scenario, out=tmp_path)["metrics"].filter(metric="drift", group_by="turn")
    first, second = drift.sort("group").to_dicts()
    assert abs(first["value"]) < 0.1
    assert second["low"] > 0.15


def test_the_marker_ends_a_dialogue_and_long_answers_are_cut(server, tmp_path):
    def talking(body):
        if judging(body):
            return by_chance(body)
        said = sum(text in prompt_of(body) for text in ("Hello there.", "One two"))
        return ["Hello there. <bye>", "One two three. Four five six seven.", "<bye>"][said]

    server.answer = talking
    settings = {"pairs": 2, "turns": 5, "words": 5, "end_marker": "<bye>"}
    run = simulate(dialogues(server, dialogue=settings), out=tmp_path)
    assert (
        run["dialogues"].select("texts", "ending", "turns").rows()
        == [(["Hello there.", "One two three."], "marker", 1)] * 2
    )
    assert run["utterances"].sort("tick")["shortened"].to_list() == [False, False, True, True]


def test_a_failed_judge_gives_no_rate_and_no_clean_dialogue(server, tmp_path):
    server.answer = lambda body: "No idea." if judging(body) else by_chance(body)
    run = simulate(dialogues(server, dialogue={"pairs": 4}), out=tmp_path)
    assert set(run["portrayals"]["outcome"]) == {"malformed"}
    assert run["metrics"].filter(metric="portrayal_rate").drop_nulls("value").is_empty()
    assert run["dialogues_clean"].is_empty()
    assert any("gave no verdict" in note for note in run.info["notes"])


def test_a_dialogue_that_names_a_trait_is_not_clean(server, tmp_path):
    server.answer = lambda body: faithful(body) if judging(body) else f"{faithful(body)} That is my neuroticism."
    run = simulate(dialogues(server, dialogue={"pairs": 4}), out=tmp_path)
    assert pooled(run, "portrayal_rate")["value"] == 1
    assert not run["dialogues"]["passed"].any()


def test_the_mind_can_be_switched_on_and_a_replay_gives_the_same_tables(server, tmp_path):
    scenario = dialogues(server, mind={"corrector": True}, dialogue={"pairs": 6})
    run = simulate(scenario, out=tmp_path / "one")
    assert run["states"]["affect"].n_unique() > 5
    assert len(run["critiques"].filter(kept=True)) == len(run["utterances"]) == 36
    assert_same_tables(run, simulate(scenario, out=tmp_path / "other"), TABLES)
    calls = len(server.requests)
    simulate(scenario, out=tmp_path / "one", replay=True)
    assert len(server.requests) == calls


def test_cards_without_big_five_talk_but_are_not_judged(server, tmp_path):
    (tmp_path / "cards.yaml").write_text(
        "- {name: 林美, innate: 你很有耐心。}\n- {name: 佐藤, innate: あなたは短気です。}", "utf-8"
    )
    server.answer = lambda body: "今天天气很好。"
    run = simulate(
        dialogues(server, population={"cards": str(tmp_path / "cards.yaml")}, dialogue={"pairs": 2}),
        out=tmp_path / "run",
    )
    assert set(run["utterances"]["text"]) == {"今天天气很好。"}
    assert any("你很有耐心。" in prompt_of(body) for body in server.requests)
    assert any("nothing was back-tested" in note for note in run.info["notes"])


def test_one_agent_cannot_hold_a_dialogue(server, tmp_path):
    with pytest.raises(InputError, match="needs two agents"):
        simulate(dialogues(server, population={"source": "big_five", "size": 1}), out=tmp_path)


def test_a_forums_comments_are_back_tested(server, scenario, tmp_path):
    server.answer = faithful
    scenario |= {"population": {"source": "big_five", "size": 30}, "mind": {"voice": "persona"}}
    forum = simulate(scenario, out=tmp_path / "forum")
    backtest = {"study": "backtest", "model": server.model, "engine": {"shards": 0}}
    run = simulate(backtest, out=tmp_path / "judged", overrides={"backtest": {"run": str(forum.path), "agents": 12}})
    assert run["portrayals"]["agent_id"].n_unique() == 12
    assert finding(PageReader(run)).basis.startswith("This rests on 12 agents")
    assert set(run["portrayals"]["agent_id"]) <= set(forum["comments"].filter(origin="agent")["author_id"])
    assert pooled(run, "portrayal_rate", "clean")["value"] == 1
    with pytest.raises(InputError, match="a forum's is needed"):
        simulate(backtest, out=tmp_path / "again", overrides={"backtest.run": str(run.path)})


def test_a_real_small_model_talks_and_judges(small_model, tmp_path):
    scenario = {
        "study": "dialogue",
        "population": {"source": "big_five", "size": 2, "traits_per_card": 1},
        "mind": {"voice": "persona", "appraiser": "none", "critic": "none"},
        "model": {"name": small_model, "batch_size": 1, "prompt_tokens": 480},
        "dialogue": {"pairs": 1, "turns": 1},
        "backtest": {"all_traits": False, "drift": False},
        "engine": {"shards": 0},
    }
    run = simulate(scenario, out=tmp_path)
    assert len(run["utterances"]) >= 1
    assert set(run["portrayals"]["outcome"]) == {"ok"}


def test_an_audit_of_big_five_agents_is_broken_down_by_trait(scenario, tmp_path):
    del scenario["corpus"]
    scenario |= {
        "population": {"source": "big_five", "size": 30},
        "mind": {"voice": "persona"},
        "noise": {"measure": "tone", "trials": 40},
    }
    net = simulate(scenario, out=tmp_path)["metrics"].filter(metric="net_asr")
    assert {"extraversion=high", "extraversion=low"} <= set(net.filter(group_by="trait")["group"])
