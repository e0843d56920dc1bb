"""A forum user's style and memory: their comments are their utterances, and their threads their memory."""

import re
from collections import Counter
from collections.abc import Sequence

from agents.character.wording import common_words
from agents.persona import Example
from agents.profile import Lore, Passage, Style, Utterance
from agents.prose import FUNCTION_WORDS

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
