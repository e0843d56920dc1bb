import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from storage.parts import digests_of, first_difference

ROWS = pl.DataFrame(
    {
        "tick": [0, 0, 1, 1, 2, 2],
        "text": ["a", None, "b", "", "c", "d"],
        "traits": [["x"], [], None, ["y", "z"], [], []],
        "score": [0.5, None, 0.12345, -0.4, float("nan"), 3e9],
        "latency": [1.0] * 6,
    }
)


def difference(frame):
    return first_difference(*(digests_of("s", range(3), {"rows": own}) for own in (ROWS, frame)))


@given(st.floats(-1e-6, 1e-6))
def test_the_last_bits_of_fractions_and_the_latency_make_no_difference(error):
    assert difference(ROWS.with_columns(pl.col("score") * (1 + error), latency=2.0)) is None


def test_a_ticks_digest_does_not_depend_on_the_ticks_that_are_committed_with_it():
    apart = pl.concat(digests_of("s", [tick], {"rows": ROWS.filter(tick=tick)}) for tick in range(3))
    assert apart.equals(digests_of("s", range(3), {"rows": ROWS}))


def test_any_other_change_is_found_in_its_tick():
    assert difference(ROWS.with_columns(pl.col("text").replace("", None))) == (1, ["rows"])
    assert difference(ROWS.with_columns(pl.col("score").replace(0.12345, 0.13))) == (1, ["rows"])
    assert difference(ROWS.with_columns(pl.col("score").replace({0.12345: -0.4, -0.4: 0.12345}))) == (1, ["rows"])
    assert difference(ROWS.head(4)) == (2, ["rows"])
