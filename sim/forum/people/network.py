"""Who follows whom when a forum opens: read from a user's file, or drawn for each seed."""

import csv
import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeAlias
from xml.etree.ElementTree import ParseError

import numpy as np
import polars as pl

from agents.draws import draws
from agents.persona.cast import Cast, agent_id
from agents.settings.claims import Claims
from agents.settings.population import NetworkSettings, PopulationSettings
from sim.forum.people.beliefs import starting_positions
from sim.forum.settings import check_known
from storage.errors import InputError
from storage.inputs.encodings import read_bytes, read_text
from storage.inputs.sheets import binary_kind, column_name
from storage.inputs.user_tables import read_table
from storage.tables import INTEGER, TEXT, TEXTS

Follows: TypeAlias = Mapping[str, tuple[str, ...]]
_Tie: TypeAlias = tuple[str, str]
_Named: TypeAlias = tuple[str, str, str]
"""Where a tie stands in its file, and the names of the follower and the followed."""

_FOLLOWER = ("follower", "followers", "followed_by", "source", "src", "from", "ego", "sender")
_FOLLOWED = ("followed", "followee", "follows", "following", "target", "dst", "to", "alter", "receiver")
_ABOUT_A_TIE = ("", "id", "weight", "value", "type", "label", "directed", "time", "timestamp", "date")
_ZERO = re.compile(r"|0([.,]0+(e\+00)?)?")
_GRAPHS: Mapping[str, tuple[str, str, Mapping[str, str]]] = {
    **dict.fromkeys((".graphml", ".xml"), ("GraphML", "read_graphml", {})),
    ".gexf": ("GEXF", "read_gexf", {}),
    ".gml": ("GML", "read_gml", {"label": "id"}),
    ".net": ("Pajek", "read_pajek", {}),
}

log = logging.getLogger("threadsim")


def networks_of(population: PopulationSettings, cast: Cast, claims: Claims, seeds: Sequence[int]) -> dict[int, Follows]:
    """Return each seed's network, checked against the agents; nothing without `population.network`."""
    if not (settings := population.network):
        return {}
    if settings.file:
        sampled = bool(population.size or population.weight or population.where or population.mix)
        ties = _read(settings.file, cast, settings.columns, sampled=sampled)
        networks = dict.fromkeys(seeds, _follows(ties, mutual=settings.mutual))
    else:
        networks = {seed: _follows(_drawn(settings, cast, claims, seed), mutual=True) for seed in seeds}
    log.info("Network: %s", _described(networks[seeds[0]], cast))
    return networks


def network_table(networks: Mapping[int, Follows]) -> pl.LazyFrame:
    """Return the rows of `network`."""
    rows = [(seed, agent, list(own)) for seed, follows in networks.items() for agent, own in follows.items()]
    return pl.LazyFrame(rows, {"seed": INTEGER, "agent_id": TEXT, "follows": TEXTS}, orient="row").explode("follows")


def _read(path: Path, cast: Cast, columns: Sequence[str], *, sampled: bool) -> list[_Tie]:
    """A sample of a table leaves people out, and their ties with them. Any other unknown name is a mistake."""
    ties, strangers = [], []
    named = _graph_ties(path, cast) if path.suffix.lower() in _GRAPHS else _listed_ties(path, cast, columns)
    for place, *names in named:
        follower, followed = found = [_agent(cast, name) for name in names]
        if follower and followed:
            ties.append((follower, followed))
        else:
            strangers.append(f"{place}: '{names[found.index(None)]}' is no agent")
    if strangers and not (sampled and ties):
        raise InputError(
            f"{strangers[0]}. Name people as the column population.id or their cards' `id` does, "
            f"or as a0 to {agent_id(len(cast) - 1)}."
        )
    if strangers:
        log.warning("%s ties lead to people who were not cast, and are left out. %s.", len(strangers), strangers[0])
    if not ties:
        raise InputError(f"{path} holds no tie.")
    return ties


