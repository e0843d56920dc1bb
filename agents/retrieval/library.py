"""A character's library: its utterances and its graph of facts, searched by BM25 and embeddings together."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from agents.draws import digest
from agents.persona import Persona
from agents.persona.profile import Lore, Passage, Relation, Utterance
from agents.prose import keywords, name_pattern
from agents.retrieval.history import lore_of, style_of
from agents.retrieval.recall import Document, Recall
from agents.settings.mind import TtmSettings


class Shelf:
    """Texts to search among.

    BM25 is counted here, from these texts alone. Qdrant's own would count over the whole collection, and so
    let other agents' texts change a ranking.
    """

    def __init__(self, passages: Sequence[Passage], keyword_weight: float) -> None:
        import bm25s  # Few runs need it, and it is slow to import.

        self.texts = [passage.text for passage in passages]
        self._weight = keyword_weight
        self._owner = f"shelf-{digest(*self.texts):x}"
        self._documents = [Document(str(n), p.text, {"text": p.text, "at": p.at}) for n, p in enumerate(passages)]
        self._index = bm25s.BM25(dtype="float64")
        if self.texts:
            self._index.index([keywords(text) or [""] for text in self.texts], show_progress=False)

    def __len__(self) -> int:
        return len(self.texts)

    def bm25(self, query: str) -> NDArray[np.float64]:
        """Return each text's BM25 score."""
        return np.asarray(self._index.get_scores_from_ids(self._index.get_tokens_ids(sorted(set(keywords(query))))))

    async def ranked(self, recall: Recall, query: str) -> list[int]:
        """Return the places of all texts, the best first. Both scores are scaled from 0 to 1 before they are mixed."""
        if not self.texts:
            return []
        cosines = np.array(await recall.similarities(self._owner, query, self._documents))
        scores = self._weight * _scaled(self.bm25(query)) + (1 - self._weight) * _scaled(cosines)
        return [int(place) for place in np.argsort(-scores.round(6), kind="stable")]


def _scaled(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray((scores - scores.min()) / (np.ptp(scores) or 1))


class Graph:
    """Each relation and each passage is a fact, which links all the entities that it names.

    What lies past `until` is not in the graph at all, so it can be neither found nor walked through.
    """

    def __init__(self, lore: Lore, until: float, keyword_weight: float) -> None:
        facts = [fact for fact in (*lore.relations, *lore.passages) if fact.at <= until]
        stated = {name: () for relation in lore.relations for name in relation.between} | lore.entities
        self._entities = {name: name for name in stated} | {a: name for name in stated for a in stated[name]}
        self._folded = {name.lower(): entity for name, entity in self._entities.items()}
        self._any_case = name_pattern(list(self._entities), re.IGNORECASE)
        exact = name_pattern(list(self._entities))
        self.shelf = Shelf(facts, keyword_weight)
        self._links = [
            {self._entities[n] for n in (*exact.findall(f.text), *(f.between if isinstance(f, Relation) else ()))}
            for f in facts
        ]
        self._degrees = Counter(entity for linked in self._links for entity in linked)

    async def search(self, recall: Recall, query: str, count: int) -> list[str]:
        """Return the best facts about the entities that a query names, each followed by one a hop further on."""
        ranked = await self.shelf.ranked(recall, query)
        named = {self._folded.get(name.lower(), name) for name in self._any_case.findall(query)}
        found: dict[int, None] = {}
        for place in self._walk(ranked, named):
            found[place] = None
            if len(found) == count:
                break
        return [self.shelf.texts[place] for place in found]

    def _walk(self, ranked: Sequence[int], named: set[str]) -> Iterator[int]:
        for first in sorted(ranked, key=lambda place: not self._links[place] & named):
            yield first
            # The rarest entity says the most: a heroine, who is on every page, leads anywhere.
            bridges = [(self._degrees[e], e) for e in self._links[first] - named if self._degrees[e] > 1]
            if bridges:
                _, bridge = min(bridges)
                yield next(place for place in ranked if place != first and bridge in self._links[place])


@dataclass(frozen=True)
class Manner:
    """A character's common words, and its utterances up to the cut-off."""

    words: dict[str, tuple[str, ...]]
    utterances: tuple[Utterance, ...]
    shelf: Shelf


class Library:
    """A cache. Agents that share a profile or a history share its entry, which is keyed by that object."""

    def __init__(self, settings: TtmSettings) -> None:
        self._settings = settings
        self._graphs: dict[int, tuple[object, Graph]] = {}
        self._manners: dict[int, tuple[object, Manner]] = {}

    def graph(self, persona: Persona) -> Graph:
        """Return the persona's memory."""
        source = persona.lore or persona.history
        if id(source) not in self._graphs:
            lore = persona.lore or lore_of(persona.history)
            self._graphs[id(source)] = source, Graph(lore, self._settings.until, self._settings.keyword_weight)
        return self._graphs[id(source)][1]

    def manner(self, persona: Persona) -> Manner:
        """Return the persona's way of speaking."""
        source = persona.style or persona.history
        if id(source) not in self._manners:
            style = persona.style or style_of(persona.history)
            said = tuple(utterance for utterance in style.utterances if utterance.at <= self._settings.until)
            self._manners[id(source)] = source, Manner(style.words, said, Shelf(said, self._settings.keyword_weight))
        return self._manners[id(source)][1]
