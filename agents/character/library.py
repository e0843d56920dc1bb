"""Builds what a persona's retrieval needs, once, when it is first asked for."""

from dataclasses import dataclass

from agents.character.graph import Graph
from agents.character.history import lore_of, style_of
from agents.character.ranking import Shelf
from agents.persona import Persona
from agents.profile import Utterance
from agents.settings.ttm import TtmSettings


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
