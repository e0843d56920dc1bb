"""Beliefs: how positions are spread over time, how a claim travelled, and who answered whom."""

from collections.abc import Iterator, Mapping
from itertools import product

import polars as pl

from agents.settings.population import BELIEVES_ABOVE
from sim.analysis import wording
from sim.forum.metrics.arms import replies
from sim.forum.metrics.beliefs_and_rumours import chains
from sim.report import blocks
from sim.report.blocks import Address, Block
from sim.report.reader import PageReader, among
from sim.report.views.threads import Items
from storage.tables import Row

_MOST_BELIEVERS, _MOST_AGENTS, _MOST_TIES = 300, 80, 400
_MOST_CLAIMS, _MOST_MOMENTS = 4, 100
_KINDS = ["still believes it", "no longer does", "passed it on, not believing", "a source"]
_BELIEVER, _LAPSED, _DOUBTER, _SOURCE = _KINDS
_SPREAD = "Each agent counts with the position that it last took. Against is below 45, and for is above 55."
_HOW_TO_TRACE = " Click a dot, or pick a name, to read the chain from its source."
_CASCADE = (
    "A dot is an agent, at the tick when it came to believe the claim. Its line leads back to the author of the item "
    f"that persuaded it.{_HOW_TO_TRACE}"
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
    names = list(dict.fromkeys([*claims, *beliefs["claim"]]))
    shown = names[at.start : at.start + _MOST_CLAIMS]
    yield blocks.title("Beliefs")
    yield blocks.columns([reader.place_picker(at)], "controls")
    which = wording.part_of(at.start, len(shown), len(names), "claims")
    source = "a model's private answers" if reader.scenario["mind"]["beliefs"] == "model" else "the fitted rule"
    yield blocks.aside(f"{which} in {reader.place_name(at.place)}. Positions come from {source}.")
    network = _ReplyNetwork(reader, at.place)
    for claim in shown:
        own = beliefs.filter(claim=claim)
        yield blocks.text({"text": f"{claim}: ", "strong": True}, claims.get(claim, {}).get("statement"), style="claim")
        for heading, remark, charts in (
            (f"Positions on '{claim}' over time", _SPREAD, _spreads(reader, at.place, own)),
            (f"How '{claim}' spread", _CASCADE, _cascades(reader, at.place, claim, own)),
            (f"Who answered whom, by position on '{claim}'", _NETWORK, network.charts(own)),
        ):
            yield _pictures(reader, at.place, heading, remark, charts)
    yield blocks.pager(at, _MOST_CLAIMS, len(names))


def _pictures(reader: PageReader, place: int, heading: str, remark: str, charts: _ChartsOfArms) -> Block | None:
    """Set the arms' charts side by side. A saved one says in its title what it shows."""
    named = {reader.arm_name(arm): chart for arm, chart in charts if chart}
    basis = f"It shows {reader.place_name(place)}. {remark.removesuffix(_HOW_TO_TRACE)}"
    drawn = [chart | {"heading": arm, "title": f"{heading}: {arm}", "basis": basis} for arm, chart in named.items()]
    return blocks.section(heading, [blocks.aside(remark), blocks.columns(drawn, "arms")]) if drawn else None


def _spreads(reader: PageReader, place: int, beliefs: pl.DataFrame) -> _ChartsOfArms:
    if beliefs.is_empty():
        return
    last = int(beliefs["tick"].to_numpy().max())
    moments = sorted({*range(-1, last, (last + 1) // _MOST_MOMENTS + 1), last})
    agents = reader.at("agents", place).select(pl.len()).collect().item()
    for arm in reader.arms:
        counts = _counts(beliefs.filter(arm=arm), moments)
        unaware = counts.group_by("x").agg(label=pl.lit(_UNAWARE), value=(agents - pl.sum("value")).clip(0))
        if unaware["value"].sum():
            counts = pl.concat([counts, unaware.sort("x")])
        yield arm, blocks.chart("shares", "", counts.to_dicts(), x="tick", y="agents", order=[*_BANDS, _UNAWARE])


def _counts(beliefs: pl.DataFrame, moments: list[int]) -> pl.DataFrame:
    """Return how many agents are in each band at each moment: those who have entered it less those who have left."""
    moves = beliefs.select("tick", entered=_BAND, left=_BAND.shift().over("agent_id"))
    steps = pl.concat(
        moves.select("tick", label=name, value=pl.lit(n, pl.Int64)) for name, n in (("entered", 1), ("left", -1))
    )
    totals = steps.drop_nulls().group_by("label", "tick").agg(pl.sum("value")).sort("tick")
    totals = totals.with_columns(pl.col("value").cum_sum().over("label"))
    grid = pl.DataFrame(list(product(moments, _BANDS)), ["x", "label"], orient="row")
    found = grid.join_asof(totals, left_on="x", right_on="tick", by="label", check_sortedness=False)
    return found.select("x", "label", pl.col("value").fill_null(0))


def links_of(reader: PageReader, place: int, *conditions: pl.Expr) -> pl.DataFrame:
    """Return the links of one place's chains, of those rows of `beliefs` that meet conditions."""
    beliefs = reader.at("beliefs", place).filter(*conditions)
    return chains(beliefs, reader.at("posts", place), reader.at("comments", place))


def what_it_did(link: Row) -> str:
    """Say what an agent did in one link of a chain, which stands below its item."""
    if link["cause"] == "start":
        return f"stood at {link['position']:.1f} of 100 from the start."
    if link["plants"]:
        return f"had it planted under its name at tick {link['tick']}."
    taken = "came to believe it" if link["believes"] else "met the claim without believing it"
    return f"read this at tick {link['tick']}, and {taken} ({link['position']:.1f} of 100)."


def _cascades(reader: PageReader, place: int, claim: str, beliefs: pl.DataFrame) -> _ChartsOfArms:
    """Yield each arm's tree of who persuaded whom. A claim that all knew of from the start has none."""
    if reader.scenario["claims"].get(claim, {}).get("start", {}).get("aware") == 1:
        return
    links = links_of(reader, place, pl.col("claim") == claim)
    persuaded = links.filter("believes", pl.col("generation") > 0)
    for arm in reader.arms:
        believers = persuaded.filter(arm=arm)
        drawn = believers["link"].head(reader.in_each_arm(_MOST_BELIEVERS))
        if steps := _with_ancestors(links, drawn):
            ends = dict(beliefs.filter(arm=arm).select("agent_id", "position").iter_rows())
            furthest = wording.counted(max(believers["generation"]), "steps")
            cut = f" The first {len(drawn)} are drawn." if len(drawn) < len(believers) else ""
            caption = f"{len(believers):,} came to believe it, in up to {furthest} from a source.{cut}"
            yield arm, _cascade(reader, place, steps, ends, caption=caption, last=persuaded["tick"].max())


def _with_ancestors(links: pl.DataFrame, some: pl.Series) -> list[Row]:
    rows: dict[int, Row] = {}
    for link in some:
        while link is not None and link not in rows:
            rows[link] = links.row(link, named=True)
            link = rows[link]["parent"]
    return [rows[link] for link in sorted(rows)]


def _cascade(reader: PageReader, place: int, steps: list[Row], ends: Row, **options: object) -> Block | None:
    """Return a tree as web/cascade.js takes it. An item that leads back to no agent is a point of its own."""
    items, names = Items.named_in(reader, place, steps), reader.names(place, (step["agent_id"] for step in steps))
    points, quotes = {}, {}
    for step in steps:
        item = step["generation"] and f"{step['post_id']}/{step['comment_id'] or ''}"
        parent = None if step["parent"] is None else str(step["parent"])
        if item:
            quotes[item] = items.quote(step)
        if parent is None and step["generation"]:
            parent = item
            source = {"who": items.author(step), "did": "is the source.", "label": _SOURCE}
            points[item] = {"id": item, "parent": None, "x": step["written"], **source}
        if not (step["believes"] or step["plants"]):
            label = _DOUBTER
        else:
            label = _SOURCE if parent is None else _BELIEVER if ends[step["agent_id"]] > BELIEVES_ABOVE else _LAPSED
        name = str(step["link"])
        told = {"who": blocks.agent_link(step["agent_id"], place, names), "did": what_it_did(step), "item": item}
        points[name] = {"id": name, "parent": parent, "x": step["tick"], "label": label, **told}
    looks = {"x": "tick", "order": _KINDS, "palette": "believers"}
    return blocks.chart("graph", "", list(points.values()), items=quotes, **looks, **options)


class _ReplyNetwork:
    """The agents of one place that exchanged most replies. Each has the same spot in every arm."""

    def __init__(self, reader: PageReader, place: int) -> None:
        self._arms = reader.arms
        answered, sides = replies(reader.at("posts", place), reader.at("comments", place)), ("author_id", "addressee")
        pairs = answered.group_by("arm", one=pl.min_horizontal(sides), other=pl.max_horizontal(sides))
        counts = pairs.len("replies").collect()
        ends = pl.concat(counts.select(agent=end, replies="replies") for end in ("one", "other"))
        degrees = ends.group_by("agent").agg(pl.sum("replies")).sort("replies", "agent", descending=True)
        busiest = degrees["agent"].head(_MOST_AGENTS)
        among_them = counts.filter(among("one", busiest), among("other", busiest))
        self._pairs = among_them.sort("replies", "one", "other", "arm", descending=True)
        self._spots = _laid_out(self._pairs)
        self._names = reader.names(place, self._spots)

    def charts(self, beliefs: pl.DataFrame) -> _ChartsOfArms:
        """Yield each arm's network, given one claim's rows of `beliefs` in order of time."""
        for arm in self._arms:
            bands = dict(beliefs.filter(among("agent_id", self._spots), arm=arm).select("agent_id", band=_BAND).rows())
            ties = self._pairs.filter(arm=arm).head(_MOST_TIES).select("one", "other").rows()
            links = [[*self._spots[one], *self._spots[other]] for one, other in ties]
            points = [
                {"x": x, "y": y, "label": bands.get(agent, _UNAWARE), "name": self._names.get(agent, agent)}
                for agent, (x, y) in self._spots.items()
            ]
            yield arm, blocks.chart("graph", "", points, links=links, order=[*_BANDS, _UNAWARE])


def _laid_out(pairs: pl.DataFrame) -> Spots:
    import networkx  # It takes a while to import, and few runs need it.

    weights = pairs.group_by("one", "other", maintain_order=True).agg(pl.sum("replies").sqrt())
    graph = networkx.Graph()
    graph.add_weighted_edges_from(weights.iter_rows())
    spots = networkx.spring_layout(graph, seed=0) if len(graph) else {}
    return {name: (round(float(x), 3), round(float(y), 3)) for name, (x, y) in spots.items()}
