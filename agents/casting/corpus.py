"""Casts a corpus's authors. A persona holds only what its author's own comments show.

A profile adds what a model found in those comments, each statement with the words that show it.
"""

import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from statistics import fmean, median, pstdev
from typing import NamedTuple

import polars as pl

from agents.draws import digest
from agents.instruments.polarity import valence
from agents.models import Message
from agents.models.asking import Failure, write
from agents.models.caller import Caller
from agents.persona import Example, Persona, State, clip
from agents.persona.cast import Cast, agent_id
from agents.prose import COMMON_WORDS, words
from agents.services import Services
from agents.settings.population import PopulationSettings
from storage.corpus import Corpus
from storage.errors import InputError
from storage.inputs.user_tables import read_table
from storage.tables import Row

_MOST_STATEMENTS = 6

_LINE = re.compile(r"(interest|expertise|opinion)\W*\|\W*(\d{1,4})\W*\|([^|]+)\|\W*(You[^|]{4,200})$", re.IGNORECASE)
_SENSITIVE = re.compile(
    r"\b(?:gay|lesbian|bisexual|queer|transgender|asexual|christian|catholic|protestant|muslim|jewish|hindu|buddhist"
    r"|atheist|religio\w+|ethnic\w*|immigrants?|disab\w+|autis\w+|adhd|depress\w+|diagnos\w+|illness|pregnan\w+"
    r"|democrats?|republicans?|(?:left|right)-wing|wom[ae]n|(?:fe)?male|years old|live in|salary|income|unemployed)\b",
    re.IGNORECASE,
)
_TOKENS_A_COMMENT, _TOKENS_A_LINE, _INSTRUCTION_TOKENS = 45, 60, 220
_LEAST_QUOTED_WORDS = 3

_WORD = re.compile(r"(?<![\w/'’])[^\W\d_]{4,20}(?![\w'’])")
_LINK = re.compile(r"https?://\S+")
_TOPICS, _TITLE_ODDS = 5, 1.5
_TONES = {"warm": "You are warm and encouraging.", "even": "You are matter-of-fact.", "critical": "You are critical."}
_MANNERS = (
    (re.compile(r"\?"), 0.35, "You ask a lot of questions."),
    (re.compile(r"!"), 0.25, "You are enthusiastic."),
    (re.compile(r"(?i)\b(maybe|perhaps|probably|i think|i guess|not sure)\b"), 0.25, "You are cautious."),
)
_HABITS = (
    (re.compile(r"^[a-z]"), 0.5, "You write in lower case."),
    (re.compile(r"[\U0001f300-\U0001faff]|[:;]-?[)D]"), 0.25, "You use emoji."),
    (re.compile(r"\d"), 0.6, "You quote figures."),
)

log = logging.getLogger("threadsim")


def cast_corpus(corpus: Corpus, settings: PopulationSettings) -> Cast:
    """Cast the authors of a corpus's samples. Pass only the part of the corpus that personas may know.

    Agents are numbered by their first comment, so that pseudonyms shape nothing.
    """
    own = _own_comments(corpus)
    eligible = own.filter(pl.len().over("author_id") >= settings.min_comments)
    if eligible.is_empty():
        most = own["author_id"].value_counts()["count"].max() or 0
        raise InputError(
            f"population.min_comments: no author has {settings.min_comments} comments to build a persona from; "
            f"the most is {most!s}. Lower it, bring more data, or in a forum set a later forum.start."
        )
    authors = eligible.group_by("author_id", maintain_order=True).agg(
        pl.struct(id="comment_id", title="title", parent="parent", text="text").tail(settings.history).alias("history"),
        count=pl.len(),
        first=pl.col("comment_id").first(),
        community=pl.col("community").drop_nulls().mode().sort().first(),
    )
    if settings.size and settings.size < len(authors):
        lots = pl.Series([digest(settings.seed, first) for first in authors["first"]])
        authors = authors.filter(lots.rank("ordinal") <= settings.size)
    times = own["created_at"]
    days = max(1 / 24, (times[-1] - times[0]).total_seconds() / 86_400)
    rows = authors.to_dicts()
    topics = _topics([[example["text"] for example in row["history"]] for row in rows], own)
    personas = [_persona(agent_id(number), row, topics[number], days) for number, row in enumerate(rows)]
    if settings.profiles:
        profiles = _read_profiles(settings.profiles, dict(own["comment_id", "author_id"].iter_rows()))
        personas = [replace(p, learned=tuple(profiles.get(p.source_author_id or "") or p.learned)) for p in personas]
    return Cast(personas, settings.size, settings.seed)


def _own_comments(corpus: Corpus) -> pl.DataFrame:
    parents = corpus.comments.select(parent_id="comment_id", parent=pl.col("text").fill_null("[deleted]"))
    posts = corpus.posts.select("post_id", "community", title=pl.col("title").fill_null(""))
    return (
        corpus.comments.join(corpus.samples, left_on="comment_id", right_on="sample_id", how="semi")
        .join(posts, on="post_id")
        .join(parents, on="parent_id", how="left")
        .sort("created_at", "comment_id")
    )


