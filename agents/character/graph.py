"""A character's memory: entities, and the facts that link them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from agents.character.ranking import Shelf
from agents.profile import Lore, Relation
from agents.prose import name_pattern
from agents.recall import Recall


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
