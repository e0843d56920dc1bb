"""Codes. Each share has a `diff_` form, which is an arm's less the control's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from agents.instruments.codes import is_yes_or_no
from agents.settings.instruments import YES
from sim.analysis.contrasts import RUN, window_of_tick
from sim.analysis.metric import DIFFERENCE, OVER_SEEDS, SHARE, Metric
from sim.analysis.weights import weighted_mean
from storage.schemas.run import METRICS

ITEM = ("variant", "seed", "arm", "post_id", "comment_id")
READ = "read_"
CLUSTERS = "threads, dialogues or agents"


def code_metrics(name: str, labels: Sequence[str]) -> dict[str, str]:
    """Return the label whose share each of a code's metrics is."""
    return {f"code_{name}": YES} if is_yes_or_no(labels) else {f"code_{name}={label}": label for label in labels}


def code_measures(
    codes: pl.LazyFrame, items: pl.LazyFrame, labels: Mapping[str, Sequence[str]], runs: pl.DataFrame, ticks: int
) -> pl.DataFrame:
    """Return a forum's shares for each arm and seed of `runs`: over the whole run, and in windows of ticks.

    `items` are what counts, each with a `tick` and a `weight`: the agents' comments, or their readings.
    """
    window = window_of_tick(ticks).alias("group")
    own = codes.drop("tick").join(items.select(*ITEM, "weight", window), on=ITEM, nulls_equal=True).collect()
    windows = pl.DataFrame({"tick": range(ticks)}).select(window.unique(maintain_order=True), group_by=pl.lit("tick"))
    found = [METRICS.frame()]
    for grid in (runs, runs.join(windows, how="cross", maintain_order="left_right")):
        for name, options in labels.items():
            coded = own.filter(code=name)
            found += [_shares(coded, grid, metric, label) for metric, label in code_metrics(name, options).items()]
    return pl.concat(found)


def _shares(coded: pl.DataFrame, grid: pl.DataFrame, metric: str, label: str) -> pl.DataFrame:
    keys = [key for key in (*RUN, "group") if key in grid.columns]
    found = coded.group_by(keys).agg(value=weighted_mean(pl.col("label") == label).round(10), n=pl.count("label"))
    rows = grid.join(found, on=keys, how="left", maintain_order="left").with_columns(pl.col("n").fill_null(0))
    return METRICS.conform(rows.with_columns(metric=pl.lit(metric), instrument=pl.lit(coded["instrument"].first())))


def uncorrected_note(name: str) -> str:
    """Return what a reader must know of a code that no sample has checked."""
    return (
        f"The code '{name}' is uncorrected: its results carry its coder's errors. "
        "To correct them, label a sample from `threadsim code --sample 200`."
    )


def unlabelled_notes(codes: pl.LazyFrame) -> list[str]:
    """Say how many texts each coder gave no label."""
    counts = codes.group_by("code").agg(pl.col("label").null_count(), pl.len()).filter(pl.col("label") > 0)
    return [
        f"The code '{name}' has no label for {missing:,} of {count:,} texts, which its shares leave out."
        for name, missing, count in counts.sort("code").collect().iter_rows()
    ]


def share_records(share: Metric) -> Iterator[Metric]:
    """Yield the records of a yes-or-no code, of another code's label, and of their differences.

    `share` has all that they have in common, and the start of their names and the ends of their titles and meanings.
    """
    for name, title, which in (
        ("code_NAME", "Comments coded NAME", "that have the code NAME"),
        ("code_NAME=OPTION", "Comments with NAME coded OPTION", "whose code NAME is OPTION"),
    ):
        meaning = f"The share of the agents' texts, or of a corpus's comments, {which}, {share.meaning}"
        level = replace(share, name=share.name + name, title=f"{title}, {share.title}", meaning=meaning)
        yield level
        meaning += " The value is an arm's less the first arm's."
        yield replace(level.paired(DIFFERENCE), meaning=meaning, interval=level.interval)


_UNCORRECTED = Metric("", "uncorrected", SHARE, "texts", f"over {CLUSTERS}", coded=True).means("by the coder's labels.")

DEFINITIONS = (
    # A forum's shares are means over its seeds, and those of a corpus or another study are of all its texts.
    *share_records(replace(_UNCORRECTED, counts="comments", interval=OVER_SEEDS, bounded=True, study="forum")),
    *share_records(_UNCORRECTED),
    *(
        Metric(
            READ + name, f"Share of read items {which}", SHARE, "readings", OVER_SEEDS, bounded=True, coded=True
        ).means(
            f"Of the posts and comments that agents read, whoever wrote them, the share {which}. An item counts each "
            "time that it is read, and so no longer once it is removed."
        )
        for name, which in (("code_NAME", "coded NAME"), ("code_NAME=OPTION", "with NAME coded OPTION"))
    ),
)
