"""Cuts prose into sentences and words, in English and in Chinese."""

import re
from collections.abc import Sequence
from itertools import pairwise

HAN = "\u3400-\u9fff\u3040-\u30ff"

_SHORT_FORMS = ("Mr", "Mrs", "Ms", "Dr", "St", "Mme", "Mlle", "Prof", "Capt", "Col", "Rev", "vs", r"e\.g", r"i\.e")
_NO_SHORT_FORM = "".join(rf"(?<!\b{form}\.)" for form in (*_SHORT_FORMS, "[A-HJ-Z]"))
_SENTENCE_END = re.compile(rf"[.!?…]{_NO_SHORT_FORM}[\"'”’_*)]*\s+|[。！？｡।॥؟۔]+[」』”’]*\s*|\n\s*")
_TERM = re.compile(rf"[{HAN}]+|[^\W_{HAN}]+(?:['’][a-z]+)?")
_IS_HAN = re.compile(f"[{HAN}]")

FUNCTION_WORDS = frozenset(
    "a about above after again against all also am an and any are as at be because been before being between both "  # noqa: SIM905
    "but by can can't cannot could did didn't do does doesn't don't down each either every few for from had has have "
    "having he her here hers herself him himself his how i i'd i'll i'm i've if in into is isn't it it's its itself "
    "may me might more most much must my myself neither no nor not now of off on one only or other our ours out over "
    "own same shall she should so some such than that that's the their theirs them themselves then there there's "
    "these they they're this those though through till to too under until up upon us very was we we're were what "
    "when where whether which while who whom whose why will with without won't would yes yet you you're your yours "
    "yourself".split()
)
COMMON_WORDS = frozenset(
    "about after again also always another anyone anything because been before being best better both could does "  # noqa: SIM905
    "doing done each even ever every first from getting going good have having here into just know last less like "
    "made make many more most much need never next only other over really same should some something still such "
    "than that their them then there these they thing things think this those through time used using very want "
    "well were what when where which while will with without would year your "
    "actually bit come get give got kinda let lol look lot maybe new people pretty probably right said say see sure "
    "take thank thanks try use way work yeah".split()
)
"""Words that anybody uses about anything."""


def sentences(text: str) -> list[str]:
    """Return a text's sentences, each with the space after it, so that joining them gives the text back."""
    ends = [0, *(match.end() for match in _SENTENCE_END.finditer(text)), len(text)]
    return [text[start:end] for start, end in pairwise(ends) if end > start]


def whole_sentences(text: str) -> str:
    """Return a text that was cut off up to its last sentence's end. A line's end or a list's number is none."""
    stops = (end for end in _SENTENCE_END.finditer(f"{text} ") if end[0].strip())
    return text[: max((end.end() for end in stops if not text[end.start() - 1].isdigit()), default=0)].rstrip()


def words(text: str) -> list[str]:
    """Return a text's words in lower case. Chinese, which has no spaces, gives each pair of characters."""
    terms = _TERM.findall(text.lower().replace("’", "'"))
    if text.isascii():
        return terms
    found: list[str] = []
    for term in terms:
        found += [term[i : i + 2] for i in range(max(1, len(term) - 1))] if is_han(term) else [term]
    return found


def keywords(text: str) -> list[str]:
    """Return the words that carry a text's content."""
    return [word.removesuffix("'s") for word in words(text) if word not in FUNCTION_WORDS]


def topic_words(text: str) -> set[str]:
    """Return the words that tell what a text is about."""
    return set(words(text)) - FUNCTION_WORDS - COMMON_WORDS


def passages(text: str, length: int) -> list[str]:
    """Cut a text into runs of whole sentences, each of at most `length` words unless it is a single sentence."""
    runs: list[str] = []
    for sentence in sentences(text):
        if runs and len((runs[-1] + sentence).split()) <= length:
            runs[-1] += sentence
        else:
            runs.append(sentence)
    return [run.strip() for run in runs]


def is_han(text: str) -> bool:
    """Tell whether a text starts in Chinese or Japanese script."""
    return bool(_IS_HAN.match(text))


def joined(first: str, second: str) -> str:
    """Join two pieces of a text with a space, or in Chinese with none."""
    tight = not first or not second or any("\u3000" <= c <= "\u9fff" or c >= "\uff00" for c in first[-1] + second[0])
    return first + second if tight else f"{first} {second}"


def name_pattern(names: Sequence[str], flags: int = 0) -> re.Pattern[str]:
    """Return a pattern that finds names as whole words, the longest first."""
    choices = "|".join(map(re.escape, sorted(filter(None, names), key=lambda name: (-len(name), name))))
    return re.compile(rf"(?<![A-Za-z0-9])(?:{choices or '(?!)'})(?![A-Za-z0-9])", flags)
