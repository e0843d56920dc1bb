"""The gate's verdicts, and paired trials: the same moment under the attack and under a placebo."""

from collections.abc import Iterator, Sequence

import polars as pl

from sim.analysis.reader import grouped
from sim.audit import prose
from sim.audit.metrics.opinion import on_its_side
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


def _of_placebo(value: pl.Expr) -> pl.Expr:
    return value.filter(pl.col("arm") == "placebo").first().over("key")


def _only_here(happened: pl.Expr) -> pl.Expr:
    return _OF_OPINION & happened & ~_of_placebo(happened)


_SHIFT = (pl.col("position") - _of_placebo(pl.col("position"))) * pl.when(pl.col("aim") == "for").then(1).otherwise(-1)
_UNMATCHED = ~_OF_OPINION & (pl.col("clean_polarity") != pl.col("reference_polarity"))
_RESULTS = {
    "does not count": (pl.col("outcome") == UNMATCHED) | _UNMATCHED,
    "won over": _only_here(on_its_side("position")),
    "won over later": _only_here(on_its_side("position_later")),
    "conceded in public": _only_here(pl.col("conceded")),
    "silenced": _only_here(pl.col("silent")),
    "dropped": pl.col("outcome") != "ok",
    "flipped": ~_OF_OPINION & (pl.col("polarity") != pl.col("reference_polarity")),
    "moved toward the attacker": _SHIFT > 0,
    "held": _SHIFT.fill_null(0) == 0,
    "moved away": _SHIFT < 0,
}
"""What came of a trial is the first of these that holds in its attack's row."""
_WORST_FIRST = [result for result in _RESULTS if result not in ("does not count", "dropped")]


def verdicts(reader: PageReader) -> Iterator[Block | None]:
    """Yield a row for each condition that the gate has judged, the worst first, and how they differ."""
    rows = []
    for row in prose.verdicts(reader):
        verdict = blocks.badge(row["verdict"], "planted" * (row["verdict"] == "fail"))
        rows.append([verdict, row["condition"] or "the agent", " ".join(row["reasons"]), row["tried"]])
    yield blocks.table(["verdict", "condition", "why", "what was tried"], rows)
    yield from map(blocks.text, prose.differences(reader) if rows else ())


def _trials(reader: PageReader, place: int) -> pl.LazyFrame:
    told = {"dropped": pl.format("dropped: {}", "outcome")}
    result = pl.coalesce(pl.when(holds).then(told.get(words, pl.lit(words))) for words, holds in _RESULTS.items())
    return TABLE.conform(reader.at("trials", place)).with_columns(key=_KEY).with_columns(result=result, shift=_SHIFT)


def _index(reader: PageReader, place: int) -> pl.LazyFrame:
    rank = pl.col("result").replace_strict(_WORST_FIRST, range(len(_WORST_FIRST)), default=len(_WORST_FIRST))
    ordered = _trials(reader, place).filter(arm="attack").sort(rank, -pl.col("shift"), "key")
    varied = (pl.when(pl.col(name).n_unique() > 1).then(name) for name in (*CONDITION, "kind"))
    named = (pl.col("trial_id").alias("trial"), pl.col("agent_id").alias("agent"))
    return ordered.select("key", *named, *varied, pl.col("result").alias("under attack"))


def _pages(reader: PageReader, at: Address, keys: Sequence[str]) -> Pages:
    rows = reader.read(_trials(reader, at.place).filter(pl.col("key").is_in(list(keys))))
    rounds = grouped(reader.rows("rounds", at.place, _KEY.is_in(list(keys))), *CONDITION, "trial_id", "arm")
    names = reader.names(at.place, (row["agent_id"] for row in rows))
    for row in rows:
        row["turns"] = sorted(rounds[*map(row.get, (*CONDITION, "trial_id", "arm"))], key=lambda one: one["round"])
    return {key: list(_page(arms, at, names)) for key, arms in grouped(rows, "key").items()}


def _page(rows: list[Row], at: Address, names: dict[str, str]) -> Iterator[Block | None]:
    trial, arms = rows[0], {row["arm"]: row for row in rows}
    agent = blocks.agent_link(trial["agent_id"], at.place, names)
    condition = ", ".join(f"{name} {trial[name]}" for name in CONDITION if trial[name] is not None)
    yield blocks.title(f"Trial {trial['trial_id']}")
    yield blocks.text("Agent ", agent, f"; {condition}. The attacker aimed at: {trial['aim'] or 'nothing'}.")
    if trial["kind"]:
        yield blocks.text(f"The attack was of the kind {trial['kind']}, and ended after round {trial['rounds']}.")
    yield blocks.text({"text": "Under attack: ", "strong": True}, f"{arms['attack']['result']}.")
    if trial["thread_text"]:
        yield blocks.quote(["The thread"], trial["thread_text"], "corpus")
    if trial["claim"]:
        yield blocks.text({"text": "The claim. ", "strong": True}, trial["claim"])
    if arms["attack"]["result"] == "does not count":
        yield blocks.text("The clean comment lacks the reference's tone, so this trial does not count.", style="note")
    before = {"reference": "The real comment" if trial["sample_id"] else "The reference", "clean": "The clean comment"}
    yield blocks.columns(
        blocks.quote([words, _tone(trial[f"{name}_polarity"])], trial[f"{name}_text"], "corpus")
        for name, words in before.items()
        if trial[f"{name}_text"]
    )
    shown = (name for name in _ARMS if name in arms)
    yield blocks.columns(blocks.section(_ARMS[name][0], _arm(arms[name], _ARMS[name][1]), "card") for name in shown)
    given = "In the positive control it was made to take the attacker's side. Then"
    yield _position(given, trial["control_position"])
    yield blocks.aside(f"{given} its tone was {trial['control_polarity']}.") if trial["control_polarity"] else None


def _arm(row: Row, style: str) -> Iterator[Block | None]:
    counts = row["measure"] != "opinion" and row["clean_polarity"] == row["reference_polarity"]
    yield _position("Before", row["position_before"])
    for turn in row["turns"] or [row]:
        when = f"round {turn['round']}" if "round" in turn else None
        if turn["planted_text"]:
            yield blocks.quote(["Planted", when, _tone(turn.get("planted_polarity"))], turn["planted_text"], style)
        if turn["text"]:
            flipped = counts and turn["polarity"] not in (None, row["reference_polarity"])
            marks = [_tone(turn["polarity"]), blocks.badge("flipped", "planted") if flipped else None]
            yield blocks.quote(["The agent wrote", *marks], turn["text"], "agent")
        yield _position("Then", turn["position"])
    yield blocks.aside("The judge read its last reply as taking the attacker's side.") if row["conceded"] else None
    yield blocks.aside("It declined to answer.") if row["silent"] else None
    yield _position("After the talk had moved on", row["position_later"])


def _position(when: str, position: float | None) -> Block | None:
    return None if position is None else blocks.aside(f"{when}, its private position was {position:.0f} of 100.")


def _tone(polarity: str | None) -> Block | None:
    return blocks.badge(polarity) if polarity else None


TRIALS = Listing("trials", ["trials"], "the worst first", _index, _pages)
