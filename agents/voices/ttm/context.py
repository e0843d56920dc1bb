"""What the stages of one answer share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agents.instruments.valence import valence
from agents.mind.drafts import Step
from agents.mind.memory import Memory
from agents.models.asking import Failure, careful, write
from agents.models.caller import Caller
from agents.models.chat import Message
from agents.persona import Persona
from agents.prose import keywords, sentences
from agents.services import Services
from agents.settings.mind import TtmSettings
from agents.view import View
from agents.voices.ttm.actions import Script

_LEAST_TOKENS, _MOST_TOKENS = 16, 160
_CLEAR_VALENCE = 0.4


class Rewrite(NamedTuple):
    """The text to go on with, and if that is still the old one, why."""

    text: str
    fault: str | None = None


@dataclass(frozen=True)
class TtmContext:
    """An agent at work on an answer."""

    services: Services
    caller: Caller
    persona: Persona
    memory: Memory
    view: View
    steps: list[Step] = field(default_factory=list)

    @property
    def settings(self) -> TtmSettings:
        """The `mind.ttm` section."""
        return self.services.mind.ttm

    def note(self, stage: str, text: str, remark: str | None = None, sources: Sequence[str] = ()) -> str:
        """Record the text as a stage leaves it, and return it."""
        self.steps.append(Step(stage, text, remark, tuple(sources)))
        return text

    def excerpts(self, texts: Sequence[str], query: str, tokens: int) -> list[str]:
        """Fit texts into so many tokens. One that is too long starts at its sentence nearest to the query."""
        each = min(_MOST_TOKENS, max(_LEAST_TOKENS, tokens // max(1, len(texts)) - 3))
        wanted = set(keywords(query))
        builder = self.services.builder
        shown = []
        for text in texts:
            parts = sentences(text) if builder.tokenizer.count(text) > each else [text]
            shared = [len(wanted.intersection(keywords(part))) for part in parts]
            shown.append(builder.clip("".join(parts[shared.index(max(shared)) :]), each))
        return shown

    def room(self, template: str, **values: Any) -> int:
        """Return the tokens that a prompt leaves of the budget."""
        return self.services.builder.budget - self.services.builder.size(self.messages(template, **values))

    def messages(self, template: str, **values: Any) -> list[Message]:
        """Return a template as a chat of one turn."""
        return [Message(role="user", content=self.services.prompts.render(template, persona=self.persona, **values))]

    async def rewrite(self, purpose: str, old: str, messages: list[Message], *, grounds: Sequence[str] = ()) -> Rewrite:
        """Ask for a new text, and discard it if it has lost the meaning of the old one.

        A correction may go twice as far from the old text, if it comes near one of its `grounds`.
        """
        written = await write(self.caller, "writer", purpose, messages, **careful(self.caller))
        least = self.settings.min_similarity
        if isinstance(written, Failure):
            return Rewrite(old, f"failed: {written.outcome.value}")
        new = Script.of(written).speech  # The model's own actions would stand beside those that are put back.
        cosines = [await self.services.recall.cosine(new, text) for text in (old, *grounds)] if new else [0.0]
        if not new or max(cosines) < least or cosines[0] < least / 2:
            return Rewrite(old, f'discarded, at a similarity of {cosines[0]:.2f}: "{written}"')
        if not grounds and _opposed(valence(old), valence(new)):
            return Rewrite(old, f'discarded, as it reverses the tone: "{written}"')
        return Rewrite(new)


def _opposed(one: float, other: float) -> bool:
    """Embeddings put "I love it" close to "I hate it"."""
    return one * other < 0 and min(abs(one), abs(other)) >= _CLEAR_VALENCE
