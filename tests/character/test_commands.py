import io
import json
import logging
import re
from types import SimpleNamespace

import pytest

from agents.casting.book.profile import summarise
from agents.casting.cards import read_cards, write_cards
from agents.models.caller import Caller, Model
from agents.models.tokens import Tokenizer
from agents.prompts import Prompts
from agents.prompts.builder import PromptBuilder
from agents.settings.model import ModelSettings
from crawlers.importer import open_corpus
from sim import simulate
from sim.cli import chat as partners
from sim.cli.cast import cast_character, source_of
from sim.cli.chat import command as chat
from sim.scenario.schema import Scenario
from storage.config.files import validate
from storage.errors import InputError, RunStoppedError
from storage.journal import Answer, Outcome
from tests.character.conftest import DRAFT, UTTERANCES, obedient, profile
from tests.support.faults import error
from tests.support.runs import ROOT, saved, threadsim
from tests.support.server import prompt_of

STORY = ROOT / "scenarios/data/ferry/story.txt"
ANSWERS = {
    "personality": "You are gruff. You are a devout Christian.",
    "background": "She runs a ferry.",
    "occupation": "ferrywoman",
    "style": "You clip your words.",
}


def reading(body):
    if "response_format" not in body:
        return "1. Tobin | is the brother of | Maren\nTobin | owns | Atlantis\nThat is all."
    asked = body["response_format"]["json_schema"]["schema"]["properties"]
    return json.dumps({k: "Maren" if "enum" in kind else ANSWERS.get(k, "Unknown.") for k, kind in asked.items()})


@pytest.fixture
def models(server):
    return {"model": server.model, "embeddings": server.embeddings, "engine": {"shards": 0}}


@pytest.fixture
def notices(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("threadsim"), "propagate", True)
    caplog.set_level(logging.INFO, "threadsim")
    return caplog


@pytest.fixture
def cast(server, models, tmp_path):
    server.answer = reading

    def run(source=STORY, name="Maren Holt", chunks=None, until=1, dry_run=False):
        out, scenario = tmp_path / "profile.yaml", validate(Scenario, models, "test", tmp_path)
        cast_character(source_of(source, name, scenario, until), scenario, out, chunks, dry_run=dry_run)
        return read_cards(out)[0] if out.exists() else None

    return run


def test_a_book_becomes_a_profile_at_the_cost_that_was_announced(cast, server, notices):
    assert cast(dry_run=True) is None
    assert not server.requests
    card = cast()
    assert card.name == "Maren"
    assert card.innate == ("You are gruff.", "You are a devout Christian.")
    assert card.circumstances == ("Your occupation: ferrywoman.",)
    assert card.habits[-1] == "You clip your words."
    assert [(r.text, r.between) for r in card.memory.relations] == [
        ("Tobin is the brother of Maren.", ("Tobin", "Maren"))
    ]
    assert f"about {len(server.requests)} model calls" in notices.text


def test_the_model_is_asked_only_about_lines_in_doubt(cast, server, tmp_path):
    book = tmp_path / "book.txt"
    book.write_text('"Mine," said Maren.\n\n"His," said Tobin.\n\nNight fell.\n\n"Whose?"\n')
    assert [utterance.text for utterance in cast(book, "maren").style.utterances] == ["Mine.", "Whose?"]
    assert [line for body in server.requests for line in re.findall('Who says "(.*?)"', prompt_of(body))] == ["Whose?"]


def test_casting_can_be_bounded_in_chunks_and_in_the_story(cast, server):
    card = cast(chunks=1, until=0.6)
    assert sum("how they are linked" in prompt_of(body) for body in server.requests) == 1
    assert "clock" not in card.model_dump_json() + "".join(map(prompt_of, server.requests))


def test_without_chunks_no_model_is_called_and_an_edited_profile_is_safe(cast, server):
    assert cast(chunks=0).style == read_cards(STORY.with_name("maren.yaml"))[0].style
    assert not server.requests
    with pytest.raises(InputError, match="may hold your edits"):
        cast()


def test_an_outage_loses_no_call(cast, server):
    server.answer = lambda body: (
        error(429, "No credit", "insufficient_quota") if "Combine these" in prompt_of(body) else reading(body)
    )
    with pytest.raises(RunStoppedError):
        cast()
    server.answer = reading
    server.requests.clear()
    assert cast().memory.relations
    assert not any("how they are linked" in prompt_of(body) for body in server.requests)


def test_a_users_profile_has_their_train_comments_and_nothing_sensitive(cast, server, dump):
    card, corpus = cast(dump, "u/user3"), open_corpus([dump])
    own = corpus.samples.join(corpus.comments, left_on="sample_id", right_on="comment_id")
    own = own.filter(own["text"].str.contains(r"w3[a-f]"))
    assert {utterance.text for utterance in card.style.utterances} == set(own.filter(split="train")["text"])
    seen = card.model_dump_json() + "".join(map(prompt_of, server.requests))
    assert not any(text in seen for text in own.filter(split="test")["text"])
    assert len(card.memory.passages) == len(card.style.utterances)
    assert "You are gruff." in card.innate
    assert "Christian" not in card.model_dump_json()
    assert "user3" not in seen


