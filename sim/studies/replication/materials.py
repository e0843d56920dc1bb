"""What an experiment's participants read, and what they were asked."""

from collections.abc import Sequence

from sim.scenario.replication import ReplicationSettings
from storage.errors import InputError, suggest
from storage.inputs.user_tables import UserRow, read_table


class Materials:
    """The texts and the questions, from the scenario or from its table of messages."""

    def __init__(self, settings: ReplicationSettings) -> None:
        self._settings = settings
        self._key = settings.message or settings.condition
        self._kind = "question" if settings.options else "statement"
        self._asked = settings.question or settings.statement
        self._asked_by_block: dict[str, str] = {}
        self._texts = {name.lower(): (name, text) for name, text in settings.texts.items()}
        self._source = str(settings.messages or "replication.texts")
        if settings.messages:
            table = read_table(settings.messages, (self._key, "text"))
            self._read_texts(table.rows, table.column(self._key, "message"), table.column("text"))
            if not self._asked and table.find(self._kind):
                self._read_questions(table.rows, settings.block and table.column(settings.block))
        elif not settings.texts:
            raise InputError("replication.texts: is missing. Give each condition's text, or a table as `messages`.")
        if not (self._asked or self._asked_by_block):
            raise InputError(f"replication.{self._kind}: is missing. Write what the participants were asked about.")

    def read_by(self, participant: UserRow, *, needed: bool) -> tuple[str | None, str | None]:
        """Return the name and the text of what a participant read. A control may have read nothing."""
        name = participant[self._key]
        if needed and name.lower() not in self._texts:
            hint = suggest(name, [known for known, _ in self._texts.values()])
            raise participant.error(f"{self._source} has no text for the {self._key} '{name}'. {hint}")
        return self._texts.get(name.lower(), (None, None))

    def asked_of(self, participant: UserRow) -> str:
        """Return a participant's statement or question."""
        block = participant[self._settings.block]
        if asked := self._asked or self._asked_by_block.get(block):
            return asked
        raise participant.error(
            f"{self._source} has no {self._kind} for '{block}'. {suggest(block, self._asked_by_block)}"
        )

    def _read_texts(self, rows: Sequence[UserRow], key: str, text: str) -> None:
        lines: dict[str, int] = {}
        for row in rows:
            if (first := lines.setdefault(row[key].lower(), row.line)) != row.line:
                raise row.error(
                    f"the {key} '{row[key]}' is also in line {first}. Where a condition has several texts, name the "
                    "column that tells them apart in replication.message."
                )
            if row[text]:
                self._texts[row[key].lower()] = (row[key], row[text])

    def _read_questions(self, rows: Sequence[UserRow], block: str | None) -> None:
        for row in rows:
            if (asked := row[self._kind]) and self._asked_by_block.setdefault(row[block], asked) != asked:
                raise row.error(
                    f"its {self._kind} differs from that of an earlier row. Name the column on which it depends, "
                    "such as the issue, in replication.block."
                )
