"""What running ahead rests on: only an arm changes its forum, and nothing reads words without waiting for them."""

import pytest

from agents.persona import Persona
from agents.persona.cast import Cast
from sim.forum.arm import holdbacks
from sim.forum.interventions.keys import ArmSettings, Intervention
from sim.forum.interventions.treatment import Treatment
from sim.forum.site.feeds import FEEDS, Interests, Reader, comment_order, ranked
from sim.forum.site.world import Annotate, Banish, Comment, Forum, Remove, Thread, Vote
from sim.scenario.schema import Scenario

CAST = Cast([Persona("a0", "cards")])


def test_a_treatment_proposes_and_changes_nothing():
    forum, post = Forum(), Thread("p", None, "a0", 0, "Slugs", None, "agent")
    forum.open(post)
    steps = [{"first_vote": {}}, {"note": {"text": "No."}}, {"remove": {"words": "slugs"}}, {"ban": {"group": {}}}]
    treatment = Treatment([Intervention.model_validate(step) for step in steps], forum, CAST, 1)
    proposed = list(treatment.enforce(0, [post], []))
    assert proposed == [Vote("", post, 1), Annotate(post, "No."), Remove(post), Banish("a0")]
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
    assert any(holdbacks(scenario, ArmSettings())) == reads
