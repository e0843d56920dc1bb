import itertools
import math
import random

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.sparse.csgraph import shortest_path

from crawlers.importer import open_corpus
from sim import simulate
from sim.forum.metrics.realism import halves, told_apart, viralities
from sim.forum.people.activity import fit_rates
from sim.forum.people.habits import Choice, Logit
from tests.support.corpus import START, dump_rows, write_dump
from tests.support.runs import ROOT, SHARED_DATA, assert_same_tables, assert_sound_trees, needs_real_data

REALISM = ROOT / "scenarios" / "realism.yaml"
TARGETS = {"thread_size": 0.15, "depth": 0.10, "reply_delay": 0.10, "author_activity": 0.10}


def community(*, reply_share, wait_hours, quiet_hours=(), days=12):
    """A synthetic community that grows by branching, which is not how the simulation works."""
    draw, posts, comments, numbers = random.Random(1), [], [], itertools.count()

    def author():
        return f"user{int(draw.paretovariate(0.35))}"

    def grow(post_id, parent, moment, mean):
        for _ in range(stats.poisson.rvs(mean, random_state=draw.getrandbits(32))):
            at = moment + 60 + draw.expovariate(1 / (wait_hours * 3600))
            while at // 3600 % 24 in quiet_hours:
                at += 3600 * draw.randint(1, 12)
            name = f"c{next(numbers)}"
            place = {"id": name, "link_id": f"t3_{post_id}", "parent_id": parent, "created_utc": int(at)}
            comments.append(place | {"subreddit": "s", "author": author(), "body": "words", "score": 2})
            grow(post_id, f"t1_{name}", at, reply_share)

    for number in range(days * 40):
        moment = START + number * 2160
        posts.append({"id": f"p{number}", "subreddit": "s", "author": author(), "created_utc": moment, "title": "t"})
        grow(f"p{number}", f"t3_p{number}", moment, draw.lognormvariate(1, 0.8))
    return posts, comments


def distances(run):
    return dict(run["realism"]["measure", "ks"].iter_rows())


@needs_real_data
def test_the_second_week_of_a_real_community_is_matched(tmp_path):
    data = SHARED_DATA / "localllama"
    run = simulate(REALISM, out=tmp_path / "run", overrides={"corpus": str(data)})
    assert all(distances(run)[measure] <= target for measure, target in TARGETS.items())
    assert len(run["calls"]) == 0
    assert_sound_trees(run["comments"])

    # Once more by other means, and against all that the real threads ever got.
    posts = run["posts"].filter(pl.col("tick") >= 0).select("post_id", posted="created_at")

    def shape(comments):
        parents = comments.select(parent_id="comment_id", answered="created_at")
        own = comments.join(posts, on="post_id").join(parents, on="parent_id", how="left")
        delay = (pl.col("created_at") - pl.coalesce("answered", "posted")).dt.total_seconds() / 300
        sizes, authors = own["post_id"].unique_counts(), own["author_id"].drop_nulls().unique_counts()
        return sizes, own["depth"], own.select(delay.ceil()).to_series(), authors

    pairs = zip(shape(run["comments"]), shape(open_corpus((data,)).comments), TARGETS.values(), strict=True)
    assert all(stats.ks_2samp(ours, real, method="asymp").statistic <= target for ours, real, target in pairs)


@pytest.mark.parametrize(
    "kind",
    [{"reply_share": 0.15, "wait_hours": 4, "quiet_hours": range(6)}, {"reply_share": 0.7, "wait_hours": 0.5}],
    ids=["flat and slow", "deep and quick"],
)
def test_other_communities_are_matched_with_the_same_settings(kind, tmp_path):
    corpus = write_dump(tmp_path / "dump", community(**kind))
    run = simulate(REALISM, out=tmp_path / "run", overrides={"corpus": str(corpus)})
    assert all(distances(run)[measure] <= target for measure, target in TARGETS.items()), distances(run)

    written = run["comments"].filter(origin="agent")
    at_night = (written["created_at"].dt.hour() < 6).mean()
    assert at_night < 0.08 if "quiet_hours" in kind else at_night > 0.18
    newcomers = run["agents"].filter(source="newcomer")["agent_id"]
    assert 0.3 < written["author_id"].unique().is_in(newcomers.implode()).mean() < 0.9


