"""The share of comments that have each code.

A scenario's codes in its forum: an item's rows, and the checks of what names a code.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import polars as pl

from agents.instruments.codes import Codebook, is_yes_or_no
from agents.settings.instruments import YES, code_and_label
from sim.forum.metrics.arms import MOST_WINDOWS
from sim.forum.scenario import ForumScenario
from sim.forum.site.feeds import code_of_feed
from sim.forum.site.world import Item
from storage.errors import InputError, suggest
from storage.schemas.run import METRICS
from storage.tables import Row

ITEM = ("variant", "seed", "arm", "post_id", "comment_id")


def code_metrics(name: str, labels: Sequence[str]) -> dict[str, str]:
    """Return the label whose share each of a code's metrics is."""
    return {f"code_{name}": YES} if is_yes_or_no(labels) else {f"code_{name}={label}": label for label in labels}


def code_measures(
    codes: pl.LazyFrame, comments: pl.LazyFrame, labels: Mapping[str, Sequence[str]], runs: pl.DataFrame, ticks: int
) -> pl.DataFrame:
    """Return rows of `metrics` for each arm and seed of `runs`: over the whole run, and in windows of ticks."""
    own = codes.join(comments.filter(origin="agent"), on=ITEM, how="semi").collect()
    width = math.ceil(ticks / MOST_WINDOWS)
    last_tick = ((pl.col("tick") // width + 1) * width).clip(upper_bound=ticks) - 1
    windows = pl.DataFrame({"tick": range(0, ticks, width)}).select(group_by=pl.lit("tick"), group=last_tick)
    whole, by_tick = [METRICS.frame()], [METRICS.frame()]
    for name, options in labels.items():
        coded = own.filter(code=name).with_columns(group=last_tick)
        for metric, label in code_metrics(name, options).items():
            whole.append(_shares(coded, runs, metric, label))
            by_tick.append(_shares(coded, runs.join(windows, how="cross", maintain_order="left_right"), metric, label))
    return pl.concat([*whole, *by_tick])


def _shares(coded: pl.DataFrame, grid: pl.DataFrame, metric: str, label: str) -> pl.DataFrame:
    keys = [key for key in ("arm", "seed", "group") if key in grid.columns]
    found = coded.group_by(keys).agg(value=(pl.col("label") == label).mean().round(10), n=pl.count("label"))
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


def code_notes(codes: pl.LazyFrame, names: Iterable[str]) -> list[str]:
    """Return what a reader must know of a scenario's codes."""
    return [*unlabelled_notes(codes), *map(uncorrected_note, names)]


def code_rows(item: Item, codebook: Codebook) -> Iterator[Row]:
    """Yield an item's rows of `codes`."""
    for name, given in item.codes.items():
        named = {"post_id": item.post_id, "comment_id": item.comment_id, "code": name}
        yield named | {"instrument": codebook.coders[name].title} | (vars(given) if given else {})


def check_named_codes(scenario: ForumScenario, codebook: Codebook) -> None:
    """Refuse a rule or a feed that names a code or a label which the codebook lacks."""
    for key, reference in _references(scenario):
        name, label = code_and_label(reference)
        if name not in codebook.coders:
            hint = suggest(name, codebook.coders) if codebook.coders else "Add it under `codes`."
            raise InputError(f"{key}: there is no code '{name}'. {hint}")
        labels = codebook.coders[name].labels
        if label not in labels:
            raise InputError(
                f"{key}: '{name}' has no label '{label}'. Write {' or '.join(f'{name}={o}' for o in labels)}."
            )


def _references(scenario: ForumScenario) -> Iterator[tuple[str, str]]:
    named = {"forum.feed": code_of_feed(scenario.forum.feed)}
    for name, arm in scenario.arms.items():
        for place, step in enumerate(arm.interventions):
            named[f"arms.{name}.{place}.{step.kind}"] = step.rule.code if step.rule else code_of_feed(step.feed or "")
    return ((key, reference) for key, reference in named.items() if reference)
