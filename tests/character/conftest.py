import re

import pytest

from agents.casting.cards import Card, write_cards
from sim import simulate
from tests.support.server import by_chance, prompt_of

DRAFT = "The boat is late. The tide is low. We wait here."
THINGS = ("boat", "tide", "rope", "net", "gull", "fog", "oar", "sail", "deck", "slip")
UTTERANCES = [f"Aye, the {thing} is a bother." for thing in THINGS]


def stage_of(body):
    prompt = prompt_of(body)
    signs = {"only keywords": "keywords", "Your reply:": "memory", "in your manner": "style", "Shorten": "shorten"}
    return next((stage for sign, stage in (signs | {"neutral words": "plain"}).items() if sign in prompt), "draft")


def given_text(body):
    return re.search(r'"([^"]*)"$', prompt_of(body))[1]


def obedient(draft=DRAFT, **answers):
    """A stand-in that keeps the meaning: restyling shouts, and other rewrites change nothing."""

    def answer(body):
        stage = stage_of(body)
        if "response_format" in body:
            return by_chance(body)
        if stage in answers:
            return answers[stage]
        if stage in ("draft", "keywords"):
            return draft
        return given_text(body).upper() if stage == "style" else given_text(body)

    return answer


def profile(name="Maren", passages=("The boat is the Cormorant.",), utterances=UTTERANCES, entities=(), **more):
    memory = {"passages": passages, "entities": dict.fromkeys(entities, ())}
    keys = {"name": name, "innate": f"You are {name}-like.", "habits": f"You speak {name}-wise."}
    return Card.model_validate({**keys, "style": {"utterances": utterances}, "memory": memory, **more})


@pytest.fixture
def study(server, tmp_path):
    """Returns the scenario of a character study of some profiles, against the obedient stand-in."""
    server.answer = obedient()

    def of(*cards, line="Where is the boat?", **ttm):
        write_cards(path := tmp_path / f"cards{len(list(tmp_path.iterdir()))}.yaml", cards or [profile()])
        return {
            "study": "character",
            "population": {"source": "cards", "cards": str(path)},
            "mind": {"critic": "none", "ttm": ttm},
            "character": {"methods": ["ttm"], "conversations": [{"lines": [line]}], "lineup": 0},
            "model": server.model,
            "embeddings": server.embeddings,
            "engine": {"shards": 0},
        }

    return of


@pytest.fixture
def answer(study, tmp_path):
    """Has profiles answer one line, and returns the run."""
    return lambda *cards, **keys: simulate(study(*cards, **keys), out=tmp_path / f"run{len(list(tmp_path.iterdir()))}")
