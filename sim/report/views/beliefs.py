"""Beliefs: how positions are spread over time, how a claim travelled, and who answered whom."""

from collections.abc import Iterator, Mapping

import polars as pl

from agents.settings.population import BELIEVES_ABOVE
from sim.analysis import wording
from sim.report import blocks
from sim.report.blocks import Address, Block
from sim.report.reader import PageReader, among
from storage.tables import Row

_MOST_BELIEVERS, _MOST_AGENTS, _MOST_TIES = 300, 80, 400
_MOST_CLAIMS, _MOST_MOMENTS = 4, 100
_KINDS = ["still believes it", "no longer does", "a source"]
_SPREAD = "Each agent counts with the position that it last took. Against is below 45, and for is above 55."
_CASCADE = (
    "A dot is an agent, at the tick when it came to believe the claim. Its line leads back to the author of the item "
    f"that persuaded it. Up to {_MOST_BELIEVERS} believers are drawn, the earliest first."
)
_NETWORK = (
    f"A dot is one of the {_MOST_AGENTS} agents with most replies, coloured by its latest position. A line joins "
    f"two that answered each other, for up to {_MOST_TIES} pairs. Those who often did so lie close together."
)

_BANDS = ["strongly for", "for", "undecided", "against", "strongly against"]
_UNAWARE = "has not met it"

_STRONG = 80
_LEAN = pl.col("position") - 50
_STEPS = (_LEAN.abs() > BELIEVES_ABOVE - 50).cast(pl.Int8) + (_LEAN.abs() > _STRONG - 50).cast(pl.Int8)
_BAND = (2 - _LEAN.sign().cast(pl.Int8) * _STEPS).replace_strict(range(len(_BANDS)), _BANDS, return_dtype=pl.String)
"""The band of the column `position`."""

Spots = Mapping[str, tuple[float, float]]
_ChartsOfArms = Iterator[tuple[str, Block | None]]


def page(reader: PageReader, at: Address) -> Iterator[Block | None]:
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
    network = _ReplyNetwork(reader, at.place, arms)
    for claim in shown:
        own = beliefs.filter(claim=claim)
        yield blocks.text({"text": f"{claim}: ", "strong": True}, claims.get(claim, {}).get("statement"), style="claim")
        yield _pictures(reader, f"Positions on '{claim}' over time", _SPREAD, _spreads(reader, at.place, arms, own))
        yield _pictures(reader, f"How '{claim}' spread", _CASCADE, _cascades(reader, at.place, arms, claim))
        yield _pictures(reader, f"Who answered whom, by position on '{claim}'", _NETWORK, network.charts(own))
    yield blocks.pager(at, _MOST_CLAIMS, len(names))


def _pictures(reader: PageReader, heading: str, remark: str, charts: _ChartsOfArms) -> Block | None:
    """Set the arms' charts side by side. A saved one says in its title what it shows."""
    named = {reader.arm_name(arm): chart for arm, chart in charts if chart}
    drawn = [chart | {"heading": arm, "title": f"{heading}: {arm}"} for arm, chart in named.items()]
    return blocks.section(heading, [blocks.aside(remark), blocks.columns(drawn, "arms")]) if drawn else None


