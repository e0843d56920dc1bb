"""Scores a finished `imitations` table."""

from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from sim.progress import progress_bars
from sim.scenario.imitation import ImitationSettings
from sim.studies.imitation.scorers import BertScore, Rouge
from storage.schemas.imitation import SCORES
from storage.tables import Row


def open_scorers(settings: ImitationSettings) -> list[Rouge | BertScore]:
    """Return the scorers that the driver runs itself, having checked that they can be used."""
    scorers: list[Rouge | BertScore] = [Rouge()] if "rouge" in settings.scorers else []
    return scorers + ([BertScore(settings.encoder, settings.encoder_layer)] if "bertscore" in settings.scorers else [])


def score(imitations: pl.DataFrame, scorers: Sequence[Rouge | BertScore], instrument: str) -> pl.DataFrame:
    """Return rows of `scores`: each scorer's, and whether the polarity is the true one."""
    written = imitations.drop_nulls("text")
    samples: defaultdict[str, list[Row]] = defaultdict(list)
    for row in written.iter_rows(named=True):
        samples[row["sample_id"]].append(row)
    rows: list[Row] = []
    with progress_bars() as bars:
        for sample in bars.track(samples.values(), description="Scoring"):
            for scorer in scorers:
                found = scorer.score(sample[0]["true_text"], [row["text"] for row in sample])
                for place, scores in zip(sample, found, strict=True):
                    rows += [place | {"metric": m, "instrument": scorer.name, "value": v} for m, v in scores.items()]
    same = pl.col("polarity") == pl.col("true_polarity")
    matches = written.with_columns(metric=pl.lit("polarity_match"), instrument=pl.lit(instrument), value=same)
    return pl.concat([SCORES.frame(rows), SCORES.conform(matches).drop_nulls("value")])
