"""A forum user's style and memory: their comments are their utterances, and their threads their memory.

Common words are sorted by part of speech without a tagger, which would be a further model to download. A word that
is common has many neighbours, which are enough to tell its part: they vote.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

from agents.persona import Example
from agents.persona.profile import Lore, Passage, Style, Utterance
from agents.prose import FUNCTION_WORDS, sentences, words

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


def common_words(texts: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Return the commonest words of each part of speech. `other` has the rest, such as all Chinese ones."""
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


_TERM = re.compile(r"(?<=[\w,] )[A-Z][\w-]{2,}|\b[A-Za-z]+[\d][\w-]*|\b[A-Za-z][a-z]*[A-Z]\w+")
_PARENT_CHARACTERS = 300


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
