"""A population: original personas, and any number of further agents that reuse them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from agents.draws import digest
from agents.persona import Persona
from storage.schemas.run import AGENTS

_TEMPERAMENTS = (
    "You are patient.",
    "You are quick to take offence.",
    "You are playful.",
    "You are hard to convince.",
    "You are easy-going.",
    "You are earnest.",
)
"""An agent that reuses a history gets one of these as a further innate trait. A card's traits stay as written."""
_NEW = "You are new to this forum, and hardly anyone here knows you."


def agent_id(number: int) -> str:
    """Return the id of the agent at a position in the cast."""
    return f"a{number}"


class Cast:
    """Agents `a0`, `a1` and so on. Those that reuse a history are a few numbers each until they are asked for.

    The ids of the `originals` must be `agent_id` of their positions. `seed` samples the traits of further agents, and a
    larger cast has a smaller one's agents. The last `newcomers` borrow a manner, and have no standing in the forum.
    """

    def __init__(
        self, originals: Sequence[Persona], size: int | None = None, seed: int = 0, newcomers: int = 0
    ) -> None:
        self.originals = tuple(originals)
        self._size = max(size or 0, len(originals))
        self._seed = seed
        self._newcomers = newcomers
        self._persona = lru_cache(maxsize=4096)(self._make)

    def __reduce__(self) -> tuple[Any, ...]:
        return Cast, (self.originals, self._size, self._seed, self._newcomers)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, identifier: str) -> Persona:
        return self._persona(identifier)

    def _make(self, identifier: str) -> Persona:
        number = int(identifier[1:])
        original = self.originals[number % len(self.originals)]
        if number < len(self.originals):
            return original
        own = self._numbers[number]
        temperament = (_TEMPERAMENTS[own["temperament"]],) if original.source == "corpus" else ()
        return replace(
            original,
            agent_id=identifier,
            reuses=original.source_agent_id,
            innate=(*original.innate, *temperament),
            circumstances=(_NEW,) if self.is_newcomer(identifier) else original.circumstances,
            activity=float(own["activity"]),
            reactivity=float(own["reactivity"]),
            baseline=replace(original.baseline, affect=float(own["baseline_affect"])),
        )

    def is_newcomer(self, identifier: str) -> bool:
        """Tell whether an agent is a stranger to the forum."""
        return int(identifier[1:]) >= self._size - self._newcomers

    def find(self, name: str) -> str | None:
        """Return the agent that a user's name stands for: its id in a table or on a card, or else its `agent_id`."""
        known = re.fullmatch(r"a(0|[1-9][0-9]*)", name) and int(name[1:]) < self._size
        return self._by_source_id.get(name) or (name if known else None)

    @cached_property
    def _by_source_id(self) -> dict[str, str]:
        return {name: p.agent_id for p in self.originals[::-1] if (name := p.source_id or p.source_author_id)}

    def recast(self, originals: Sequence[Persona]) -> "Cast":
        """Return the same population with changed originals."""
        return Cast(originals, self._size, self._seed, self._newcomers)

    @property
    def activity(self) -> NDArray[np.float64]:
        """Each agent's activity, by position."""
        return self._numbers["activity"]

    def table(self) -> pl.DataFrame:
        """Return the `agents` table."""
        rows = AGENTS.frame([{**vars(p), "history_size": len(p.history)} for p in self.originals])
        number = pl.int_range(pl.len())
        further = number >= len(self.originals)
        temperament = pl.Series(_TEMPERAMENTS).gather(self._numbers["temperament"].copy())
        return rows[np.arange(self._size) % len(rows)].with_columns(
            *(pl.Series(name, self._numbers[name].copy()) for name in ("activity", "reactivity", "baseline_affect")),
            agent_id=pl.format("a{}", number),
            reuses=pl.when(further).then(pl.coalesce("reuses", "agent_id")).otherwise("reuses"),
            innate=pl.when(further, pl.col("source") == "corpus")
            .then(pl.concat_list("innate", pl.lit(temperament)))
            .otherwise("innate"),
            circumstances=pl.when(number >= self._size - self._newcomers)
            .then(pl.lit([_NEW]))
            .otherwise("circumstances"),
        )

    @cached_property
    def _numbers(self) -> NDArray[Any]:
        noise = np.random.default_rng(digest(self._seed, "variation")).standard_normal((self._size, 4))
        noise[: len(self.originals)] = 0
        source = np.resize([(p.activity, p.reactivity, p.baseline.affect) for p in self.originals], (self._size, 3))
        columns = {
            "activity": source[:, 0] * np.exp(0.3 * noise[:, 0]),
            "reactivity": source[:, 1] * np.exp(0.25 * noise[:, 1]),
            "baseline_affect": np.clip(source[:, 2] + 0.6 * noise[:, 2], 0, 10),
            "temperament": (np.abs(noise[:, 3]) * 1e6).astype(np.int64) % len(_TEMPERAMENTS),
        }
        return pl.DataFrame(columns).to_numpy(structured=True)
