"""Beliefs: how positions are spread over time, how a claim travelled, and who answered whom."""

from collections.abc import Iterator

import polars as pl

from sim.report import blocks, wording
from sim.report.address import Address
from sim.report.blocks import Block
from sim.report.reader import RunReader
from sim.report.views import graphs
from sim.report.views.sides import BAND, BANDS, UNAWARE

_MOST_CLAIMS, _MOST_MOMENTS = 4, 100


def page(reader: RunReader, at: Address) -> Iterator[Block | None]:
    """Yield the pictures of one place's claims."""
    rows = reader.at("beliefs", at.place).select("arm", "tick", "agent_id", "claim", "position", "cause")
    beliefs, claims = rows.sort("tick", maintain_order=True).collect(), reader.scenario["claims"]
    arms = reader.arms[: reader.limits.arms]
    names = list(dict.fromkeys([*claims, *beliefs["claim"]]))
    shown = names[at.start : at.start + _MOST_CLAIMS]
    yield blocks.title("Beliefs")
    yield blocks.columns([reader.place_picker(at)], "controls")
    which = wording.part_of(at.start, len(shown), len(names), "claims")
    some = f", in the first {len(arms)} of {len(reader.arms)} arms" if len(arms) < len(reader.arms) else ""
    source = "a model's private answers" if reader.scenario["mind"]["beliefs"] == "model" else "the fitted rule"
    yield blocks.aside(f"{which} in {reader.place_name(at.place)}{some}. Positions come from {source}.")
    network = graphs.ReplyNetwork(reader, at.place, arms)
    for claim in shown:
        own = beliefs.filter(claim=claim)
        yield blocks.text({"text": f"{claim}: ", "strong": True}, claims.get(claim, {}).get("statement"), style="claim")
        yield _pictures(f"Positions on '{claim}' over time", _SPREAD, _spreads(reader, at.place, arms, own))
        yield _pictures(f"How '{claim}' spread", graphs.CASCADE, graphs.cascades(reader, at.place, arms, claim))
        yield _pictures(f"Who answered whom, by position on '{claim}'", network.remark, network.charts(own))
    yield blocks.pager(at, _MOST_CLAIMS, len(names))


def _pictures(heading: str, remark: str, charts: Iterator[tuple[str, Block | None]]) -> Block | None:
    """Set the arms' charts side by side. A saved one says in its title what it shows."""
    drawn = [chart | {"heading": arm, "title": f"{heading}: {arm}"} for arm, chart in charts if chart]
    return blocks.section(heading, [blocks.aside(remark), blocks.columns(drawn, "arms")]) if drawn else None


_SPREAD = "Each agent counts with the position that it last took. Against is below 45, and for is above 55."


def _spreads(
    reader: RunReader, place: int, arms: list[str], beliefs: pl.DataFrame
) -> Iterator[tuple[str, Block | None]]:
    if beliefs.is_empty():
        return
    last = beliefs["tick"].to_numpy().max()
    moments = sorted({*range(-1, last, (last + 1) // _MOST_MOMENTS + 1), last})
    agents = reader.at("agents", place).select(pl.len()).collect().item() if reader.has("agents") else 0
    for arm in arms:
        counts = _counts(beliefs.filter(arm=arm), moments)
        unaware = counts.group_by("x").agg(label=pl.lit(UNAWARE), value=(agents - pl.sum("value")).clip(0))
        if unaware["value"].sum():
            counts = pl.concat([counts, unaware.sort("x")])
        chart = blocks.chart("shares", "", counts.to_dicts(), x="tick", y="agents", order=[*BANDS, UNAWARE])
        yield reader.arm_name(arm), chart


def _counts(beliefs: pl.DataFrame, moments: list[int]) -> pl.DataFrame:
    """Return how many agents are in each band at each moment: those who have entered it less those who have left."""
    moves = beliefs.select("tick", entered=BAND, left=BAND.shift().over("agent_id"))
    steps = pl.concat(
        moves.select("tick", label=name, value=pl.lit(n, pl.Int64)) for name, n in (("entered", 1), ("left", -1))
    )
    totals = steps.drop_nulls().group_by("label", "tick").agg(pl.sum("value")).sort("tick")
    totals = totals.with_columns(pl.col("value").cum_sum().over("label"))
    grid = pl.DataFrame({"x": moments}).join(pl.DataFrame({"label": BANDS}), how="cross").sort("x", maintain_order=True)
    found = grid.join_asof(totals, left_on="x", right_on="tick", by="label", check_sortedness=False)
    return found.select("x", "label", pl.col("value").fill_null(0))
