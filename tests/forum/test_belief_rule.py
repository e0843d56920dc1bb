import math
from random import Random

import numpy as np
import polars as pl
import pytest

from agents.mind.private import _balance, in_words
from agents.models.asking import Reply
from agents.persona import Persona
from agents.persona.cast import Cast
from agents.settings.claims import Claim
from benchmarks.beliefs import errors, held_out
from sim.forum.people.beliefs import Belief, faded, persuaded, starting_positions
from sim.forum.people.votes import upvote_odds
from sim.forum.settings import PersuasionSettings
from storage.errors import InputError
from tests.support.runs import SHARED_DATA, needs_real_data

RULE = PersuasionSettings()
WRITTEN = PersuasionSettings(strength=1)


def people(position, count=2000):
    random = Random(1).random
    return [Belief(position, position, 0, random(), random()) for _ in range(count)]


def moves(position, side, rule=WRITTEN):
    return np.array([persuaded(rule, belief, position, side) - position for belief in people(position)])


def test_a_message_never_repels_and_never_takes_anybody_past_its_side():
    random = Random(2)
    for _ in range(500):
        rule, start = PersuasionSettings(strength=random.uniform(0, 4)), random.uniform(0, 100)
        belief = Belief(start, start, 0, random.random(), random.random())
        for side in (random.choice([0, 100, random.uniform(0, 100)]) for _ in range(10)):
            before, belief.position = belief.position, persuaded(rule, belief, belief.position, side, random.random())
            assert min(before, side) - 1e-9 <= belief.position <= max(before, side) + 1e-9


def test_people_move_more_the_further_the_message_and_the_less_sure_they_are():
    assert moves(50, 100).mean() > moves(50, 75).mean() > 0
    assert moves(50, 100).mean() > 1.3 * moves(0, 50).mean()
    assert 0.3 < np.mean(moves(0, 100) == 0) < 0.45
    assert moves(20, 100).mean() == pytest.approx(-moves(80, 0).mean())


def test_the_first_message_does_most_of_the_work_and_over_half_fades_in_a_month():
    belief, path = Belief(40, 40, 0, 0, 0.6), []
    for _ in range(20):
        belief.position = persuaded(WRITTEN, belief, belief.position, 100)
        path.append(belief.position - 40)
    assert path[0] > 0.9 * path[-1] > 0
    assert 1 / 3 < (faded(RULE, belief, 30) - 40) / path[-1] < 1 / 2


def test_votes_turn_down_as_an_item_lies_further_from_the_voter():
    shares = [odds / (1 + odds) for odds in (upvote_odds(RULE, distance) for distance in (0, 50, 100))]
    assert shares == sorted(shares, reverse=True)
    assert shares[::2] == pytest.approx([RULE.upvotes_agreeing, RULE.upvotes_opposed])


def test_a_position_in_words_is_the_same_on_either_side():
    told = [
        in_words("Cats rule.", position).partition(" this idea")[0] for position in (0, 20, 40, 45, 55, 56, 80, 100)
    ]
    assert told[3] == told[4] == "You are undecided about"
    assert len(set(told)) == 7


@pytest.mark.parametrize("liking", [-1, 0, 3])
def test_a_local_model_s_liking_for_yes_drops_out_of_its_position(liking):
    def reply(log_odds):
        yes = 1 / (1 + math.exp(-log_odds - liking))
        return Reply("yes", (yes, 1 - yes))

    assert _balance(reply(math.log(4)), reply(-math.log(4))) == pytest.approx(80)


def starts(start, *personas, size=None, seed=1):
    cast = Cast(personas or [Persona("a0", "cards")], size)
    return starting_positions("tax", Claim(statement="Taxes should rise.", start=start), cast, seed)


def test_drawn_starts_have_the_given_mean_spread_and_awareness_at_any_size():
    found = starts({"mean": 30, "sd": 20, "aware": 0.6}, size=5000)
    assert (np.nanmean(found), np.nanstd(found), 100 * np.isfinite(found).mean()) == pytest.approx(
        (30, 20, 60), abs=1.5
    )
    np.testing.assert_array_equal(found[:50], starts({"mean": 30, "sd": 20, "aware": 0.6}, size=50))
    assert set(starts(80, size=3)) == {80}
    assert np.isfinite(starts({"mean": 2}, size=50)).all()


def test_a_column_is_put_on_the_scale_and_a_card_comes_first():
    rows = [Persona(f"a{n}", "table", cells={"q3": cell}) for n, cell in enumerate(["1", "5,5", None])]
    found = starts({"column": "q3", "scale": [7, 1]}, *rows, Persona("a3", "cards", beliefs={"tax": 12}), size=5)
    np.testing.assert_array_equal(found, [100, 25, math.nan, 12, 100])


@pytest.mark.parametrize(
    ("column", "cell", "message"), [("q4", "3", "Choose from: q3"), ("q3", "99", "'99'"), ("q3", "Agree", "`scale`")]
)
def test_a_column_that_gives_no_position_is_refused(column, cell, message):
    with pytest.raises(InputError, match=message):
        starts({"column": column, "scale": [1, 7]}, Persona("a0", "table", cells={"q3": cell}))


@needs_real_data
def test_the_shipped_rule_predicts_who_moves_in_a_study_that_it_was_not_fitted_to():
    found = errors(held_out(pl.read_parquet(SHARED_DATA / "people" / "before_after.parquet"), RULE))
    assert found["largest_error"].max() <= 2.5
    assert found["stayed_largest_error"].max() <= 0.1
