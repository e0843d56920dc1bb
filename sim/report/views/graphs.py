"""Pictures of dots and lines: the cascade of a claim, and the network of replies."""

from collections.abc import Iterator, Mapping

import polars as pl

from agents.settings.beliefs import BELIEVES_ABOVE
from sim.report import blocks, wording
from sim.report.blocks import Block
from sim.report.reader import RunReader, among
from sim.report.views.sides import BAND, BANDS, UNAWARE
from storage.tables import Row

_MOST_BELIEVERS, _MOST_AGENTS, _MOST_TIES = 300, 80, 400
_KINDS = ["still believes it", "no longer does", "a source"]
CASCADE = (
    "A dot is an agent, at the tick when it came to believe the claim. Its line leads back to the author of the item "
    f"that persuaded it. Up to {_MOST_BELIEVERS} believers are drawn, the earliest first."
)

Spots = Mapping[str, tuple[float, float]]


def cascades(reader: RunReader, place: int, arms: list[str], claim: str) -> Iterator[tuple[str, Block | None]]:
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
        yield reader.arm_name(arm), chart and chart | {"caption": told}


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
    points = [{"x": x, "y": y, "label": labels.get(name, UNAWARE)} for name, (x, y) in spots.items()]
    links = [[*spots[one], *spots[other]] for one, other in ties]
    return blocks.chart("graph", "", points, links=links, **options)


class ReplyNetwork:
    """The agents of one place that exchanged most replies. Each has the same spot in every arm."""

    remark = (
        f"A dot is one of the {_MOST_AGENTS} agents with most replies, coloured by its latest position. A line joins "
        f"two that answered each other, for up to {_MOST_TIES} pairs. Those who often did so lie close together."
    )

    def __init__(self, reader: RunReader, place: int, arms: list[str]) -> None:
        self._reader, self._arms = reader, arms
        pairs = _pairs(reader, place, arms)
        ends = pl.concat(pairs.select(agent=end, replies="replies") for end in ("one", "other"))
        degrees = ends.group_by("agent").agg(pl.sum("replies")).sort("replies", "agent", descending=True)
        busiest = degrees["agent"].head(_MOST_AGENTS)
        among_them = pairs.filter(among("one", busiest), among("other", busiest))
        self._pairs = among_them.sort("replies", "one", "other", "arm", descending=True)
        self._spots = _laid_out(self._pairs)

    def charts(self, beliefs: pl.DataFrame) -> Iterator[tuple[str, Block | None]]:
        """Yield each arm's network, given one claim's rows of `beliefs` in order of time."""
        for arm in self._arms:
            bands = dict(beliefs.filter(among("agent_id", self._spots), arm=arm).select("agent_id", band=BAND).rows())
            ties = self._pairs.filter(arm=arm).head(_MOST_TIES).select("one", "other").rows()
            yield self._reader.arm_name(arm), _graph(self._spots, bands, ties, order=[*BANDS, UNAWARE], palette="sides")


def _pairs(reader: RunReader, place: int, arms: list[str]) -> pl.DataFrame:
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