@pytest.mark.parametrize(("name", "message"), [("Marren", "Did you mean 'Maren'"), ("", r"Mr. Quill \(\d+\)")])
def test_an_unknown_name_lists_the_speakers(cast, name, message):
    with pytest.raises(InputError, match=message):
        cast(name=name)


def test_casting_and_chatting_from_the_command_line(server, models, tmp_path):
    server.answer = obedient(DRAFT + "\x1b")
    assert threadsim("cast", STORY, "--character", "Maren", "--chunks", 0, cwd=tmp_path).returncode == 0
    lines = "I hate your awful boat!\n\n/state\nAnd the tide?\n/stages\n/quit\nUnheard\n"
    done = threadsim("chat", "maren.yaml", "--scenario", saved(models, tmp_path), cwd=tmp_path, input=lines)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(f"Maren: {DRAFT.upper()}") == 2
    assert float(re.search(r"affect ([\d.]+)", done.stdout)[1]) < 5
    assert re.findall(r"^\[(\w+)\]", done.stdout, re.MULTILINE) == ["draft", "keywords", "memory", "style", "said"]
    assert "\x1b" not in done.stdout
    assert any(re.search(r"awful boat.*THE BOAT.*the tide\?", prompt_of(b), re.DOTALL) for b in server.requests)


def test_a_chat_says_once_that_it_skips_restyling(server, models, tmp_path, monkeypatch, notices):
    write_cards(tmp_path / "cards.yaml", [profile("Quill"), profile(utterances=UTTERANCES[:2])])
    monkeypatch.setattr("sys.stdin", io.StringIO("Hello\nHello again\n"))
    chat(tmp_path / "cards.yaml", agent="maren", scenario=saved(models, tmp_path))
    assert notices.text.count("2 of the 10 utterances") == 1
    with pytest.raises(InputError, match="a0 to a1, or a name: Quill, Maren"):
        chat(tmp_path / "cards.yaml")


def test_an_agent_of_a_run_is_as_it_was_at_a_tick(scenario, server, tmp_path, monkeypatch, capsys):
    scenario |= {"mind": {"cases": {"admit": 0}}, "sweep": {"mind.examples": [1, 2]}}
    run, variant = simulate(scenario, out=tmp_path / "run"), "mind.examples=2"
    cases = run["cases"].filter(variant=variant)
    agent = cases["agent_id"].mode().sort()[0]
    for row in run["states"].filter(variant=variant, agent_id=agent).iter_rows(named=True):
        partner = partners.from_run(run.path, agent, variant=variant, tick=row["tick"])
        assert partner.talk.memory.state.affect == row["affect"]
        assert len(partner.talk.memory.cases) == (cases.filter(agent_id=agent)["tick"] <= row["tick"]).sum()
        assert partner.scenario.mind.examples == 2
    monkeypatch.setattr("sys.stdin", io.StringIO("/state\nHow are the slugs?\n"))
    chat(run.path, agent=agent, tick=-1)
    assert re.match(
        rf"affect {partner.cast[agent].baseline.affect:.1f}.*Cases: 0.\n{agent}: \w", capsys.readouterr().out
    )
    for flags, message in (({"tick": 99}, "was in tick 5"), ({"arm": "attack"}, "clean"), ({"seed": 1}, "no '1'")):
        with pytest.raises(InputError, match=message):
            chat(run.path, agent=agent, **flags)


def test_an_agent_of_an_imitation_has_its_arms_voice_and_model(scenario, tmp_path):
    del scenario["forum"]
    name = scenario["model"]["name"]
    imitation = {"methods": ["few_shot", "persona"], "models": [{"temperature": 0.1}], "samples": 4}
    run = simulate({**scenario, "study": "imitation", "imitation": imitation}, out=tmp_path / "run")
    for voice in imitation["methods"]:
        partner = partners.from_run(run.path, "a0", arm=f"{voice} / {name}")
        assert (partner.scenario.mind.voice, partner.scenario.model.temperature) == (voice, 0.1)


async def test_a_local_models_background_must_rest_on_the_text():
    class Inventing:
        async def complete(self, request):
            return Answer(Outcome.OK, "Maren works the ferry. Maren owns a luxurious mansion.")

    prompts = Prompts.load({})
    services = SimpleNamespace(prompts=prompts, builder=PromptBuilder(prompts, Tokenizer(), 320))
    caller = Caller(0, "a0", 0, {"writer": Model(ModelSettings(), "", Inventing())})
    answers = await summarise("background", "Maren", ["She works the ferry."], services, caller)
    assert answers == {"background": "Maren works the ferry."}
