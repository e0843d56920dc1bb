"""Who follows whom when a forum opens: read from a user's file, or drawn for each seed."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import TypeAlias
from xml.etree.ElementTree import ParseError

import numpy as np
import polars as pl

from agents.draws import draws
from agents.persona.cast import Cast, agent_id
from agents.settings.claims import Claims
from agents.settings.population import NetworkSettings, PopulationSettings
from sim.forum.people.beliefs import starting_positions
from storage.errors import InputError, suggest
from storage.inputs.encodings import read_text
from storage.inputs.sheets import column_name
from storage.inputs.user_tables import read_table
from storage.tables import INTEGER, TEXT, TEXTS

Follows: TypeAlias = Mapping[str, tuple[str, ...]]
_Tie: TypeAlias = tuple[str, str]

_FOLLOWER = ("follower", "follower_id", "source", "from", "ego", "user", "user_id", "node1", "u")
_FOLLOWED = ("followed", "followee", "followee_id", "follows", "following", "target", "to", "alter", "node2", "v")
_PLAIN = (".csv", ".tsv", ".txt", ".edges", ".edgelist", "")

log = logging.getLogger("threadsim")


class Network:
    """The scenario's `population.network`, checked against its agents."""

    def __init__(self, population: PopulationSettings, cast: Cast, claims: Claims, seeds: Sequence[int]) -> None:
        assert population.network
        self._settings = settings = population.network
        self._cast = cast
        self._claims = claims
        if settings.file:
            sampled = any(part.size or part.weight or part.where for part in (population, *population.mix))
            read = _follows(self._read(settings.file, sampled=sampled or bool(population.mix)), mutual=settings.mutual)
            self.by_seed: Mapping[int, Follows] = dict.fromkeys(seeds, read)
        else:
            self.by_seed = {seed: _follows(self._drawn(seed), mutual=True) for seed in seeds}
        first = self.by_seed[seeds[0]]
        ties, alone = sum(map(len, first.values())), len(cast) - len(first)
        log.info("Network: an agent follows %.1f others on average, and %s follow nobody.", ties / len(cast), alone)

    def table(self) -> pl.LazyFrame:
        """Return the rows of `network`."""
        schema = {"seed": INTEGER, "agent_id": TEXT, "follows": TEXTS}
        rows = [(seed, agent, list(own)) for seed, follows in self.by_seed.items() for agent, own in follows.items()]
        return pl.LazyFrame(rows, schema, orient="row").explode("follows")

    def _read(self, path: Path, *, sampled: bool) -> list[_Tie]:
        """A sample of a table leaves people out, and their ties with them. Any other unknown name is a mistake."""
        ties, strangers = [], []
        for place, *names in _graph_ties(path) if _is_xml(path) else _table_ties(path, self._cast):
            follower, followed = found = [self._cast.find(name) for name in names]
            if follower and followed:
                ties.append((follower, followed))
            else:
                strangers.append(f"{place}: '{names[found.index(None)]}' is no agent")
        if strangers and not (sampled and ties):
            raise InputError(
                f"{strangers[0]}. Name people as the column population.id or their cards' `id` does, "
                f"or as a0 to {agent_id(len(self._cast) - 1)}."
            )
        if strangers:
            log.warning("%s ties lead to people who were not cast, and are left out. %s.", len(strangers), strangers[0])
        if not ties:
            raise InputError(f"{path} holds no tie.")
        return ties

    def _drawn(self, seed: int) -> Iterator[_Tie]:
        """Agents take their places at random, so that neighbours in a table are no closer than others."""
        size, random = len(self._cast), draws(seed, "", 0, "network")
        if self._settings.ties >= size:
            raise InputError(f"population.network.ties: {size} agents can have at most {size - 1} each. Lower it.")
        everybody = random.sample(range(size), size)
        if self._settings.kind == "homophily":
            within = self._settings.ties * self._settings.strength
            parts = [(group, within) for group in self._groups(seed)] + [(everybody, self._settings.ties - within)]
        else:
            parts = [(everybody, self._settings.ties)]
        for members, ties in parts:
            for one, other in _edges(self._settings, len(members), ties, random):
                yield agent_id(members[one]), agent_id(members[other])

    def _groups(self, seed: int) -> list[list[int]]:
        by, cast = self._settings.by or "", self._cast
        if by in self._claims:
            if self._claims[by].start.history:
                raise InputError(f"population.network.by: '{by}' starts from histories, after the network is drawn.")
            kinds = np.nan_to_num(np.sign(starting_positions(by, self._claims[by], cast, seed) - 50)).tolist()
        else:
            labels = [dict(trait.split("=", 1) for trait in persona.traits) for persona in cast.originals]
            known = {name for own in labels for name in own}
            by = next((name for name in (by, column_name(by)) if name in known), by)
            if by not in known:
                hint = suggest(by, known | self._claims.keys())
                raise InputError(f"population.network.by: '{by}' is no label of the agents, and no claim. {hint}")
            kinds = [labels[number % len(labels)].get(by) for number in range(len(cast))]
        groups = defaultdict(list)
        for number, kind in enumerate(kinds):
            groups[kind].append(number)
        return list(groups.values())


