"""What running ahead rests on: only an arm changes its forum, and nothing reads words without waiting for them."""

from unittest.mock import Mock

import pytest

from agents.persona import Persona
from agents.persona.cast import Cast
from sim.forum.checks import reads_words
from sim.forum.interventions import ArmSettings, Step
from sim.forum.interventions.base import Treatment
from sim.forum.site.feeds import FEEDS, Interests, Reader, comment_order, ranked
from sim.forum.site.world import Annotate, Banish, Comment, Forum, TakeDown, Thread, Vote
from sim.scenario.schema import Scenario

CAST = Cast([Persona("a0", "cards")])


async def test_a_treatment_proposes_and_changes_nothing():
    forum, post = Forum(), Thread("p", None, "a0", 0, "Slugs", None, "agent")
    forum.open(post)
    steps = [{"first_vote": {}}, {"note": {"text": "No."}}, {"remove": {"words": "slugs"}}, {"ban": {"group": {}}}]
    forum.gather_news()
    proposed = []
    for step in map(Step.model_validate, steps):
        treatment = Treatment(step.kind, 0, 1, step, Mock(cast=CAST), forum, Mock(), Mock(seed=1), {})
        proposed += [action async for action in step.intervention.act(0, treatment)]
    assert proposed == [Vote("", post, 1), Annotate(post, "No.", "Moderator", None, True), TakeDown(post), Banish("a0")]
    assert (post.score, post.notes, post.removed, forum.banned) == (1, (), False, set())


@pytest.mark.parametrize("feed", FEEDS)
def test_a_feed_holds_the_forum_back_exactly_if_it_reads_what_a_turn_supplies(feed):
    post = Thread("p", None, "a0", 0, "", None, "agent", claim="cars", side=90)
    comment = Comment("c", "p", None, "a0", 1, None, "agent", claim="cars", side=10)
    post.comments.append(comment)
    del post.title
    for item in (post, comment):
        del item.text, item.measured, item.codes
    try:
        ranked([post], FEEDS[feed], Reader("a0", [], 2, Interests(CAST), lambda agent, claim: 80))
        comment_order(feed, "for")(comment)
        reads = False
    except AttributeError:
        reads = True
    scenario = Scenario.model_validate({"forum": {"feed": feed, "post_rate": 0.1}})
    assert reads_words(scenario, ArmSettings()) == reads
