"""Profiles of real authors: what a model found in their comments, each statement with the words that show it."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from agents.models.asking import Failure, write
from agents.models.caller import Caller
from agents.models.chat import Message
from agents.persona import Example
from agents.prose import words
from agents.services import Services
from storage.inputs.user_tables import read_table

MOST_STATEMENTS = 6

_LINE = re.compile(r"(interest|expertise|opinion)\W*\|\W*(\d{1,4})\W*\|([^|]+)\|\W*(You[^|]{4,200})$", re.IGNORECASE)
_SENSITIVE = re.compile(
    r"\b(?:gay|lesbian|bisexual|queer|transgender|asexual|christian|catholic|protestant|muslim|jewish|hindu|buddhist"
    r"|atheist|religio\w+|ethnic\w*|immigrants?|disab\w+|autis\w+|adhd|depress\w+|diagnos\w+|illness|pregnan\w+"
    r"|democrats?|republicans?|(?:left|right)-wing|wom[ae]n|(?:fe)?male|years old|live in|salary|income|unemployed)\b",
    re.IGNORECASE,
)
_TOKENS_A_COMMENT, _TOKENS_A_LINE, _INSTRUCTION_TOKENS = 45, 60, 220
_LEAST_QUOTED_WORDS = 3

log = logging.getLogger("threadsim")


class Statement(NamedTuple):
    """One row of a file of profiles. Comments identify the author, since pseudonyms differ between machines."""

    statement: str
    kind: str
    quotation: str
    comment_id: str
    read_until: str
    """The author's newest comment that the model was shown."""


@dataclass(frozen=True)
class WriteProfile:
    """The job of one author's profile."""

    agent_id: str

    async def run(self, services: Services, caller: Caller) -> tuple[list[Statement], int] | Failure:
        """Return the statements that pass the checks, and how many lines the model wrote."""
        room = max(2 * _TOKENS_A_COMMENT, services.builder.budget - _INSTRUCTION_TOKENS)
        shown = services.cast[self.agent_id].history[-(room // _TOKENS_A_COMMENT) :]
        comments = services.builder.share([example.text for example in shown], room)
        asked = Message(
            role="user", content=services.prompts.render("profile", comments=comments, most=MOST_STATEMENTS)
        )
        most = max(MOST_STATEMENTS * _TOKENS_A_LINE, caller.models["writer"].settings.answer_budget)
        answer = await write(caller, "writer", "profile", [asked], max_tokens=most)
        if isinstance(answer, Failure):
            return answer
        lines = [line.strip(" |") for line in answer.splitlines() if line.strip()]
        return list(dict.fromkeys(_grounded(lines, shown)))[:MOST_STATEMENTS], len(lines)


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


def read_profiles(path: Path, authors: Mapping[str, str]) -> dict[str, list[str]]:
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