def _edges(settings: NetworkSettings, size: int, ties: float, random: Random) -> list[tuple[int, int]]:
    import networkx as nx

    if settings.kind == "small_world":
        return list(nx.watts_strogatz_graph(size, settings.ties, settings.rewire, random).edges)
    if settings.kind == "preferential":
        return list(nx.barabasi_albert_graph(size, settings.ties // 2, random).edges)
    return list(nx.fast_gnp_random_graph(size, ties / max(size - 1, 1), random).edges)


def _follows(ties: Iterator[_Tie] | list[_Tie], *, mutual: bool) -> Follows:
    follows = defaultdict(set)
    for follower, followed in ties:
        if follower != followed:
            follows[follower].add(followed)
            if mutual:
                follows[followed].add(follower)
    return {agent: tuple(sorted(follows[agent], key=_number)) for agent in sorted(follows, key=_number)}


def _number(agent: str) -> int:
    return int(agent[1:])


def _is_xml(path: Path) -> bool:
    return path.suffix.lower() in (".graphml", ".xml")


def _graph_ties(path: Path) -> Iterator[tuple[str, str, str]]:
    """Gephi and igraph number their nodes, and keep the user's names in `label` or `name`."""
    import networkx as nx

    try:
        graph = nx.read_graphml(path)
    except (ParseError, nx.NetworkXError, KeyError, ValueError, OSError) as error:
        raise InputError(f"{path} cannot be read as GraphML: {error}.") from None
    numbered = all(str(node).removeprefix("n").isdigit() for node in graph)
    names = {n: str(own.get("name", own.get("label", n)) if numbered else n) for n, own in graph.nodes(data=True)}
    for one, other in graph.to_directed().edges():
        yield f"{path}, the edge from {one} to {other}", names[one], names[other]


def _table_ties(path: Path, cast: Cast) -> Iterator[tuple[str, str, str]]:
    """An edge list often has no header, and then its first line is a tie like the others."""
    lines = enumerate(read_text(path).splitlines(), 1) if path.suffix.lower() in _PLAIN else iter(())
    rows = [(number, _names(line)) for number, line in lines if line.strip(" \t,;") and line[0] not in "#%"]
    if not (rows and any(map(cast.find, rows[0][1][:2]))):
        table = read_table(path, (*_FOLLOWER, *_FOLLOWED))
        follower, followed = table.find(*_FOLLOWER), table.find(*_FOLLOWED)
        columns = (follower, followed) if follower and followed else table.columns[:2]
        rows = [(row.line, [row[column] for column in columns]) for row in table.rows]
    for line, names in rows:
        if len(names) < 2 or not all(names[:2]):
            raise InputError(f"{path}, line {line}: a tie needs two names, the follower's and then the other's.")
        yield f"{path}, line {line}", names[0], names[1]


def _names(line: str) -> list[str]:
    cells = re.split(r"[,;\t]", line.partition("{")[0])
    return [cell.strip('" ') for cell in cells] if cells[1:] else line.split()