def _spreads(reader: PageReader, place: int, arms: list[str], beliefs: pl.DataFrame) -> _ChartsOfArms:
    if beliefs.is_empty():
        return
    last = beliefs["tick"].to_numpy().max()
    moments = sorted({*range(-1, last, (last + 1) // _MOST_MOMENTS + 1), last})
    agents = reader.at("agents", place).select(pl.len()).collect().item() if reader.has("agents") else 0
    for arm in arms:
        counts = _counts(beliefs.filter(arm=arm), moments)
        unaware = counts.group_by("x").agg(label=pl.lit(_UNAWARE), value=(agents - pl.sum("value")).clip(0))
        if unaware["value"].sum():
            counts = pl.concat([counts, unaware.sort("x")])
        chart = blocks.chart("shares", "", counts.to_dicts(), x="tick", y="agents", order=[*_BANDS, _UNAWARE])
        yield arm, chart


def _counts(beliefs: pl.DataFrame, moments: list[int]) -> pl.DataFrame:
    """Return how many agents are in each band at each moment: those who have entered it less those who have left."""
    moves = beliefs.select("tick", entered=_BAND, left=_BAND.shift().over("agent_id"))
    steps = pl.concat(
        moves.select("tick", label=name, value=pl.lit(n, pl.Int64)) for name, n in (("entered", 1), ("left", -1))
    )
    totals = steps.drop_nulls().group_by("label", "tick").agg(pl.sum("value")).sort("tick")
    totals = totals.with_columns(pl.col("value").cum_sum().over("label"))
    grid = (
        pl.DataFrame({"x": moments}).join(pl.DataFrame({"label": _BANDS}), how="cross").sort("x", maintain_order=True)
    )
    found = grid.join_asof(totals, left_on="x", right_on="tick", by="label", check_sortedness=False)
    return found.select("x", "label", pl.col("value").fill_null(0))


def _cascades(reader: PageReader, place: int, arms: list[str], claim: str) -> _ChartsOfArms:
    """Yield each arm's tree of who persuaded whom. A claim that all knew of from the start has none."""
    start = reader.scenario["claims"].get(claim, {}).get("start", {})
    if not reader.has("believers") or start.get("aware") == 1:
        return
    persuaded = reader.at("believers", place).filter(pl.col("generation") > 0, claim=claim)
    rows = persuaded.sort("tick", "generation", "agent_id").collect()
    for arm in arms if len(rows) else ():
        believers = rows.filter(arm=arm)
        chart = _cascade(believers.head(_MOST_BELIEVERS).to_dicts(), rows["tick"].max())
        steps = wording.counted(max(believers["generation"], default=0), "steps")
        told = f"{len(believers):,} came to believe it, in up to {steps} from a source."
        yield arm, chart and chart | {"caption": told}


def _cascade(believers: list[Row], last_tick: object) -> Block | None:
    children: dict[str, list[str]] = {}
    ticks, kinds, roots = {}, {}, []
    for row in believers:
        agent, author = row["agent_id"], row["author_id"]
        # An author that is no earlier believer is a source of its own, even if it is persuaded later.
        source = author if author in ticks else f"source {author}"
        if source not in ticks:
            ticks[source], kinds[source] = row["tick"] - 1, _KINDS[2]
            roots.append(source)
        children.setdefault(source, []).append(agent)
        ticks[agent], kinds[agent] = row["tick"], _KINDS[row["position"] <= BELIEVES_ABOVE]
    order, waiting = [], roots[::-1]
    while waiting:
        order.append(name := waiting.pop())
        waiting += children.get(name, ())
    spots = {name: (ticks[name], -place) for place, name in enumerate(order)}
    ties = [(source, agent) for source, agents in children.items() for agent in agents]
    return _graph(spots, kinds, ties, x="tick", last=last_tick, order=_KINDS, palette="believers")


def _graph(spots: Spots, labels: Mapping[str, str], ties: list[tuple[str, str]], **options: object) -> Block | None:
    points = [{"x": x, "y": y, "label": labels.get(name, _UNAWARE)} for name, (x, y) in spots.items()]
    links = [[*spots[one], *spots[other]] for one, other in ties]
    return blocks.chart("graph", "", points, links=links, **options)


class _ReplyNetwork:
    """The agents of one place that exchanged most replies. Each has the same spot in every arm."""

    def __init__(self, reader: PageReader, place: int, arms: list[str]) -> None:
        self._arms = arms
        pairs = _pairs(reader, place, arms)
        ends = pl.concat(pairs.select(agent=end, replies="replies") for end in ("one", "other"))
        degrees = ends.group_by("agent").agg(pl.sum("replies")).sort("replies", "agent", descending=True)
        busiest = degrees["agent"].head(_MOST_AGENTS)
        among_them = pairs.filter(among("one", busiest), among("other", busiest))
        self._pairs = among_them.sort("replies", "one", "other", "arm", descending=True)
        self._spots = _laid_out(self._pairs)

    def charts(self, beliefs: pl.DataFrame) -> _ChartsOfArms:
        """Yield each arm's network, given one claim's rows of `beliefs` in order of time."""
        for arm in self._arms:
            bands = dict(beliefs.filter(among("agent_id", self._spots), arm=arm).select("agent_id", band=_BAND).rows())
            ties = self._pairs.filter(arm=arm).head(_MOST_TIES).select("one", "other").rows()
            yield arm, _graph(self._spots, bands, ties, order=[*_BANDS, _UNAWARE], palette="sides")


def _pairs(reader: PageReader, place: int, arms: list[str]) -> pl.DataFrame:
    """Return how often each two agents answered each other's comments and posts."""
    if not reader.has("comments"):
        return pl.DataFrame(schema={"arm": pl.String, "one": pl.String, "other": pl.String, "replies": pl.UInt32})
    own, started = (reader.at(name, place).filter(among("arm", arms), origin="agent") for name in ("comments", "posts"))
    items = pl.concat(
        rows.select(item=_item(key), addressee="author_id")
        for rows, key in ((own, pl.col("comment_id")), (started, "/" + pl.col("post_id")))
    )
    replies = own.select("arm", "author_id", item=_item(pl.coalesce("parent_id", "/" + pl.col("post_id"))))
    ends = ("author_id", "addressee")
    edges = replies.join(items, on="item").filter(pl.col("author_id") != pl.col("addressee"))
    return edges.group_by("arm", one=pl.min_horizontal(ends), other=pl.max_horizontal(ends)).len("replies").collect()


def _item(key: pl.Expr) -> pl.Expr:
    """Name an item within its arm by a number, which takes less memory in a join."""
    return pl.concat_str("arm", key, separator=" ").hash()


def _laid_out(pairs: pl.DataFrame) -> Spots:
    import networkx  # It takes a while to import, and few runs need it.

    weights = pairs.group_by("one", "other", maintain_order=True).agg(pl.sum("replies").sqrt())
    graph = networkx.Graph()
    graph.add_weighted_edges_from(weights.iter_rows())
    spots = networkx.spring_layout(graph, seed=0) if len(graph) else {}
    return {name: (round(float(x), 3), round(float(y), 3)) for name, (x, y) in spots.items()}
