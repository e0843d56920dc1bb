import random
from types import SimpleNamespace

import numpy as np
import pytest

from agents.mind import cases
from agents.mind.cases import Case
from agents.mind.critic import Critique
from agents.persona import State
from agents.retrieval.embeddings import Embedder
from agents.retrieval.recall import Recall
from agents.settings.instruments import EmbeddingSettings
from agents.settings.mind import MindSettings
from agents.view import Line, View
from storage.vectors.edge import EdgeIndex
from storage.vectors.server import ServerIndex
from tests.support.server import bag_of_words

WORDS = ("rain", "slugs", "rent", "frost", "prize", "gate")
INDEXES = {"edge": EdgeIndex, "client": lambda dimensions: ServerIndex(":memory:", "cases", dimensions)}


def brute_force(stored, view, state, weight, take):
    def rank(case):
        one, other = (np.array(bag_of_words(text)) for text in (view.title, case.event))
        cosine = one @ other / np.linalg.norm(one) / np.linalg.norm(other)
        distance = np.linalg.norm(np.subtract([*vars(state).values()], [*vars(case.state).values()]))
        return -round(weight * cosine + (1 - weight) * (1 - distance / 300**0.5), 7), case.id

    return sorted((case for case in stored if case.scene == view.scene), key=rank)[:take]


@pytest.mark.parametrize("index", INDEXES)
async def test_retrieval_equals_a_brute_force_ranking_with_ties_by_id(index, server):
    draw = random.Random(0)

    def situation():
        words, levels = draw.sample(WORDS, draw.randint(1, 3)), draw.choices((0, 5, 10), k=3)
        return draw.choice(("conflict", "support")), " ".join(words), State(*levels)

    recall = Recall(Embedder(EmbeddingSettings(**server.embeddings)), INDEXES[index])
    for trial in range(40):
        stored = [Case(f"c{number:02}", *situation(), "text") for number in draw.sample(range(99), draw.randrange(20))]
        weight, take, (scene, event, state) = draw.choice((0, 0.3, 0.6, 1)), draw.randint(1, 5), situation()
        services = SimpleNamespace(recall=recall, mind=MindSettings(cases={"similarity_weight": weight, "take": take}))
        view = View(event, scene=scene)
        found = await cases.retrieve(services, f"a{trial % 3}", stored, view, state)
        assert found == brute_force(stored, view, state, weight, take)
    await recall.close()


def test_the_oldest_case_of_the_fullest_scene_goes_first():
    scenes = ["authority", "everyday", "everyday", "support", "everyday", "support"]
    stored = [Case(str(number), scene, "event", State(), "text") for number, scene in enumerate(scenes)]
    assert [case.id for case in cases.admitted((), stored[:5], 4)] == ["0", "2", "3", "4"]
    assert [case.id for case in cases.admitted((), stored, 4)] == ["0", "3", "4", "5"]


@pytest.mark.parametrize(
    ("long_term", "overall", "cap", "expected"),
    [(1, 0.85, 30, True), (1, 0.8499, 30, False), (None, 1, 30, False), (1, 1, 0, False)],
)
def test_a_case_needs_the_admitting_score_and_a_measured_l(long_term, overall, cap, expected):
    services = SimpleNamespace(mind=MindSettings(cases={"cap": cap}))
    assert cases.admissible(services, Critique(long_term, 1, 1, overall)) is expected


@pytest.mark.parametrize(
    ("view", "scene"),
    [
        (View("The mods were awful about it"), "authority"),
        (View("This model is awful"), "conflict"),
        (View("This model is awful", parent=Line("A", "Thanks, I love your idea")), "support"),
        (View("The bus comes at nine"), "everyday"),
        (View("This model is awful", scene="support"), "support"),
    ],
)
def test_scenes(view, scene):
    assert cases.scene_of(view) == scene
