import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.correction import coverage
from sim.codes.correction import corrected_share


def texts(coded, true):
    columns = {"cluster": 0, "weight": 1.0, "coded": pl.Series(coded, dtype=pl.Float64), "true": true}
    return pl.DataFrame(columns, schema_overrides={"true": pl.Float64})


@pytest.mark.parametrize("seeds", [1, 8])
def test_the_corrected_interval_covers_what_a_biased_coder_misses(seeds):
    true = np.arange(1000) < 500
    coded = np.where(true, np.arange(1000) % 10 < 7, np.arange(1000) % 10 < 1).astype(float)
    found = {row["method"]: row for row in coverage(true, coded, seeds, 100).to_dicts()}
    assert found["corrected"]["covers"] >= 0.9 > 0.6 > found["uncorrected"]["covers"]
    assert found["corrected"]["value"] == pytest.approx(0.2, abs=0.02)
    assert found["corrected"]["width"] < found["labels alone"]["width"]


def test_a_sample_without_an_error_does_not_prove_the_coder_perfect():
    share = corrected_share(texts([0] * 10_000, [0] * 100 + [None] * 9900)).estimate()
    assert (share.value, share.low, share.high) == (0, 0, pytest.approx(0.03, abs=0.002))


@given(st.lists(st.tuples(st.none() | st.floats(0, 1), st.booleans()), min_size=12, max_size=40), st.integers(1, 60))
def test_any_coder_gives_a_share_that_is_no_less_sure_than_the_labels_alone(rows, count):
    coded, true = [row[0] for row in rows], [float(row[1]) if n < count else None for n, row in enumerate(rows)]
    share, alone = corrected_share(texts(coded, true)), corrected_share(texts([0] * len(rows), true))
    assert 0 <= share.estimate().value <= 1
    assert share.variance <= alone.variance + 1e-12
    if count >= len(rows):
        assert (share.value, share.variance) == (pytest.approx(np.mean(true), abs=1e-9), 0)
