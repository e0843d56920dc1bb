import pytest

from sim import simulate
from tests.support.browser import launched


@pytest.fixture(scope="module")
def browser():
    with launched() as chromium:
        yield chromium


@pytest.fixture(scope="session")
def rumour(tmp_path_factory):
    """Two agents post a rumour, in a forum without text. The last of seven arms has named accounts and a removal."""
    post = {"title": "It is closing", "claim": "library", "side": "for", "by": {"count": 2}}
    planted = {"at": 1, "plant_post": post}
    named = {"at": 1, "plant_comment": {"text": "So I hear.", "post": "planted1", "by": "Dog-owner Jo"}}
    bots = {"at": 2, "bots": {"kind": "astroturf", "name": "Friends of Books", "texts": ["Save it."]}}
    moderated = [planted, named, bots, {"at": 5, "remove": {"origin": "planted", "claim": "library", "side": "for"}}]
    start = {"aware": 0, "mean": 50, "sd": 10}
    scenario = {
        "population": {"source": "big_five", "size": 40},
        "claims": {"library": {"statement": "The library will close.", "start": start, "pass_on": 0.8}},
        "forum": {"text": False, "ticks": 10, "activity": 0.4, "comment_rate": 0.7},
        "arms": {"quiet": [], "rumour": [planted], **{f"idle{n}": [] for n in range(4)}, "moderated": moderated},
        "engine": {"shards": 0},
    }
    return simulate(scenario, out=tmp_path_factory.mktemp("rumour") / "run")
