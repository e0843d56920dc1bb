import pytest

from agents.persona import Example, Persona
from agents.persona.likeness import Likeness
from benchmarks.lexical_critic import auc, halves, scored
from crawlers.importer import open_corpus
from tests.support.runs import SHARED_DATA, needs_real_data

THINGS = ("beans", "leeks", "sheds", "hoses", "slugs", "gates")


def author(agent_id, pattern, count=6):
    history = tuple(Example(thing, "", None, pattern.format(thing)) for thing in THINGS[:count])
    return Persona(agent_id, "corpus", history=history)


def test_a_text_on_a_new_topic_scores_by_its_style():
    casual, formal = author("a0", "lol i dont get {}... whatever"), author("a1", "Indeed, I value {}; one must.")
    likeness = Likeness([casual, formal])
    loose, stiff = "i dont do trains... lol", "Indeed, I admire trains; one should."
    assert likeness.score(casual, loose) > 0.85 > 0.6 > likeness.score(casual, stiff)
    assert likeness.score(formal, stiff) > 0.85 > 0.6 > likeness.score(formal, loose)


@pytest.mark.parametrize("counts", [(2, 6), (0, 6), (6, 0), (0, 0)])
def test_without_a_history_or_anyone_to_compare_with_there_is_no_score(counts):
    personas = [author(f"a{number}", "My {} are fine.", count) for number, count in enumerate(counts)]
    assert Likeness(personas).score(personas[0], "My beans are fine.") is None


@needs_real_data
def test_real_authors_pass_and_others_do_not():
    corpus = open_corpus([SHARED_DATA / "localllama"]).without_mentions()
    scores = scored(corpus, halves(corpus)[1])
    own, other = ((scores[name] < 0.6).mean() for name in ("own", "other"))
    assert own <= 0.15
    assert other >= 2 * own
    assert auc(scores["own"], scores["other"]) >= 0.8