def grown(tmp_path, posts, comments):
    """The simulated comments of a community's second half, and the run."""
    corpus = write_dump(tmp_path / "dump", (posts, comments))
    quick = {"corpus": str(corpus), "forum.comment_rate": 1, "forum.tick_minutes": 30}
    run = simulate(REALISM, out=tmp_path / "run", overrides=quick)
    return run["comments"].filter(origin="agent"), run


def test_a_community_that_shrank_goes_on_at_its_late_size(tmp_path):
    posts, comments = community(reply_share=0.3, wait_hours=1)
    spell = START + 2 * 86_400
    early = [c for c in comments if c["created_utc"] < spell]
    twice_more = [c | {"id": f"{c['id']}x{n}", "parent_id": c["link_id"]} for c in early for n in range(2)]
    written, _ = grown(tmp_path, posts, comments + twice_more)
    real = sum(c["created_utc"] > START + 6 * 86_400 for c in comments)
    assert len(written) == pytest.approx(real, rel=0.3)  # The past's mean is two thirds above it.


def test_days_that_the_data_lacks_are_no_lull(tmp_path):
    posts, comments = community(reply_share=0.3, wait_hours=1)
    kept = [c for c in comments if not START + 3 * 86_400 < c["created_utc"] < START + 6 * 86_400]
    written, _ = grown(tmp_path, posts, kept)
    assert len(written) == pytest.approx(sum(c["created_utc"] > START + 6 * 86_400 for c in kept), rel=0.25)


def test_words_that_drew_readers_draw_them_again_and_newcomers_know_that_they_are_new(tmp_path):
    posts, comments = community(reply_share=0.3, wait_hours=1)
    dull = {post["id"] for post in posts[::2]}
    posts = [post | {"title": "weekly rota" if post["id"] in dull else "free seedlings"} for post in posts]
    written, run = grown(tmp_path, posts, [c for c in comments if c["link_id"][3:] not in dull])
    assert written["post_id"].is_in(dull).mean() < 0.25
    told = run["agents"].with_columns(new=pl.col("circumstances").list.join(" ").str.contains("You are new"))
    assert (told["new"] == (told["source"] == "newcomer")).all() and told["new"].any()


def test_a_longer_run_has_the_same_newcomers_and_the_same_past(dump, play):
    scenario = {"corpus": str(dump), "population": {"min_comments": 12}, "engine": {"shards": 0}}
    short, long = (play(scenario, forum={"ticks": ticks, "tick_minutes": 30, "text": False}) for ticks in (10, 40))
    assert short["agents"].equals(long["agents"])
    assert short["exposures"].equals(long["exposures"].filter(pl.col("tick") < 10))


def test_the_later_half_gives_only_its_posts(play, tmp_path):
    posts, comments = dump_rows()
    middle = (posts[0]["created_utc"] + posts[-1]["created_utc"]) / 2
    scenario = {"population": {"min_comments": 1}, "forum": {"ticks": "all", "text": False}, "engine": {"shards": 0}}
    rescored = [post | {"score": 999} if post["created_utc"] >= middle else post for post in posts]
    early = [comment for comment in comments if comment["created_utc"] < middle]
    whole = play(scenario, corpus=str(write_dump(tmp_path / "whole", (posts, comments))))
    cut = play(scenario, corpus=str(write_dump(tmp_path / "cut", (rescored, early))))
    assert len(whole["comments"].filter(origin="agent")) > 50
    assert whole["posts"]["post_id"][-1] == posts[-1]["id"]
    assert_same_tables(whole, cut, ["agents", "posts", "comments", "votes", "exposures"])


