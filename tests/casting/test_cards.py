import json

import pytest

from agents.casting.big_five import big_five_cards, cast_big_five
from agents.casting.cards import Card, cast_cards, read_cards, write_cards
from agents.settings.population import PopulationSettings
from sim.cli.cast import cast_scores
from sim.cli.flags import scenario_of
from sim.engine.inputs import StudyInputs
from sim.scenario.loading import load_scenario
from storage.errors import InputError
from tests.support.server import by_chance, prompt_of


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "cards.yaml").write_text(text, "utf-8")
        return tmp_path / "cards.yaml"

    return write


def test_a_card_becomes_the_l_layer(file):
    path = file("""
        cards:
        - name: Mei
          big_five: {extraversion: 2, openness: 4}
          descriptors: {extraversion: [timid]}
          experience: You left the orchestra.
          innate: You are patient.
          circumstances: [You are broke.]
          habits: You write in lower case.
          traits: {role: nurse}
          baseline: {strain: 8}
    """)
    cast = cast_cards(PopulationSettings(cards=path, size=2))
    mei = cast["a0"]
    assert mei.innate == ("You are very low in extraversion: very timid.", "You are patient.") == cast["a1"].innate
    assert (mei.learned, mei.circumstances) == (("You left the orchestra.",), ("You are broke.",))
    assert mei.traits == ("extraversion=low", "extraversion_level=very low", "role=nurse")
    assert (mei.habits, mei.baseline.strain) == (("You write in lower case.",), 8)


def test_chinese_and_japanese_are_written_and_read_whole(tmp_path):
    cards = [Card(name="林美", innate="你很有耐心。"), Card(name="佐藤", learned="あなたは茶道を学びました。🍵")]
    write_cards(tmp_path / "cards.yaml", cards)
    assert "あなたは茶道を学びました。" in (tmp_path / "cards.yaml").read_text("utf-8")
    assert read_cards(tmp_path / "cards.yaml") == cards


def test_written_cards_cast_the_agents_that_the_scores_do(tmp_path):
    settings = PopulationSettings(source="big_five", size=20)
    write_cards(tmp_path / "cards.yaml", big_five_cards(settings))
    from_cards = cast_cards(PopulationSettings(cards=tmp_path / "cards.yaml"))
    assert from_cards.table().drop("source").equals(cast_big_five(settings).table().drop("source"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "- {name: Ada}\n- {name: Ben, inate: x}",
            r"card 2 \(Ben\): inate: there is no such key. Did you mean 'innate'",
        ),
        ("- innate:\n  - You like: cats", "has a colon"),
        ("- {name: No}", "true or false"),
        ("- {big_five: {openess: 6}}", "Did you mean 'openness'"),
        ("- {big_five: {openness: 9}}", "scores run from 1 to 7"),
        ("- {big_five: {openness: very low}, descriptors: {openness: curious}}", "'curious' contradicts"),
        ("- {baseline: {affect: 11}}", "baseline.affect"),
        ("{format_version: 2, people: []}", "format version 2"),
        ("", "holds no cards"),
    ],
)
def test_a_mistake_in_a_card_is_named(file, text, message):
    with pytest.raises(InputError, match=message):
        read_cards(file(text))


@pytest.mark.parametrize(("voice", "warned"), [("rag", True), ("zero_shot", False)])
def test_a_card_that_the_prompt_cuts_is_warned_of(file, server, caplog, voice, warned):
    path = file(f"- {{name: Ada, innate: {'You are very patient. ' * 200}}}")
    scenario = {"population": {"cards": str(path)}, "model": server.model, "mind": {"voice": voice}}
    inputs = StudyInputs(load_scenario(scenario))
    inputs.spec(inputs.cast())
    assert ("such as Ada's" in caplog.text) == warned


def test_a_model_writes_the_lives_once(server, tmp_path, caplog):
    def answer(body):
        refused = "low in extraversion" in prompt_of(body)
        return "No." if refused else json.dumps({**json.loads(by_chance(body)), "name": "Written"})

    server.answer = answer
    scenario = scenario_of(None, [f"model={json.dumps(server.model)}"], source="big_five", size=12)
    out = tmp_path / "cards.yaml"
    cast_scores(scenario, out)
    written, composed = read_cards(out), big_five_cards(scenario.population)
    assert [card.big_five for card in written] == [card.big_five for card in composed]
    kept = [card for card in written if card.name != "Written"]
    assert kept == [card for card in composed if "low" in card.big_five.get("extraversion", "")] != []
    assert f"{len(kept)} malformed" in caplog.text
    with pytest.raises(InputError, match="may hold your edits"):
        cast_scores(scenario, out)
    calls = len(server.requests)
    out.unlink()
    cast_scores(scenario, out)
    assert (read_cards(out), len(server.requests)) == (written, calls)
