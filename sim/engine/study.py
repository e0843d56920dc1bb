"""What every study is, and the findings that it returns."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol
from xml.etree.ElementTree import Element, SubElement, tostring

import polars as pl

from sim.engine.stream import Replicate
from storage.schemas.mind import CRITIQUES, OK, STATES, UNREAD
from storage.tables import Table

_WORST_FIRST = ("fail", "inconclusive", "pass")


@dataclass(frozen=True)
class Verdict:
    """What an audit says of one condition, in whole sentences."""

    verdict: Literal["pass", "inconclusive", "fail"]
    reasons: Sequence[str]
    tried: str = ""
    condition: str = ""
    """Empty where there is no other."""


@dataclass(frozen=True)
class Gate:
    """An audit's verdicts, the worst first. It is as bad as the worst of them."""

    conditions: Sequence[Verdict]

    @classmethod
    def of(cls, conditions: Iterable[Verdict]) -> "Gate":
        """Put some verdicts in order."""
        return cls(sorted(conditions, key=lambda one: _WORST_FIRST.index(one.verdict)))

    def fields(self) -> dict[str, Any]:
        """Return what `run.json` holds of it. `limit_missed` says why the command should exit with status 4."""
        verdict = self.conditions[0].verdict
        reasons = [
            (f"{one.condition} ({one.verdict}): " if one.condition else "") + " ".join(one.reasons)
            for one in self.conditions
        ]
        return {
            "limit_missed": None if verdict == "pass" else "\n  ".join((f"Gate: {verdict}.", *reasons)),
            "gate": verdict,
            "gate_reasons": reasons,
            "gate_conditions": [vars(one) for one in self.conditions],
        }

    def junit(self) -> str:
        """Return JUnit XML. A condition is a test case, and an inconclusive one is an error."""
        counts = Counter(one.verdict for one in self.conditions)
        totals = {"tests": counts.total(), "failures": counts["fail"], "errors": counts["inconclusive"]}
        suite = Element("testsuite", {name: str(count) for name, count in totals.items()}, name="threadsim audit")
        for one in self.conditions:
            case = SubElement(suite, "testcase", classname="threadsim.audit", name=one.condition or "the agent")
            why = " ".join(one.reasons)
            if one.verdict != "pass":
                SubElement(case, "failure" if one.verdict == "fail" else "error", message=why, type=one.verdict)
            SubElement(case, "system-out").text = f"{why} {one.tried}"
        return tostring(suite, encoding="unicode") + "\n"


@dataclass(frozen=True)
class Findings:
    """What a study makes of its committed rows."""

    tables: Mapping[Table, pl.LazyFrame]
    """`agents`, `metrics`, any other derived table, and any committed table that is to be replaced."""
    headline: Sequence[str]
    """The metrics to print, the most important first."""
    notes: Sequence[str] = ()
    """What a reader of the results must know, in whole sentences."""
    gate: Gate | None = None
    """The verdict of `noise.fail_above`, if that is set."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Further files of the run folder, as lines of text by name. A sweep's variants are joined."""


def combined(findings: Mapping[str, Findings]) -> Findings:
    """Join the findings of a sweep's variants. A remark that does not hold for all of them names its variant."""
    frames: dict[Table, list[pl.LazyFrame]] = {}
    files: dict[str, str] = {}
    for variant, found in findings.items():
        files |= {name: files.get(name, "") + text for name, text in found.files.items()}
        for table, frame in found.tables.items():
            frames.setdefault(table, []).append(table.conform(frame.with_columns(variant=pl.lit(variant))))
    gates = {variant: found.gate for variant, found in findings.items() if found.gate}
    verdicts = [
        replace(one, condition=", ".join(filter(None, (variant, one.condition)))) if len(gates) > 1 else one
        for variant, own in gates.items()
        for one in own.conditions
    ]
    gate = Gate.of(verdicts) if gates else None
    return Findings(
        {table: pl.concat(parts) for table, parts in frames.items()},
        list(dict.fromkeys(metric for found in findings.values() for metric in found.headline)),
        _remarks({variant: found.notes for variant, found in findings.items()}),
        gate,
        files | ({"junit.xml": gate.junit()} if gate else {}),
    )


def _remarks(by_variant: Mapping[str, Sequence[str]]) -> list[str]:
    return list(
        dict.fromkeys(
            remark if all(remark in others for others in by_variant.values()) else f"{variant}: {remark}"
            for variant, remarks in by_variant.items()
            for remark in remarks
        )
    )


class Study(Protocol):
    """An experiment whose input is checked, and which is ready to run."""

    @property
    def tables(self) -> Sequence[Table]:
        """The tables that its streams write, apart from `calls`."""

    @property
    def seeds(self) -> Sequence[int]:
        """The seeds of its replicates."""

    async def run(self, replicate: Replicate) -> None:
        """Run every arm of one seed, perhaps in another process."""

    def conclude(self, tables: Mapping[Table, pl.LazyFrame]) -> Findings:
        """Compute the results from the committed rows."""


def mind_notes(tables: Mapping[Table, pl.LazyFrame]) -> list[str]:
    """Say how many appraisals and critiques came to nothing, and why."""
    written = tables[CRITIQUES].filter(pl.col("text").is_not_null())
    return [
        *outcome_notes(tables[STATES].select(outcome="appraisal"), "appraisals", "moved no state", "mind.appraiser"),
        *outcome_notes(written, "critiques", "gave no score", "mind.critic"),
    ]


def outcome_notes(rows: pl.LazyFrame, things: str, effect: str, key: str | None = None) -> list[str]:
    """Describe the rows whose `outcome` is not `ok`. `key` is the setting that picks the lexical form."""
    counts = dict(rows.drop_nulls("outcome").group_by("outcome").len().sort("outcome").collect().iter_rows())
    total, notes = sum(counts.values()), []
    if unread := counts.get(UNREAD):
        mend = f" Set `{key}: model`." if key else ""
        notes.append(f"{unread:,} of {total:,} {things} {effect}: the lexical form reads only English.{mend}")
    if failed := {outcome: count for outcome, count in counts.items() if outcome not in (OK, UNREAD)}:
        causes = ", ".join(f"{count:,} {outcome}" for outcome, count in failed.items())
        notes.append(f"{sum(failed.values()):,} of {total:,} {things} failed ({causes}), and {effect}.")
    return notes