def _drawn(settings: NetworkSettings, cast: Cast, claims: Claims, seed: int) -> Iterator[_Tie]:
    """Agents take their places at random, so that neighbours in a table are no closer than others."""
    import networkx as nx

    size, random = len(cast), draws(seed, "", 0, "network")
    if settings.ties >= size:
        raise InputError(f"population.network.ties: {size} agents can have at most {size - 1} each. Lower it.")
    everybody, groups, within = random.sample(range(size), size), defaultdict(list), 0.0
    if settings.kind == "homophily":
        within = settings.ties * settings.strength
        for number, kind in enumerate(_kinds(settings.by or "", cast, claims, seed)):
            groups[kind].append(number)
    for members, ties in [*((group, within) for group in groups.values()), (everybody, settings.ties - within)]:
        if settings.kind == "small_world":
            graph = nx.watts_strogatz_graph(size, settings.ties, settings.rewire, random)
        elif settings.kind == "preferential":
            graph = nx.barabasi_albert_graph(size, settings.ties // 2, random)
        else:
            graph = nx.fast_gnp_random_graph(len(members), ties / max(len(members) - 1, 1), random)
        for one, other in graph.edges:
            yield agent_id(members[one]), agent_id(members[other])


def _kinds(by: str, cast: Cast, claims: Claims, seed: int) -> list[object]:
    """Return each agent's side of a claim, or its value of a label."""
    if by in claims:
        if claims[by].start.history:
            raise InputError(f"population.network.by: '{by}' starts from histories, after the network is drawn.")
        return list(np.nan_to_num(np.sign(starting_positions(by, claims[by], cast, seed) - 50)).tolist())
    labels = [dict(trait.split("=", 1) for trait in persona.traits) for persona in cast.originals]
    known = {name for own in labels for name in own}
    by = next((name for name in (by, column_name(by)) if name in known), by)
    check_known(by, known | claims.keys(), f"population.network.by: '{by}' is no label of the agents, and no claim.")
    return [labels[number % len(labels)].get(by) for number in range(len(cast))]


def _described(follows: Follows, cast: Cast) -> str:
    """Show a tie that runs one way, if there is one, so that a user sees which way the file was read."""
    ties = {(one, other) for one, others in follows.items() for other in others}
    one_way = [tie for tie in ties if tie[::-1] not in ties]
    shown = " follows ".join(cast[agent].source_id or agent for agent in min(one_way, default=()))
    ways = f'{len(one_way):,} run one way only, such as "{shown}"' if one_way else "All run both ways"
    return f"{len(ties):,} ties from one agent to another. {ways}. Following nobody: {len(cast) - len(follows):,}."


def _follows(ties: Iterable[_Tie], *, mutual: bool) -> Follows:
    follows = defaultdict(set)
    for follower, followed in ties:
        if follower != followed:
            follows[follower].add(followed)
            if mutual:
                follows[followed].add(follower)
    in_order = partial(sorted, key=lambda agent: int(agent[1:]))
    return {agent: tuple(in_order(follows[agent])) for agent in in_order(follows)}


def _graph_ties(path: Path, cast: Cast) -> Iterator[_Named]:
    """Gephi and igraph keep the user's names in the nodes' `name`, `label` or ids: whichever names most agents."""
    import networkx as nx

    kind, reader, options = _GRAPHS[path.suffix.lower()]
    if kind == "Pajek" and re.search(r"(?ims)^\*(arcs|edges)(list|.*^\*[^\n]*\s+\d)|^\*matrix", read_text(path)):
        raise InputError(f"{path}: only one section of *Arcs or *Edges can be read. Save the network as GraphML.")
    try:
        graph = getattr(nx, reader)(path, **options)
    except (ParseError, nx.NetworkXError, LookupError, ValueError, AttributeError, OSError) as error:
        raise InputError(f"{path} cannot be read as {kind}: {error}.") from None
    namings = [{node: str(own.get(key, node)) for node, own in graph.nodes.items()} for key in ("name", "label", None)]
    names = max(namings, key=lambda naming: sum(bool(_agent(cast, name)) for name in naming.values()))
    for one, other in graph.to_directed().edges():
        yield f"{path}, the edge from {one} to {other}", names[one], names[other]


def _listed_ties(path: Path, cast: Cast, columns: Sequence[str]) -> Iterator[_Named]:
    """Read a list of ties. What stands above its first line of agents or of numbers is a title or the header."""
    rows, undirected = _rows(path, cast, columns)
    lines = list(rows.values())
    width = max(map(len, lines), default=0)
    if len(lines) == width > 2 and all(any(map(_ZERO.fullmatch, cells[1:])) for cells in lines[1:]) and not columns:
        raise InputError(f"{path} is a matrix. Save it as GraphML, or as a list with one tie in each line.")
    are_ties = [any(_agent(cast, cell) for cell in cells) or "".join(cells).isdigit() for cells in lines]
    first = are_ties.index(True) if any(are_ties) else max(len(lines) - 1, 0)
    header = _header(lines[:first], lines[first]) if lines else []
    above = lines.index(header) + 1 if header else first
    header = [column_name(cell) for cell in header]
    if header and lines[above][0] == "1" and len(lines[above]) > len(header):
        header.insert(0, "")  # R numbers its rows, under no name.
    places = _places(path, header, columns) if header or columns else _places_without_header(path, lines[above:], cast)
    for line, cells in list(rows.items())[above:]:
        follower, *followed = (cells[place] if place < len(cells) else "" for place in places)
        about = dict(zip(header, map(str.lower, cells), strict=False))
        if not follower or followed == [""]:
            raise InputError(f"{path}, line {line}: a tie needs two names, the follower's and then the other's.")
        for other in () if _ZERO.fullmatch(about.get("weight") or "1") else filter(None, followed):
            yield f"{path}, line {line}", follower, other
            if undirected or "undirected" in about.values() or about.get("directed") in ("false", "0"):
                yield f"{path}, line {line}", other, follower


def _rows(path: Path, cast: Cast, columns: Sequence[str]) -> tuple[dict[int, list[str]], bool]:
    """Return each line's cells, and whether a comment calls the ties undirected, as those of SNAP and KONECT do."""
    if binary_kind(read_bytes(path)):
        table = read_table(path, (*columns, *_FOLLOWER, *_FOLLOWED))
        # A sheet without a header has its first tie in that place.
        spelled = {column_name(persona.source_id or ""): persona.source_id for persona in cast.originals}
        first = [spelled.get(column) or column for column in table.columns]
        return {0: first} | {row.line: [row[column] for column in table.columns] for row in table.rows}, False
    text, rows = read_text(path), {}
    lines = {n: line.partition("{")[0] for n, line in enumerate(text.splitlines(), 1) if line.strip(" \t,;")}
    marks = (mark for mark in "\t;,|" if 2 * sum(mark in line for line in lines.values()) >= len(lines))
    split = partial(csv.reader, delimiter=next(marks, " "), skipinitialspace=True)
    for number, line in lines.items():
        cells = [cell.strip() for cell in next(split([line.strip("#% ")]), [])] or [""]
        if not line.startswith(("#", "%", "```")) or (len(cells) < 4 and {0, 1} <= set(map(_side, cells))):
            rows[number] = cells
    return rows, bool(re.search(r"(?im)^[#%].*\b(undirected|sym|symmetric)\b", text))


def _header(above: Sequence[list[str]], tie: list[str]) -> list[str]:
    """Return the line that names the columns. A title has another width, or names fewer that are known."""
    wide = [cells for cells in above if len(cells) > 1 and abs(len(cells) - len(tie)) <= 1]
    return max(wide, key=lambda cells: sum(_side(cell) is not None for cell in cells), default=[])


def _side(column: str) -> int | None:
    """Return 0 for the column of those who follow, and 1 for that of the followed."""
    role = re.sub(r"(_?(id|name|node|user|account|screen))+$", "", column_name(column))
    return next((side for side, names in enumerate((_FOLLOWER, _FOLLOWED)) if role in names), None)


def _places(path: Path, header: list[str], columns: Sequence[str]) -> list[int]:
    """Return the place of the follower's column, and those of the followed. Order counts only where no name tells."""
    for column in columns:
        problem = f"population.network.columns: {path} has no column '{column}'."
        check_known(column_name(column), header, problem, "Give it a header.")
    if columns:
        return [header.index(column_name(column)) for column in columns]
    sides = {place: _side(name) for place, name in enumerate(header) if name not in _ABOUT_A_TIE}
    if {0, 1} <= set(sides.values()):
        sides = {place: side for place, side in sides.items() if side is not None}
    if len(sides) != 2 or set(sides.values()) in ({0}, {1}):
        raise InputError(
            f"{path}: its columns {', '.join(filter(None, header))} do not say who follows whom. Name the follower's "
            f"and then the other's, as in `network: {{file: {path.name}, columns: [who, whom]}}`."
        )
    return sorted(sides, key=lambda place: 0.5 if (side := sides[place]) is None else side)


def _places_without_header(path: Path, lines: Sequence[list[str]], cast: Cast) -> list[int]:
    """A third number in every line is a weight. Further names are ties only if the file's ending says so."""
    if path.suffix.lower() == ".adjlist":
        return list(range(max([3, *map(len, lines)])))
    further = [list(filter(None, cells[2:])) for cells in lines]
    weighted = all(len(cells) == 1 and not any(map(str.isalpha, cells[0])) for cells in further)
    if not weighted and any(_agent(cast, cells[-1]) for cells in further if cells):
        raise InputError(
            f"{path} has lines with more than two names. If the first follows all the others, give the file the "
            "ending .adjlist. Otherwise give it a header, such as follower,followed,weight."
        )
    return [0, 1]


def _agent(cast: Cast, name: str) -> str | None:
    """pandas writes a column of ids that once had a gap as 102.0."""
    return cast.find(name) or cast.find(name.removesuffix(".0"))
