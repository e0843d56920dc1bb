"""Builds an agent's prompt within its token budget.

The parts stand in order of how seldom they change (persona, examples, thread, mood), so that servers'
prefix caches hit. Examples are earlier turns of the chat: small models echo them if they are quoted in
an instruction.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from agents.models.chat import Message
from agents.models.tokens import Tokenizer
from agents.persona import Example, Persona
from agents.prompts import Prompts
from agents.view import Line, View
from storage.errors import InputError

MESSAGE_TOKENS = 5
"""What a chat template adds to each message, at most."""

_PERSONA_SHARE, _EXAMPLES_SHARE = 0.3, 0.35
_LEAST_PER_TEXT = 16
_CACHED = 4096


@dataclass(frozen=True, eq=False)
class PromptBuilder:
    """Templates, a tokenizer and a budget."""

    prompts: Prompts
    tokenizer: Tokenizer
    budget: int

    def build(
        self, persona: Persona | None, examples: Sequence[Example], view: View, mood: str | None
    ) -> list[Message]:
        """Return a chat that asks for an answer to the view. Examples give way where it cannot fit."""
        system = self.tokenizer.clip(self.prompts.render("persona", persona=persona), int(self.budget * _PERSONA_SHARE))
        each = int(self.budget * _EXAMPLES_SHARE) // max(1, len(examples))
        messages = [Message(role="system", content=system)]
        for example in examples:
            asked, answered = _exchange(self, example, max(each, 3 * _LEAST_PER_TEXT))
            messages += [Message(role="user", content=asked), Message(role="assistant", content=answered)]
        if view.own and view.lines:
            return self._talk(messages, view, mood)
        while True:
            if question := self._question(view, mood, self.budget - self.size(messages) - MESSAGE_TOKENS):
                return [*messages, Message(role="user", content=question)]
            if len(messages) == 1:
                raise InputError(
                    f"The prompt '{view.template}' cannot fit {self.budget} tokens. Raise model.prompt_tokens."
                )
            del messages[1:3]

    def size(self, messages: Sequence[Message]) -> int:
        """Return the tokens of a chat, with the opening of the answer."""
        return sum(self.tokenizer.count(message["content"]) + MESSAGE_TOKENS for message in messages) + MESSAGE_TOKENS

    def clip(self, text: str, tokens: int) -> str:
        """Shorten a text and put it on one line, so that it cannot pose as a further speaker."""
        return self.tokenizer.clip(_on_one_line(text[: tokens * 12 + 1]), tokens)

    def _talk(self, start: Sequence[Message], view: View, mood: str | None) -> list[Message]:
        """Give the lines as turns, and the rest to the system message. Examples give way, then the oldest turns."""
        title, each = self.clip(view.title, self.budget // 8), self.budget // 5
        task = self.prompts.render(view.template, view=replace(view, title=title, lines=()), mood=mood)
        messages = [Message(role="system", content=f"{start[0]['content']}\n{task}"), *start[1:]]
        if view.lines[0].speaker == view.own:  # Chat templates want the user to speak first.
            messages.append(Message(role="user", content=title))
        for line in view.lines:
            text = self.clip(line.text, each)
            messages.append(Message(role="assistant" if line.speaker == view.own else "user", content=text))
        while self.size(messages) > self.budget and len(messages) > 2:
            del messages[1:3]
        return messages

    def _question(self, view: View, mood: str | None, room: int) -> str | None:
        """Shorten the longest texts first. Leave out the oldest lines only when all are short."""
        lines = _latest(view, max(2, room // (2 * _LEAST_PER_TEXT)))
        limit = room
        while limit >= _LEAST_PER_TEXT // 2:
            clipped = tuple(Line(line.speaker, self.clip(line.text, limit)) for line in lines)
            shown = replace(view, title=self.clip(view.title, limit), text=self.clip(view.text, limit), lines=clipped)
            question = self.prompts.render(view.template, view=shown, mood=mood)
            if (excess := self.tokenizer.count(question) - room) <= 0:
                return question
            sizes = [self.tokenizer.count(text) for text in (shown.title, shown.text, *(c.text for c in clipped))]
            limit = min(limit - 1, _level(sizes, sum(sizes) - excess))
        return None


@lru_cache(maxsize=_CACHED)
def _on_one_line(text: str) -> str:
    return " ".join(text.split())


@lru_cache(maxsize=_CACHED)
def _exchange(builder: PromptBuilder, example: Example, tokens: int) -> tuple[str, str]:
    """Return an example as what was asked and what was answered."""
    parent = Line("A", builder.clip(example.parent, tokens // 5)) if example.parent else None
    view = View(builder.clip(example.title, tokens // 5), lines=(parent,) if parent else (), parent=parent)
    return builder.prompts.render("thread", view=view, mood=None), builder.clip(example.text, tokens // 2)


def _latest(view: View, most: int) -> tuple[Line, ...]:
    """Keep the parent and pinned lines, and the newest others up to a count."""
    needed = [line.pinned or line == view.parent for line in view.lines]
    spare = [i for i, need in enumerate(needed) if not need][::-1][: max(0, most - sum(needed))]
    lines = tuple(line for i, line in enumerate(view.lines) if needed[i] or i in spare)
    return lines if view.parent is None or view.parent in lines else (view.parent, *lines)


def _level(sizes: Sequence[int], total: int) -> int:
    """Return the highest cap on each size that keeps their sum within a total."""
    for position, size in enumerate(sorted(sizes)):
        if size > (share := total // (len(sizes) - position)):
            return share
        total -= size
    return max(sizes)


def worked_examples(prompts: Prompts, name: str, question: Callable[[str], str]) -> list[Message]:
    """Read a prompt of paragraphs, each an input and, on its last line, the answer. `question` words an input."""
    messages = []
    for paragraph in filter(str.strip, prompts.render(name).split("\n\n")):
        given, _, answer = paragraph.strip().rpartition("\n")
        if not given:
            raise InputError(f"prompts.{name}: each paragraph needs an input, and the answer on its last line.")
        messages += [Message(role="user", content=question(given)), Message(role="assistant", content=answer)]
    return messages