def test_a_run_with_text_reports_every_measure_beside_its_floor(scenario, play):
    run = play(scenario, {"forum.ticks": 12})
    table = run["realism"]
    assert table.filter(basis="model")["measure"].to_list() == ["length", "polarity", "repetition"]
    assert table.select(pl.col("ks", "floor").is_between(0, 1).sum()).row(0) == (9, 9)
    pooled = dict(run["metrics"].filter(pl.col("seed").is_null(), pl.col("group").is_null())["metric", "value"].rows())
    assert [(pooled[f"ks_{m}"], pooled[f"floor_ks_{m}"]) for m in table["measure"]] == table["ks", "floor"].rows()
    # The stand-in repeats three sentences, and the corpus does not.
    assert table.filter(measure="repetition").select(pl.col("simulated") > pl.col("real")).item()


def test_detectability_is_chance_for_like_comments_and_names_a_planted_tell():
    draw = random.Random(0)
    rows = [
        {"comment_id": f"c{n}", "post_id": f"p{n % 40}", "text": " ".join(f"w{draw.randrange(90)}" for _ in range(12))}
        for n in range(2000)
    ]
    one, other = halves(pl.DataFrame(rows))
    assert told_apart(one, other)[0] == pytest.approx(0.5, abs=0.05)

    # A tell in half of the comments gives those away, and leaves the others to chance.
    tell = pl.when(pl.int_range(pl.len()) % 2 == 0).then(pl.lit(" delve")).otherwise(pl.lit(""))
    auc, count, signs = told_apart(one.with_columns(pl.col("text") + tell), other)
    assert (auc, count) == (pytest.approx(0.75, abs=0.05), 2000)
    assert signs[0] == {"sign": 'says "delve"', "simulated": 0.5, "real": 0}
    always = told_apart(one.with_columns(pl.col("text") + " delve"), other)[2]
    assert always[0] == {"sign": 'says "delve"', "simulated": 1, "real": 0}
    assert told_apart(one.head(10), other)[0] is None


@needs_real_data
def test_real_comments_passed_off_as_simulated_are_not_detected():
    comments = open_corpus((SHARED_DATA / "localllama",)).comments.drop_nulls("author_id")
    by_some = pl.col("author_id").is_in(comments["author_id"].unique(maintain_order=True)[::2].implode())
    assert told_apart(comments.filter(by_some), comments.filter(~by_some))[0] == pytest.approx(0.5, abs=0.05)


def test_a_logit_finds_the_weights_behind_choices():
    rng, truth, bias = np.random.default_rng(0), np.array([1.5, -0.7]), 1 / np.arange(1, 9)
    choices = []
    for features in rng.normal(size=(3000, 8, 2)):
        odds = np.exp(features @ truth) * bias
        choices.append(Choice(features, bias, rng.choice(8, p=odds / odds.sum())))
    assert Logit(np.zeros(2)).fitted(choices).weights == pytest.approx(truth, abs=0.08)


def test_fitted_rates_foresee_how_many_strangers_will_write():
    rng = np.random.default_rng(0)
    truth = rng.lognormal(-1, 1.3, 8000)
    past, future = rng.poisson(truth), rng.poisson(truth)
    known, unseen = fit_rates(past[past > 0], rng)
    assert np.count_nonzero(rng.poisson(unseen)) == pytest.approx(np.count_nonzero(future[past == 0]), rel=0.1)
    assert known.sum() == pytest.approx(future[past > 0].sum(), rel=0.05)


@given(st.lists(st.floats(0, 0.999), min_size=1, max_size=12))
def test_virality_is_the_mean_distance_in_the_tree(chances):
    size, depths, rows = len(chances) + 1, [0], []
    edges = np.zeros((size, size))
    for number, chance in enumerate(chances, 1):
        parent = math.floor(chance * number)
        edges[parent, number] = 1
        depths.append(depths[parent] + 1)
        rows.append({"post_id": "p", "comment_id": number, "parent_id": parent or None, "depth": depths[-1]})
    expected = shortest_path(edges, directed=False).sum() / (size * (size - 1))
    assert list(viralities(pl.DataFrame(rows))) == [pytest.approx(expected)]
