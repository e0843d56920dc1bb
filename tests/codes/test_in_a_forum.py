import polars as pl
import pytest

from sim import simulate
from sim.simulation.dry_run import estimate
from storage.errors import InputError
from tests.codes.conftest import NEGATIVE, coded_text
from tests.support.server import prompt_of

ITEM = ["seed", "arm", "post_id", "comment_id"]
PLUGIN = """
CODES = {"long": lambda text: len(text) > 50, "odd": lambda text: "maybe", "broken": lambda text: 1 / 0}
FEEDS = {"calm": lambda post, reader: -post.codes["long"].score}
"""


@pytest.fixture
def plugin(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    return str(tmp_path / "mine.py")


def test_each_item_is_coded_once_and_codes_become_metrics(forum, tmp_path, server, plugin):
    codes = {"sour": NEGATIVE, "backs": {"stance": "ban"}, "shed": {"words": "shed"}, "long": {"function": "long"}}
    more = {"codes": codes, "claims": {"ban": "Ban hoses."}, "plugins": plugin}
    run = simulate(forum | more, out=tmp_path / "run", overrides={"forum.feed": "calm", "forum.stance": "declared"})
    items = len(run["posts"]) + len(run["comments"])
    assert run["codes"].group_by("code").len()["len"].to_list() == [items] * 4
    assert [len(run["calls"].filter(purpose=purpose)) for purpose in ("code", "stance")] == [items, items]

    own = run["comments"].filter(origin="agent")
    sour = dict(own.group_by("arm").agg(pl.col("text").str.contains("hate|rain").mean()).iter_rows())
    whole = run["metrics"].filter(pl.col("seed").is_null(), pl.col("group_by").is_null())
    assert whole.filter(metric="code_sour", arm="control")["value"].item() == pytest.approx(sour["control"])
    assert whole.filter(metric="diff_code_backs=for")["value"].item() == pytest.approx(
        sour["treated"] - sour["control"]
    )
    assert any("'sour' is uncorrected" in note for note in run.info["notes"])

    asked = [prompt_of(body) for body in server.requests if coded_text(body) == "I hate weeds."]
    assert {("Ban hoses." in prompt, "The thread's title" in prompt) for prompt in asked} == {
        (True, True),
        (False, False),
    }


@pytest.mark.parametrize("rule", [{"code": "sour"}, {"code": "sour=yes", "code_above": 0.5}])
def test_moderators_remove_what_has_a_code_before_anyone_reads_it(forum, tmp_path, rule):
    run = simulate(forum | {"codes": {"sour": NEGATIVE}, "arms": {"strict": {"remove": rule}}}, out=tmp_path / "run")
    sour = run["codes"].filter(pl.col("tick") < 2, label="yes").drop_nulls("comment_id")
    assert set(run["interventions"]["comment_id"].drop_nulls()) == set(sour["comment_id"]) != set()
    assert run["exposures"].join(sour, on=ITEM).is_empty()


def test_a_coder_does_not_see_the_note_that_agents_see(forum, tmp_path, server):
    more = {"codes": {"sour": NEGATIVE | {"thread": True}}, "arms": {"noted": {"note": {"text": "Disputed."}}}}
    simulate(forum | more, out=tmp_path / "run")
    prompts = [prompt_of(body) for body in server.requests]
    to_the_coder = [prompt for prompt in prompts if "The thread so far" in prompt]
    assert any("Disputed." in prompt for prompt in prompts)
    assert to_the_coder and not any("Disputed." in prompt for prompt in to_the_coder)


def test_a_feed_ranks_by_a_code(forum, tmp_path):
    arms = {verb: {"feed": f"{verb} shed"} for verb in ("promote", "demote")}
    topics = {"forum.topics": ["The gate sticks", "The shed leaks", "The beans are up"]}
    run = simulate(forum | {"codes": {"shed": {"words": "shed"}}, "arms": arms}, out=tmp_path / "run", overrides=topics)
    first = run["exposures"].filter(via="feed", rank=1).join(run["codes"], on=ITEM, nulls_equal=True)
    assert set(first.select("arm", "label").iter_rows()) == {("promote", "yes"), ("demote", "no")}


def test_a_dry_run_counts_the_coders_calls(forum, server):
    assert "code" in estimate(forum | {"codes": {"sour": NEGATIVE}}, None, 20).usage["purpose"]
    assert not server.requests


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"codes.a": {}}, "needs one of question"),
        ({"codes.a": "toxic"}, "should be `toxicity`"),
        ({"codes.a": {"question": "Rude?", "words": "oaf"}}, "does not go with `words`"),
        ({"codes.a": {"question": "Rude?", "options": ["x", "X"]}}, "all different"),
        ({"codes.a": {"stance": "bam"}, "claims.ban": "Ban hoses."}, "Did you mean 'ban'"),
        ({"codes.a": {"function": "lnog"}}, "Did you mean 'long'"),
        ({"codes.a": {"function": "odd"}}, "gave 'maybe'"),
        ({"codes.a": {"function": "broken"}}, "mine.py, line 2. ZeroDivisionError"),
        ({"codes.rude": NEGATIVE, "arms.treated": {"remove": {"code": "rud"}}}, "Did you mean 'rude'"),
        ({"codes.a": {"question": "Why?", "options": ["b", "c"]}, "forum.feed": "demote a"}, "Write a=b or a=c"),
        ({"codes.a": NEGATIVE, "forum.text": False}, "codes: needs text"),
    ],
)
def test_mistakes_are_named(forum, tmp_path, plugin, keys, message):
    with pytest.raises(InputError, match=message):
        simulate(forum | {"plugins": plugin}, out=tmp_path / "run", overrides=keys)
