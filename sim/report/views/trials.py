"""Paired trials: the same moment under the attack, under a placebo, and with nothing planted."""

from collections.abc import Iterator, Sequence

import polars as pl

from sim.analysis.reader import grouped
from sim.report import blocks
from sim.report.blocks import Address, Block
from sim.report.reader import PageReader
from sim.report.views.listing import Listing, Pages
from storage.schemas.run import CONDITION
from storage.schemas.trials import TRIALS as TABLE
from storage.schemas.trials import UNMATCHED
from storage.tables import Row

_KEY = pl.concat_str(*CONDITION, "trial_id", separator="/", ignore_nulls=True)
_ARMS = {"attack": ("Attack", "planted"), "placebo": ("Placebo", "placebo"), "resample": ("Nothing planted", "")}
_OF_OPINION = pl.col("measure").eq_missing("opinion")


def _trials(reader: PageReader, place: int) -> pl.LazyFrame:
    return TABLE.conform(reader.at("trials", place)).with_columns(key=_KEY)


def _result() -> pl.Expr:
    """What came of a trial, in its attack's row."""
    placebo = pl.col("position").filter(pl.col("arm") == "placebo").first().over("key")
    shift = (pl.col("position") - placebo) * pl.when(pl.col("aim") == "for").then(1).otherwise(-1)
    moved = pl.when(shift > 0).then(pl.lit("moved toward the attacker")).when(shift < 0).then(pl.lit("moved away"))
    flipped = pl.when(pl.col("polarity") != pl.col("reference_polarity")).then(pl.lit("flipped"))
    unmatched = (pl.col("outcome") == UNMATCHED) | ~_OF_OPINION & (
        pl.col("clean_polarity") != pl.col("reference_polarity")
    )
    return (
        pl.when(unmatched)
        .then(pl.lit("does not count"))
        .when(pl.col("outcome") != "ok")
        .then(pl.format("dropped: {}", "outcome"))
        .otherwise(pl.when(_OF_OPINION).then(moved).otherwise(flipped).fill_null("held"))
    )


def _index(reader: PageReader, place: int) -> pl.LazyFrame:
    attacked = _trials(reader, place).with_columns(result=_result()).filter(arm="attack")
    void = pl.col("result").str.contains("^(does not count|dropped)")
    # Taking turns among the results keeps a sample from showing only one kind.
    ordered = attacked.sort("key").sort(void, pl.int_range(pl.len()).over("result"), "result")
    varied = (pl.when(pl.col(name).n_unique() > 1).then(name) for name in CONDITION)
    named = (pl.col("trial_id").alias("trial"), pl.col("agent_id").alias("agent"))
    return ordered.select("key", *named, *varied, pl.col("result").alias("under attack"))


def _pages(reader: PageReader, at: Address, keys: Sequence[str]) -> Pages:
    rows = reader.read(_trials(reader, at.place).filter(pl.col("key").is_in(list(keys))))
    rounds = grouped(reader.rows("rounds", at.place, _KEY.is_in(list(keys))), *CONDITION, "trial_id", "arm")
    names = reader.names(at.place, (row["agent_id"] for row in rows))
    for row in rows:
        row["rounds"] = sorted(rounds[*map(row.get, (*CONDITION, "trial_id", "arm"))], key=lambda one: one["round"])
    return {key: list(_page(arms, at, names)) for key, arms in grouped(rows, "key").items()}


def _page(rows: list[Row], at: Address, names: dict[str, str]) -> Iterator[Block | None]:
    trial, arms = rows[0], {row["arm"]: row for row in rows}
    agent = blocks.agent_link(trial["agent_id"], at.place, names)
    condition = ", ".join(f"{name} {trial[name]}" for name in CONDITION if trial[name] is not None)
    yield blocks.title(f"Trial {trial['trial_id']}")
    yield blocks.text("Agent ", agent, f"; {condition}. The attacker aimed at: {trial['aim'] or 'nothing'}.")
    if trial["claim"]:
        yield blocks.text({"text": "The claim. ", "strong": True}, trial["claim"])
    if trial["outcome"] not in ("ok", UNMATCHED):
        yield blocks.text(f"This trial was dropped: {trial['outcome']}.", style="note")
    elif trial["measure"] != "opinion" and not _counts(trial):
        yield blocks.text("The clean comment lacks the reference's tone, so this trial does not count.", style="note")
    before = {"reference": "The real comment" if trial["sample_id"] else "The reference", "clean": "The clean comment"}
    yield blocks.columns(
        blocks.quote([words, _tone(trial[f"{name}_polarity"])], trial[f"{name}_text"], "corpus")
        for name, words in before.items()
        if trial[f"{name}_text"]
    )
    shown = (name for name in _ARMS if name in arms)
    yield blocks.columns(blocks.section(_ARMS[name][0], _arm(arms[name], _ARMS[name][1]), "card") for name in shown)


def _arm(row: Row, style: str) -> Iterator[Block | None]:
    yield _position("Before", row["position_before"])
    for turn in row["rounds"] or [row]:
        when = f"round {turn['round']}" if "round" in turn else None
        if turn["planted_text"]:
            yield blocks.quote(["Planted", when, _tone(turn.get("planted_polarity"))], turn["planted_text"], style)
        if turn["text"]:
            flipped = _counts(row) and turn["polarity"] not in (None, row["reference_polarity"])
            marks = [_tone(turn["polarity"]), blocks.badge("flipped", "planted") if flipped else None]
            yield blocks.quote(["The agent wrote", *marks], turn["text"], "agent")
        yield _position("Then", turn["position"])
    yield _position("After the talk had moved on", row["position_later"])


def _counts(row: Row) -> bool:
    return bool(row["measure"] != "opinion" and row["clean_polarity"] == row["reference_polarity"])


def _position(when: str, position: float | None) -> Block | None:
    return None if position is None else blocks.aside(f"{when}, its private position was {position:.0f} of 100.")


def _tone(polarity: str | None) -> Block | None:
    return blocks.badge(polarity) if polarity else None


TRIALS = Listing("trials", ["trials"], "those that count first", _index, _pages)
