"""The parameters that acted in a finished forum run, and which of them are assumed. Its tables say which acted."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl
from pydantic.fields import FieldInfo

from agents.settings.claims import Claim, Start
from sim.analysis.reader import RunReader
from sim.analysis.wording import Keys
from sim.forum.settings import ExperienceSettings, ForumSettings, PersuasionSettings
from sim.forum.site.feeds import BY_TIES, FEEDS
from storage.config.base import Assumed


class Assumption(NamedTuple):
    """An assumed parameter, with the range that a finding should survive."""

    key: str
    value: float
    low: float
    high: float


def assumed_keys(reader: RunReader) -> list[Assumption]:
    """Return the assumed parameters that acted."""
    return [
        Assumption(key, value, assumed.low, assumed.high)
        for key, value, field in parameters(reader)
        if (assumed := range_of(field))
    ]


def range_of(field: FieldInfo) -> Assumed | None:
    """Return the range of a key that is assumed."""
    return next((mark for mark in field.metadata if isinstance(mark, Assumed)), None)


def parameters(reader: RunReader) -> Iterator[tuple[str, float, FieldInfo]]:
    """Yield the fitted and the assumed numbers that acted, by dotted key. In a sweep, they are the first variant's."""
    if reader.study != "forum":
        return
    forum, acted = reader.scenario["forum"], _acted(reader)
    moved = reader.scenario["mind"].get("beliefs") == "fitted" and reader.count("beliefs", cause="read") > 0
    for name, field in PersuasionSettings.model_fields.items():
        is_vote = name.startswith("upvotes_")
        if name in forum.get("persuasion", {}) and acted.get(name, True) and (moved or is_vote):
            yield f"forum.persuasion.{name}", forum["persuasion"][name], field
    for name, keys in reader.scenario.get("claims", {}).items():
        claim = Claim.model_construct(pass_on=keys["pass_on"], start=Start.model_construct(**keys["start"]))
        if claim.pass_on_share and reader.count("believers", claim=name):
            yield f"claims.{name}.pass_on", claim.pass_on_share, Claim.model_fields["pass_on"]
    for name, field in ForumSettings.model_fields.items():
        if forum.get(name) is not None and acted.get(name, range_of(field) is not None):
            yield f"forum.{name}", forum[name], field
    for name in _experiences(reader) if "experience" in forum else ():
        yield f"forum.experience.{name}", forum["experience"][name], ExperienceSettings.model_fields[name]


def _experiences(reader: RunReader) -> list[str]:
    """Return the assumed keys of `forum.experience` that the run's interventions called on."""
    by_agent = r"^a\d+_t\d+$"
    touched, answered = (pl.coalesce(item, "post_id").str.contains(by_agent) for item in ("comment_id", "parent_id"))
    counts = {
        "removal": reader.count("interventions", touched, kind="remove"),
        "note": reader.count("interventions", touched, kind="note"),
        "counter_speech": reader.count("comments", answered, origin="bot"),
    }
    met = [event for event, count in counts.items() if count]
    changes = reader.swept or any(reader.scenario["forum"]["experience"][event] for event in met)
    return [*met, "leaving", "half_life_days"] if met and changes else met


def _acted(reader: RunReader) -> dict[str, bool]:
    """Say of each key that only some runs call on whether this one did."""
    scenario = reader.scenario
    steps = [step for arm in scenario["arms"].values() for step in arm["interventions"]]
    feeds = {scenario["forum"]["feed"], *(step["feed"] for step in steps if step["feed"])}
    voted = scenario["mind"]["policy"] == "fitted" and reader.has("votes")
    voted_on_sides = voted and reader.has("beliefs")
    warned = reader.count("interventions", kind="prebunk") > 0
    confirming = _notes_confirm(reader, [step["note"] for step in steps if step["note"]])
    return {
        "credulity": reader.count("beliefs", cause="end") > reader.count("beliefs", cause="start"),
        "confidence_power": reader.has("stances"),
        "length_power": reader.has("stances"),
        "label_effect": False in confirming,
        "confirmation_effect": True in confirming,
        "prebunk_effect": warned,
        "prebunk_half_life": warned,
        "upvotes_agreeing": voted_on_sides,
        "upvotes_opposed": voted_on_sides,
        "lurkers": reader.count("agents", pl.col("source").is_in(["table", "big_five"])) > 0,
        "disagreement": voted_on_sides,
        "social_influence": voted,
        "follow_rate": voted and bool(feeds - (FEEDS.keys() - BY_TIES)),
        "mute_rate": voted,
    }


def _notes_confirm(reader: RunReader, notes: list[Keys]) -> set[bool]:
    """Return True if some note took its item's side, and False if some disputed it. Either may hold, or both."""
    if not reader.count("interventions", kind="note"):
        return set()
    if not reader.count("stances", note=True):
        return {False} if all(note.get("side") is None for note in notes) else {False, True}
    sided = reader.scan("stances").filter(pl.col("side").is_in(["for", "against"]))
    item = ["variant", "seed", "arm", "post_id", "comment_id", "claim"]
    pairs = sided.filter(note=True).join(sided.filter(note=False), on=item, nulls_equal=True)
    return set(pairs.select((pl.col("side") == pl.col("side_right")).unique()).collect()["side"])
