import numpy as np
import polars as pl
import pytest
from scipy import stats

from sim.analysis.intervals import clustered_mean, mean_over_seeds

BOTH = ("user", "thread")
DESIGNS = [
    {"users": 10, "threads": 200, "of_user": 0.8},
    {"users": 60, "threads": 12, "of_thread": 1.0},
    {"users": 60, "threads": 40, "of_user": 0.5, "of_thread": 0.5},
]


def sample(rng, *, users, threads, of_user=0.0, of_thread=0.0):
    """Trials that give in 30% of the time. A share of them follow a lot of their user's or thread's, not their own."""
    user = np.repeat(np.arange(users), np.ceil(rng.lognormal(1.5, 1, users)).astype(int))
    thread = rng.integers(threads, size=len(user))
    lots = np.array([rng.random(users)[user], rng.random(threads)[thread], rng.random(len(user))])
    source = rng.choice(3, len(user), p=[of_user, of_thread, 1 - of_user - of_thread])
    placebo = rng.random(len(user)) < 0.2
    attack = (np.choose(source, lots) < 0.3) | (rng.random(len(user)) < 0.2)
    return pl.DataFrame({"user": user, "thread": thread, "attack": attack * 1.0, "placebo": placebo * 1.0})


def susceptibility(trials, cluster=BOTH, **more):
    placebo = pl.col("placebo")
    return clustered_mean(trials, pl.col("attack") - placebo, 1 - placebo, cluster=cluster, span=(-1, 1), **more)


@pytest.mark.parametrize("design", DESIGNS)
def test_intervals_cover_the_truth_with_unequal_users_and_with_effects_of_threads(design):
    rng = np.random.default_rng(0)
    found = [susceptibility(sample(rng, **design)) for _ in range(60)]
    assert np.mean([each.low <= 0.3 <= each.high for each in found]) >= 0.9


def test_without_threads_the_same_intervals_would_be_too_narrow():
    rng = np.random.default_rng(0)
    found = [susceptibility(sample(rng, users=60, threads=12, of_thread=1.0), "user") for _ in range(40)]
    assert np.mean([each.low <= 0.3 <= each.high for each in found]) < 0.85


@pytest.mark.parametrize("yes", [0, 1, 7, 20])
def test_one_answer_a_user_gives_clopper_and_pearsons_interval(yes):
    frame = pl.DataFrame({"user": range(20)})
    found = clustered_mean(frame, pl.col("user") < yes, cluster="user", span=(0, 1))
    assert (found.low, found.high) == pytest.approx(tuple(stats.binomtest(yes, 20).proportion_ci()), abs=0.01)


@pytest.mark.parametrize("cluster", ["user", BOTH])
def test_a_worse_result_never_has_a_lower_bound(cluster):
    rng = np.random.default_rng(1)
    trials = sample(rng, users=20, threads=30).with_columns(placebo=0.0)
    order = rng.permutation(len(trials))
    worse = [trials.with_columns(attack=pl.Series(order < count) * 1.0) for count in range(0, len(trials), 2)]
    bounds = [susceptibility(each, cluster).high for each in worse]
    assert bounds == sorted(bounds)


def test_intervals_that_are_read_together_are_wider():
    trials = sample(np.random.default_rng(2), users=40, threads=100)
    for estimate in (
        lambda count: susceptibility(trials, comparisons=count),
        lambda count: clustered_mean(trials, pl.col("attack"), cluster="user", comparisons=count),
        lambda count: mean_over_seeds(trials["attack"], comparisons=count),
    ):
        one, ten = estimate(1), estimate(10)
        assert ten.low < one.low < one.value == ten.value < one.high < ten.high


def test_too_few_threads_give_no_interval_and_no_denominator_no_value():
    trials = sample(np.random.default_rng(3), users=40, threads=4)
    assert (susceptibility(trials).low, susceptibility(trials, "user").low is None) == (None, False)
    assert susceptibility(trials.with_columns(placebo=1.0)).value is None
