"""Event schedules: reads one from YAML or a table, and gives each persona its events."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from agents.mind.cases import Scene
from agents.persona import Persona
from agents.view import View
from storage.config.base import Count, Settings, Text, Texts
from storage.config.files import read_list, refuse_mistakes, validate
from storage.errors import InputError, suggest
from storage.inputs.user_tables import read_table

FORMAT_VERSION = 1
_COLUMNS = {
    "text": ("text", "event"),
    "persona": ("persona", "name", "agent_id"),
    "scene": ("scene",),
    "traits": ("traits", "trait"),
}


class ScheduledEvent(Settings):
    """One thing that happens."""

    text: Text
    """What happens, in the second person, in any language."""
    persona: Text | None = None
    """The name on a card, or an agent's id. Default: it happens to everyone."""
    scene: Annotated[Scene | None, BeforeValidator(lambda name: name.lower() if isinstance(name, str) else name)] = None
    """The kind of situation. Default: sorted by its words, if they are English."""
    traits: Texts = ()
    """A word or phrase from each of the persona's attributes that the event puts to the test."""


class ScheduleFile(Settings):
    """A schedule in YAML."""

    format_version: Count = FORMAT_VERSION
    """The version of this format."""
    events: Annotated[list[Any], Field(min_length=1)]
    """The events in order; each a text, or a text with further keys."""


def read_schedule(path: Path, personas: Sequence[Persona]) -> dict[str, list[View]]:
    """Return each persona's events in order, by agent. An error has a line for each mistake."""
    views: dict[str, list[View]] = {persona.agent_id: [] for persona in personas}
    mistakes = []
    for place, given in _from_yaml(path) if path.suffix.lower() in (".yaml", ".yml", ".json") else _from_table(path):
        try:
            event = validate(ScheduledEvent, given, place, path.parent)
            for persona in _addressed(event, personas, place):
                traits = tuple(dict.fromkeys(_attribute(phrase, persona, place) for phrase in event.traits))
                views[persona.agent_id].append(View(event.text, template="event", scene=event.scene, traits=traits))
        except InputError as error:
            mistakes.append(error)
    refuse_mistakes(mistakes, "events")
    return views


def _from_yaml(path: Path) -> Iterator[tuple[str, Any]]:
    listed = read_list(path, ScheduleFile, "events", newest=FORMAT_VERSION, entry="one `- text: ...` for each")
    for number, given in enumerate(listed, 1):
        # YAML reads a bare sentence with a colon as one key, which has spaces in it.
        keyed = isinstance(given, dict) and not (len(given) == 1 and " " in str(*given))
        yield f"{path}, event {number}", given if keyed else {"text": given or ""}


def _from_table(path: Path) -> Iterator[tuple[str, Any]]:
    table = read_table(path, expected=[name for names in _COLUMNS.values() for name in names])
    columns = {key: table.find(*names) for key, names in _COLUMNS.items()} | {"text": table.column(*_COLUMNS["text"])}
    # Other columns are the user's own notes. But without `persona`, say, every event would go to everyone.
    others = [column for column in table.columns if column not in columns.values()]
    for key in (key for key, column in columns.items() if column is None):
        for near in get_close_matches(key, others, n=1, cutoff=0.8):
            hint = f"Did you mean '{key}'? If not, give it another name."
            raise InputError(f"{table.source} has a column '{near}'. {hint}")
    for row in table.rows:
        given: dict[str, Any] = {key: row[column] for key, column in columns.items() if row[column] or key == "text"}
        given["traits"] = [phrase for phrase in re.split("[;；]", given.get("traits", "")) if phrase.strip()]
        yield f"{row.source}, line {row.line}", given


def _addressed(event: ScheduledEvent, personas: Sequence[Persona], place: str) -> Sequence[Persona]:
    if event.persona is None:
        return personas
    if found := [p for p in personas if _plain(event.persona) in (_plain(p.name or ""), p.agent_id)]:
        return found
    known = [persona.name or persona.agent_id for persona in personas]
    raise InputError(f"{place}: persona: there is no '{event.persona}'. {suggest(event.persona, known)}")


def _attribute(phrase: str, persona: Persona, place: str) -> str:
    wanted = _plain(phrase)
    found = [attribute for attribute in dict.fromkeys(persona.attributes) if wanted in _plain(attribute)]
    found = [attribute for attribute in found if _plain(attribute) == wanted] or found
    if len(found) == 1:
        return found[0]
    listed = " ".join(f'"{attribute}"' for attribute in found or persona.attributes)
    raise InputError(
        f"{place}: traits: '{phrase}' is in {len(found) or 'none'} of the attributes of "
        f"{persona.name or persona.agent_id}. Use words that stand in exactly one: {listed}"
    )


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