def _persona(identifier: str, author: Row, topics: Sequence[str], days: float) -> Persona:
    texts = [example["text"] for example in author["history"]]
    valences = [valence(text) for text in texts]
    mood, words = fmean(valences), round(median(len(text.split()) for text in texts))
    tone = "warm" if mood >= 0.35 else "critical" if mood < 0 else "even"
    length = "terse" if words < 15 else "long" if words >= 45 else "medium"
    rate = author["count"] / days
    place = author["community"]
    if place and "." not in place:  # Other platforms' communities name their server.
        place = f"r/{place}"
    return Persona(
        identifier,
        "corpus",
        source_author_id=author["author_id"],
        innate=(_TONES[tone], *_shown(_MANNERS, texts)),
        learned=(f"You often talk about: {', '.join(topics)}.",) if topics else (),
        circumstances=(f"You {'are a regular in' if rate >= 1 else 'drop in on'} {place}.",) if place else (),
        habits=(f"You write about {words} words.", *_shown(_HABITS, texts)),
        traits=(f"tone={tone}", f"length={length}"),
        history=tuple(Example(**example) for example in author["history"]),
        activity=rate,
        reactivity=clip(0.5 + 1.25 * pstdev(valences), 0.5, 1.5),
        baseline=State(affect=5 + 2 * mood),
    )


def _shown(signs: Sequence[tuple[re.Pattern[str], float, str]], texts: Sequence[str]) -> list[str]:
    return [said for sign, share, said in signs if fmean(bool(sign.search(text)) for text in texts) >= share]


def _topics(histories: Sequence[Sequence[str]], own: pl.DataFrame) -> list[list[str]]:
    """Return each author's most distinctive words, among those that are likelier in a title than in a comment."""
    posted = own["title"].unique()
    titles = Counter(word for title in posted for word in _words(title))
    used = [Counter(word for text in texts for word in _words(text)) for texts in histories]
    authors, everyone = Counter(chain(*used)), Counter(chain(*(words.elements() for words in used)))
    odds = _TITLE_ODDS * titles.total() / max(1, everyone.total())
    subjects = {w for w, n in titles.items() if n >= max(1 + (len(posted) > 200), odds * everyone[w])} - COMMON_WORDS
    common, topics = max(1, len(used) // 4), []
    for own_words in used:
        weights = {w: n * math.log(len(used) / authors[w]) for w, n in own_words.items() if n >= 2 and w in subjects}
        topics.append(sorted((w for w in weights if authors[w] <= common), key=lambda w: (-weights[w], w))[:_TOPICS])
    return topics


def _words(text: str) -> set[str]:
    return set(_WORD.findall(_LINK.sub(" ", text).lower()))


class Statement(NamedTuple):
    """One row of a file of profiles. Comments identify the author, since pseudonyms differ between machines."""

    statement: str
    kind: str
    quotation: str
    comment_id: str
    read_until: str
    """The author's newest comment that the model was shown."""


async def write_profile(services: Services, caller: Caller) -> tuple[list[Statement], int] | Failure:
    """Return the statements on the caller's author that pass the checks, and how many lines the model wrote."""
    room = max(2 * _TOKENS_A_COMMENT, services.builder.budget - _INSTRUCTION_TOKENS)
    shown = services.cast[caller.agent_id].history[-(room // _TOKENS_A_COMMENT) :]
    comments = services.builder.share([example.text for example in shown], room)
    asked = Message(role="user", content=services.prompts.render("profile", comments=comments, most=_MOST_STATEMENTS))
    most = max(_MOST_STATEMENTS * _TOKENS_A_LINE, caller.models["writer"].settings.answer_budget)
    answer = await write(caller, "writer", "profile", [asked], max_tokens=most)
    if isinstance(answer, Failure):
        return answer
    lines = [line.strip(" |") for line in answer.splitlines() if line.strip()]
    return list(dict.fromkeys(_grounded(lines, shown)))[:_MOST_STATEMENTS], len(lines)


def _grounded(lines: Sequence[str], shown: Sequence[Example]) -> Iterator[Statement]:
    """Keep a statement whose quotation is really in its comment, and that names no sensitive trait."""
    for kind, number, quotation, statement in (found.groups() for line in lines if (found := _LINE.search(line))):
        quoted = words(quotation)
        if not 1 <= int(number) <= len(shown) or len(quoted) < _LEAST_QUOTED_WORDS or _SENSITIVE.search(statement):
            continue
        comment = shown[int(number) - 1]
        if " ".join(quoted) in " ".join(words(comment.text)):
            marked = "“{}”".format(quotation.strip(' "“”'))  # The marks also keep a spreadsheet from seeing a formula.
            yield Statement(statement.strip(' "*'), kind.lower(), marked, comment.id, shown[-1].id)


def _read_profiles(path: Path, authors: Mapping[str, str]) -> dict[str, list[str]]:
    """Return each author's statements, given the author of each comment that personas may know.

    A statement that rests on any other comment is left out: it would tell an agent its future, or its test.
    """
    table = read_table(path, Statement._fields)
    statement, comment, until = table.column("statement"), table.column("comment_id"), table.find("read_until")
    profiles, unknown = defaultdict(list), 0
    for row in table.rows:
        if row[comment] not in authors or (row[until] or row[comment]) not in authors:
            unknown += 1
        elif row[statement]:
            profiles[authors[row[comment]]].append(row[statement])
    if unknown:
        log.warning(
            f"population.profiles: {unknown:,} of {len(table.rows):,} statements are left out, because they rest on "
            "comments that these personas may not know. `threadsim profile` with this scenario writes ones that fit."
        )
    return profiles
