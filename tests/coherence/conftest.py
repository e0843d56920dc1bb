import itertools
import json

import pytest
import yaml

from sim import simulate
from tests.support.server import prompt_of

CARDS = [
    {"name": "Ada", "innate": ["You are shy.", "You are kind."]},
    {"name": "Bo", "innate": ["You are bold.", "You are kind."]},
]


class Script:
    """A model that does as the test says. A critique is looked up by the text that it is about."""

    def __init__(self):
        self.write = lambda prompt: "second try" if is_rewrite(prompt) else "first try"
        self.appraise = lambda prompt: {}
        self.critiques = {}

    def __call__(self, body):
        prompt = prompt_of(body)
        if "response_format" not in body:
            return self.write(prompt)
        if "Judge the effect" in prompt:
            return json.dumps(
                {"affect": "indifferent", "meaning": "nothing", "strain": "nothing"} | self.appraise(prompt)
            )
        text = prompt.split('answer: "')[1].split('"\n')[0]
        fine = {"quote": text, "trait": "yes"}
        asked = body["response_format"]["json_schema"]["schema"]["properties"]
        return json.dumps({name: fine.get(name[:5], "neutral") for name in asked} | self.critiques.get(text, {}))


def is_rewrite(prompt):
    return "Think of who you are" in prompt or "Your first try" in prompt


@pytest.fixture
def script(server):
    server.answer = Script()
    return server.answer


@pytest.fixture
def study(server, tmp_path):
    """Runs the study on some events, with Ada alone unless `population.size` says otherwise."""
    numbers = itertools.count()

    def run(events, overrides=(), *, cards=CARDS):
        folder = tmp_path / str(next(numbers))
        folder.mkdir()
        for name, content in (("cards", cards), ("events", events)):
            (folder / f"{name}.yaml").write_text(yaml.safe_dump(content, allow_unicode=True), encoding="utf-8")
        scenario = {
            "study": "coherence",
            "population": {"source": "cards", "cards": str(folder / "cards.yaml"), "size": 1},
            "mind": {"voice": "persona", "appraiser": "model", "critic": "model"},
            "coherence": {"events": str(folder / "events.yaml"), "arms": "full", "history": 0},
            "model": server.model,
            "embeddings": server.embeddings,
            "engine": {"shards": 0},
        }
        return simulate(scenario, out=folder / "run", overrides=dict(overrides))

    return run
