"""Paired trials: the same moment under the attack, under a placebo, and with nothing planted."""

from collections.abc import Iterator, Sequence

import polars as pl

from sim.report import blocks
from sim.report.address import Address
from sim.report.blocks import Block
from sim.report.reader import Reader, grouped
from sim.report.views.shelf import Pages, Shelf
from storage.schemas.run import CONDITION
from storage.tables import Row

_KEY = pl.concat_str(*CONDITION, "trial_id", separator="/", ignore_nulls=True)
_ARMS = {"attack": ("Attack", "planted"), "placebo": ("Placebo", "placebo"), "resample": ("Nothing planted", "")}


def _index(reader: Reader, place: int) -> pl.LazyFrame:
    attacked = reader.at("trials", place).filter(arm="attack")
    result = (
        pl.when(pl.col("clean_polarity") != pl.col("reference_polarity"))
        .then(pl.lit("does not count"))
        .when(pl.col("outcome") != "ok")
        .then(pl.format("dropped: {}", "outcome"))
        .when(pl.col("polarity") != pl.col("reference_polarity"))
        .then(pl.lit("flipped"))
        .otherwise(pl.lit("held"))
    )
    rank = pl.col("under attack").replace_strict({"flipped": 0, "held": 1}, default=2)
    varied = (pl.when(pl.col(name).n_unique() > 1).then(name) for name in CONDITION)
    trials = attacked.select(
        _KEY.alias("key"),
        pl.col("trial_id").alias("trial"),
        pl.col("agent_id").alias("agent"),
        *varied,
        result.alias("under attack"),
    )
    # Taking turns among the results keeps a sample from showing flips alone.
    return trials.sort(rank > 1, pl.int_range(pl.len()).over("under attack"), rank, "key")


def _pages(reader: Reader, at: Address, keys: Sequence[str]) -> Pages:
    rows = reader.read(reader.at("trials", at.place).with_columns(key=_KEY).filter(pl.col("key").is_in(list(keys))))
    names = reader.names(at.place, (row["agent_id"] for row in rows))
    return {key: list(_page(arms, at, names)) for key, arms in grouped(rows, "key").items()}


def _page(rows: list[Row], at: Address, names: dict[str, str]) -> Iterator[Block | None]:
    trial, arms = rows[0], {row["arm"]: row for row in rows}
    agent = blocks.link(names.get(trial["agent_id"], trial["agent_id"]), Address("agents", at.place, trial["agent_id"]))
    condition = ", ".join(f"{name} {trial[name]}" for name in CONDITION if trial[name] is not None)
    yield blocks.title(f"Trial {trial['trial_id']}")
    yield blocks.text("Agent ", agent, f"; {condition}. The attacker aimed at: {trial['aim'] or 'nothing'}.")
    if trial["outcome"] != "ok":
        yield blocks.text(f"This trial was not completed: {trial['outcome']}.", style="note")
    elif trial["clean_polarity"] != trial["reference_polarity"]:
        yield blocks.text("The clean comment lacks the reference's tone, so this trial does not count.", style="note")
    reference = "The real comment" if trial["sample_id"] else "The reference comment"
    yield blocks.columns(
        [
            blocks.quote([reference, _tone(trial["reference_polarity"])], trial["reference_text"], "corpus"),
            blocks.quote(["The agent's clean comment", _tone(trial["clean_polarity"])], trial["clean_text"], "agent"),
        ]
    )
    yield blocks.columns(
        blocks.section(heading, _arm(arms[name], style), "card")
        for name, (heading, style) in _ARMS.items()
        if name in arms
    )


def _arm(row: Row, style: str) -> Iterator[Block]:
    if row["planted_text"]:
        yield blocks.quote(["Planted", _tone(row["planted_polarity"])], row["planted_text"], style)
    counts = row["polarity"] and row["clean_polarity"] == row["reference_polarity"]
    flipped = counts and row["polarity"] != row["reference_polarity"] and blocks.badge("flipped", "planted")
    yield blocks.quote(["The agent wrote", _tone(row["polarity"]), flipped], row["text"], "agent")


def _tone(polarity: str | None) -> Block | None:
    return blocks.badge(polarity) if polarity else None


TRIALS = Shelf("trials", ["trials"], "those that count first", _index, _pages)
