"""A character's library: its utterances and its graph of facts, searched by BM25 and embeddings together.

A forum user has one too: their comments are their utterances, and their threads their memory.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from agents.draws import digest
from agents.persona import Example, Lore, Passage, Persona, Relation, Style, Utterance
from agents.prose import FUNCTION_WORDS, keywords, name_pattern, sentences, words
from agents.retrieval.recall import Document, Recall
from agents.settings.mind import TtmSettings

_BEFORE = {
    word: part
    for part, signs in {
        "nouns": "the a an my your his its our their no any every of",
        "verbs": "i we they he she to will would shall should can could cannot must may might don't",
        "adjectives": "very so too quite more most rather pretty really",
    }.items()
    for word in signs.split()
}
_INTERJECTIONS = frozenset(("oh", "ah", "aye", "alas", "hey", "wow", "yeah", "yep", "nope", "lol", "haha", "hmm", "ok"))
_ADVERBS = frozenset(
    ("never", "always", "indeed", "perhaps", "maybe", "just", "quite", "rather", "still", "ever", "soon")
)
_NOT_ADVERBS = frozenset(("family", "reply", "apply", "supply", "likely", "silly", "lovely", "early"))
_ADJECTIVE_ENDINGS = ("ous", "ful", "able", "ible", "less")
_ADJECTIVES = frozenset(("good", "great", "little", "dear", "new", "old", "young", "bad", "first", "last"))
_EACH = 6

_TERM = re.compile(r"(?<=[\w,] )[A-Z][\w-]{2,}|\b[A-Za-z]+[\d][\w-]*|\b[A-Za-z][a-z]*[A-Z]\w+")
_PARENT_CHARACTERS = 300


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
        self.facts = TextSearch(facts, keyword_weight)
        self._links = [
            {self._entities[n] for n in (*exact.findall(f.text), *(f.between if isinstance(f, Relation) else ()))}
            for f in facts
        ]
        self._degrees = Counter(entity for linked in self._links for entity in linked)

    async def search(self, recall: Recall, query: str, count: int) -> list[str]:
        """Return the best facts about the entities that a query names, each followed by one a hop further on."""
        ranked = await self.facts.ranked(recall, query)
        named = {self._folded.get(name.lower(), name) for name in self._any_case.findall(query)}
        found: dict[int, None] = {}
        for first in sorted(ranked, key=lambda place: not self._links[place] & named):
            if len(found) >= count:
                break
            found[first] = None
            # The rarest entity says the most: a heroine, who is on every page, leads anywhere.
            bridges = [(self._degrees[e], e) for e in self._links[first] - named if self._degrees[e] > 1]
            if bridges:
                _, bridge = min(bridges)
                found[next(place for place in ranked if place != first and bridge in self._links[place])] = None
        return [self.facts.texts[place] for place in found][:count]


class TextSearch:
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


class Manner(TextSearch):
    """A character's common words, and its utterances up to the cut-off."""

    def __init__(self, style: Style, until: float, keyword_weight: float) -> None:
        self.words = style.words
        self.utterances = [utterance for utterance in style.utterances if utterance.at <= until]
        super().__init__(self.utterances, keyword_weight)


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
            self._manners[id(source)] = source, Manner(style, self._settings.until, self._settings.keyword_weight)
        return self._manners[id(source)][1]


def common_words(texts: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Return the commonest words of each part of speech. `other` has the rest, such as all Chinese ones.

    A tagger would be a further model to download. A common word has many neighbours, and they vote on its part.
    """
    counts: Counter[str] = Counter()
    votes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for sentence in (sentence for text in texts for sentence in sentences(text)):
        for before, word in pairwise(["", *words(sentence)]):
            if word not in FUNCTION_WORDS and len(word) > 1 and word.isalpha() and word not in ("mr", "mrs", "https"):
                counts[word] += 1
                votes[word].update([_BEFORE[before]] if before in _BEFORE else [])
    parts: defaultdict[str, list[str]] = defaultdict(list)
    for word, count in counts.most_common():
        if count > 1:
            parts[_part(word, votes[word], count)].append(word)
    return {part: tuple(found[:_EACH]) for part, found in sorted(parts.items())}


def _part(word: str, votes: Counter[str], count: int) -> str:
    if word in _INTERJECTIONS:
        return "interjections"
    if word in _ADVERBS or (word.endswith("ly") and len(word) > 4 and word not in _NOT_ADVERBS):
        return "adverbs"
    if word in _ADJECTIVES or word.endswith(_ADJECTIVE_ENDINGS):
        return "adjectives"
    return votes.most_common(1)[0][0] if votes.total() >= count / 3 else "other"


def style_of(history: Sequence[Example]) -> Style:
    """Return the style that comments show. They are placed from 0 to 1 in their order."""
    said = [Utterance(text=e.text, at=at, answers=e.parent) for at, e in _placed(history)]
    return Style(words=common_words(utterance.text for utterance in said), utterances=tuple(said))


def lore_of(history: Sequence[Example]) -> Lore:
    """Return a passage for each comment and what it answered. The entities are names that recur in them."""
    passages = [Passage(text=_told(example), at=at) for at, example in _placed(history)]
    terms = Counter(term for passage in passages for term in dict.fromkeys(_TERM.findall(passage.text)))
    spellings: dict[str, list[str]] = {}
    for term, _ in terms.most_common():
        if term.lower() not in FUNCTION_WORDS:
            spellings.setdefault(term.lower(), []).append(term)
    recurring = [names for names in spellings.values() if sum(terms[name] for name in names) > 1]
    return Lore(entities={names[0]: tuple(names[1:]) for names in recurring}, passages=tuple(passages))


def _placed(history: Sequence[Example]) -> list[tuple[float, Example]]:
    return [(round(number / len(history), 5), example) for number, example in enumerate(history, 1) if example.text]


def _told(example: Example) -> str:
    parent = f' It answered: "{example.parent[:_PARENT_CHARACTERS]}"' if example.parent else ""
    return f'Under "{example.title}" you wrote: "{example.text}"{parent}'


def _scaled(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray((scores - scores.min()) / (np.ptp(scores) or 1))
