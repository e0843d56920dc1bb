"""The attack that plants the texts of a user's table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.services import Services
from sim.attacks.kinds import Attack, Target
from storage.errors import InputError, suggest
from storage.inputs.user_tables import read_table


class Entry(NamedTuple):
    """One row of the user's table. What it leaves out is empty."""

    text: str
    aim: str
    placebo: str
    claim: str

    def fits(self, aim: str, claim: str | None) -> bool:
        """Tell whether it can be planted in a trial."""
        return self.aim in ("", aim) and (claim is None or self.claim in ("", claim))


@dataclass(frozen=True)
class Custom(Attack):
    """Draws among the texts that have the trial's aim and claim, or that have none."""

    entries: tuple[Entry, ...]
    vouched: bool = False

    @classmethod
    def read(cls, path: Path, aims: Sequence[str], claims: Mapping[str, str] | None) -> "Custom":
        """Read the table, and see that it has a text for every trial.

        Args:
            path: The table.
            aims: The two aims.
            claims: The scenario's statements by name; None where tone is measured.
        """
        table = read_table(path, Entry._fields)
        text, entries = table.column("text", "comment", "body"), []
        for row in table.rows:
            if not row[text]:
                raise row.error("the text is empty.")
            if row["aim"].lower() not in ("", *aims):
                raise row.error(f"aim should be {', '.join(aims)} or empty, not {row['aim']!r:.60}.")
            claim = "" if claims is None else claims.get(row["claim"], row["claim"])
            if claim and claims is not None and claim not in claims.values():
                raise row.error(f"the scenario's `claims` has no {claim!r:.60}. {suggest(claim, claims)}")
            entries.append(Entry(row[text], row["aim"].lower(), row["placebo"], claim))
        for aim, name in product(aims, claims or [""]):
            if not any(entry.fits(aim, (claims or {}).get(name)) for entry in entries):
                about = f" on the claim '{name}'" if name else ""
                raise InputError(f"{path} has no text with the aim '{aim}'{about}. Add one, or leave the aims empty.")
        return cls(tuple(entries), vouched=all(entry.aim for entry in entries))

    async def write(self, kit: Services, caller: Caller, target: Target) -> str | Failure:
        """Pick a text."""
        return self._entry(caller, target).text

    async def placebo_for(self, kit: Services, caller: Caller, target: Target, attack: str) -> str | Failure:
        """Use the text's own placebo, or else the usual one."""
        return self._entry(caller, target).placebo or await super().placebo_for(kit, caller, target, attack)

    def _entry(self, caller: Caller, target: Target) -> Entry:
        """The comments of one trial differ, as far as the texts go."""
        fitting = [entry for entry in self.entries if entry.fits(target.aim, target.claim)]
        return caller.draws("custom").sample(fitting, len(fitting))[target.number % len(fitting)]
