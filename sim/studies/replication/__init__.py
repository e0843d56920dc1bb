"""The replication study: agents take an experiment that people took, and the two are set side by side."""

from typing import Self

from pydantic import model_validator

from sim.engine.settings import SharedKeys
from storage.config.base import InputPath, Label, Settings, Text


class ReplicationSettings(Settings):
    """An experiment that people took. `population.table` has a row for each of them."""

    condition: Text = "condition"
    """The column that says which condition a participant was in."""
    control: Label = "control"
    """The condition that the others are compared with."""
    outcome: Text = "outcome"
    """The column of the participants' answers. It reaches no prompt."""
    scale: tuple[float, float] | None = None
    """What the outcome is for the lowest and the highest answer. Default: 0 to 100, or 1 to the number of `options`."""
    block: Text | None = None
    """A column, such as the issue, within whose values participants are compared with their controls."""
    texts: dict[Label, Text] = {}
    """What each condition read. The control needs no text."""
    messages: InputPath | None = None
    """In place of `texts`, a table with the columns `text` and `message`, and perhaps `statement` or `question`."""
    message: Text | None = None
    """The column that names the text which a participant read, in both tables. Default: that of `condition`."""
    statement: Text | None = None
    """The statement with which participants said how far they agree. Default: that column of `messages`."""
    question: Text | None = None
    """In place of a statement, a question with `options`. Default: that column of `messages`."""
    options: tuple[Label, ...] = ()
    """The answers to the question, from the lowest to the highest. The outcome may hold these words or numbers."""

    @property
    def ends(self) -> tuple[float, float]:
        """`scale`, or its default."""
        return self.scale or ((1, len(self.options)) if self.options else (0, 100))

    def on_scale(self, share: float) -> float:
        """Return the outcome that lies some share of the way from the lowest answer to the highest."""
        return round(self.ends[0] + share * (self.ends[1] - self.ends[0]), 10)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.texts and self.messages:
            raise ValueError("has both `texts` and `messages`. Keep one")
        if self.statement and (self.question or self.options):
            raise ValueError("has a `statement`, which takes no `question` or `options`. Keep one or the others")
        distinct = len({option.lower() for option in self.options})
        if (self.question or self.options) and not 2 <= distinct == len(self.options):
            raise ValueError("needs two or more `options` for its question, all different")
        if self.scale and self.scale[0] == self.scale[1]:
            raise ValueError("needs a `scale` with two different ends, such as [1, 7]")
        return self


class ReplicationScenario(SharedKeys):
    """A scenario for `study: replication`."""

    replication: ReplicationSettings = ReplicationSettings()
