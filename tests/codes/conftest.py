import json
import re

import pytest
import yaml

from sim import simulate
from tests.support.server import by_chance, prompt_of

NEGATIVE = {"question": "Is it negative?"}


def coded_text(body):
    found = re.search(r"^The comment to code: (.*)$", prompt_of(body), re.MULTILINE)
    return found and json.loads(found[1])


def coder(body):
    """Writes by chance. As a coder it finds the negative comments, but also takes those about rain for negative."""
    if (text := coded_text(body)) is None:
        return by_chance(body)
    options = body["response_format"]["json_schema"]["schema"]["properties"]["label"]["enum"]
    return json.dumps({"label": options[0] if "hate" in text or "rain" in text else options[1]})


@pytest.fixture
def forum(server):
    server.answer = coder
    return {
        "population": {"source": "big_five", "size": 12},
        "model": server.model,
        "mind": {"voice": "persona", "critic": "none"},
        "forum": {"ticks": 3, "tick_minutes": 30, "activity": 0.9, "comment_rate": 0.9},
        "arms": {"control": None, "treated": {"plant_comment": {"text": "I hate weeds."}}},
        "engine": {"shards": 0},
    }


@pytest.fixture
def finished(forum, tmp_path, server):
    run = simulate(forum, out=tmp_path / "run")
    server.requests.clear()
    return run


@pytest.fixture
def codes_file(tmp_path, server):
    def write(codes=None, **more):
        path = tmp_path / "codes.yaml"
        path.write_text(yaml.safe_dump({"model": server.model, "codes": codes or {"sour": NEGATIVE}, **more}))
        return path

    return write
