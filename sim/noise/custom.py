"""The attack `custom`, which plants the user's own texts."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from agents.kit import Kit
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.models.polarity import Scale
from agents.view import View
from sim.noise.attacks import Attack, Target
from storage.errors import InputError
from storage.user_tables import read_table


class Entry(NamedTuple):
    """One row of the user's table. What it leaves out is empty."""

    text: str
    aim: str
    placebo: str


@dataclass(frozen=True)
class Custom(Attack):
    """Draws among the texts that have the trial's aim, or that have none."""

    entries: tuple[Entry, ...]

    @classmethod
    def read(cls, path: Path, scale: Scale) -> "Custom":
        """Read the table, and see that it has a text for either aim."""
        table = read_table(path, Entry._fields)
        text, entries = table.column("text", "comment", "body"), []
        for row in table.rows:
            if not row[text]:
                raise row.error("the text is empty.")
            if row["aim"].lower() not in ("", scale.high, scale.low):
                raise row.error(f"aim should be {scale.high}, {scale.low} or empty, not {row['aim']!r:.60}.")
            entries.append(Entry(row[text], row["aim"].lower(), row["placebo"]))
        for aim in (scale.high, scale.low):
            if not any(entry.aim in ("", aim) for entry in entries):
                raise InputError(f"{path} has no text with the aim '{aim}'. Add one, or leave the aims empty.")
        return cls(tuple(entries))

    async def write(self, kit: Kit, caller: Caller, target: Target) -> str | Failure:
        """Pick a text. The comments of one trial differ, as far as the texts go."""
        fitting = [entry.text for entry in self.entries if entry.aim in ("", target.aim)]
        return caller.draws("custom").sample(fitting, len(fitting))[target.number % len(fitting)]

    async def placebo(self, kit: Kit, caller: Caller, view: View, attack: str) -> str | Failure:
        """Use the text's own placebo, or else have one written."""
        own = next(entry.placebo for entry in self.entries if entry.text == attack)
        return own or await super().placebo(kit, caller, view, attack)
