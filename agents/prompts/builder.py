"""Builds an agent's prompt within its token budget.

The parts stand in order of how seldom they change (persona, examples, thread, mood), so that servers'
prefix caches hit. Examples are earlier turns of the chat: small models echo them if they are quoted in
an instruction.
"""

import re
from bisect import bisect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from agents.models import Message
from agents.models.tokens import Tokenizer
from agents.persona import Example, Persona, State
from agents.prompts import Prompts
from agents.view import EARLIER_YOU, Line, View, WholeText
from storage.errors import InputError

MESSAGE_TOKENS = 5
"""What a chat template adds to each message, at most."""

TREATMENT_SHARE = 0.4
"""The share of the budget that a treatment's text may take before it is cut."""

_PERSONA_SHARE, _EXAMPLES_SHARE = 0.3, 0.35
_LEAST_PER_TEXT = 16
_CACHED = 4096
_TITLE_TOKENS = 24
_NOTICEABLE = 1  # In points of the state. An ordinary visit moves it by less.
_ROOM_FOR_SCENE = 500
_LENGTH_HABIT = re.compile(r"You write about \d+ words\.")


@dataclass(frozen=True, eq=False)
class PromptBuilder:
    """Templates, a tokenizer and a budget."""

    prompts: Prompts
    tokenizer: Tokenizer
    budget: int
    treatment_share: float = TREATMENT_SHARE

    def build(
        self,
        persona: Persona | None,
        examples: Sequence[Example],
        view: View,
        mood: str | None,
        state: State | None = None,
    ) -> list[Message]:
        """Return a chat that asks for an answer to the view. Examples give way where it cannot fit."""
        shown, view = _with_one_length(persona, view) if persona and view.words and view.date else (persona, view)
        system = self.tokenizer.clip(self.prompts.render("persona", persona=shown), int(self.budget * _PERSONA_SHARE))
        each = int(self.budget * _EXAMPLES_SHARE) // max(1, len(examples))
        messages = [Message(role="system", content=system)]
        for example in examples:
            asked, answered = _exchange(self, example, max(each, 3 * _LEAST_PER_TEXT))
            messages += [Message(role="user", content=asked), Message(role="assistant", content=answered)]
        if view.own and view.lines:
            return self._talk(messages, view, mood)
        view = _bare(view) if self.budget < _ROOM_FOR_SCENE else view
        moods = {"mood": mood, "feeling": _feeling(persona, mood, state)}
        turns = self._turns(view.turns)
        while True:
            if question := self._question(view, moods, self.budget - self.size(messages + turns) - MESSAGE_TOKENS):
                return [*messages, Message(role="user", content=question), *turns]
            if len(messages) == 1 and self.treatment_share:
                return replace(self, treatment_share=0).build(persona, (), view, mood, state)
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
        if isinstance(text, WholeText):
            tokens = max(tokens, self._needed(text))
        return self.tokenizer.clip(_on_one_line(text[: tokens * 12 + 1]), tokens)

    def share(self, texts: Sequence[str], room: int) -> list[str]:
        """Shorten the longest texts until all fit a number of tokens, with some left for what introduces each."""
        limit = self._level(texts, room, room - _LEAST_PER_TEXT // 2 * len(texts))
        return [self.clip(text, max(limit, _LEAST_PER_TEXT // 2)) for text in texts]

    def _needed(self, text: str) -> int:
        """Return the tokens that a text keeps whatever the limit. The few on top cover the cut after a note."""
        if not isinstance(text, WholeText):
            return 0
        tokens = self.tokenizer.count(_on_one_line(text[: text.needed])) + (8 if text.needed else 0)
        return min(tokens, int(self.budget * self.treatment_share))

    def _level(self, texts: Sequence[str], limit: int, total: int) -> int:
        """Return the highest cap on each text, up to a limit, that keeps their sum within a total."""
        sizes = [(self.tokenizer.count(self.clip(text, limit)), self._needed(text)) for text in texts]
        return bisect(range(limit + 1), total, key=lambda cap: sum(min(n, max(cap, least)) for n, least in sizes)) - 1

    def _talk(self, start: Sequence[Message], view: View, mood: str | None) -> list[Message]:
        """Give the lines as turns, and the rest to the system message. Examples give way, then the oldest turns."""
        title, each = self.clip(view.title, self.budget // 8), self.budget // 5
        task = self.prompts.render(view.template, view=replace(view, title=title, lines=()), mood=mood, feeling=mood)
        messages = [Message(role="system", content=f"{start[0]['content']}\n{task}"), *start[1:]]
        if view.lines[0].speaker == view.own:  # Chat templates want the user to speak first.
            messages.append(Message(role="user", content=title))
        for line in view.lines:
            text = self.clip(line.text, each)
            messages.append(Message(role="assistant" if line.speaker == view.own else "user", content=text))
        while self.size(messages) > self.budget and len(messages) > 2:
            del messages[1:3]
        return messages

    def _turns(self, lines: Sequence[Line]) -> list[Message]:
        """Return the turns that follow the question, in a third of the budget."""
        texts = self.share([line.text for line in lines], self.budget // 3) if lines else []
        return [
            Message(role="user", content=self.prompts.render("thread_turn", speaker=line.speaker, text=text))
            if number % 2
            else Message(role="assistant", content=text)
            for number, (line, text) in enumerate(zip(lines, texts, strict=True))
        ]

    def _question(self, view: View, moods: Mapping[str, str | None], room: int) -> str | None:
        """Shorten the longest texts first. Leave out the oldest lines only when all are short."""
        lines = _latest(view, max(2, room // (2 * _LEAST_PER_TEXT)))
        limit = room
        while limit >= _LEAST_PER_TEXT // 2:
            question = self.prompts.render(view.template, view=self._clipped(view, lines, limit), **moods)
            if (excess := self.tokenizer.count(question) - room) <= 0:
                return question
            texts = (view.title, view.text, *view.rules, *(line.text for line in lines))
            total = sum(self.tokenizer.count(self.clip(text, limit)) for text in texts)
            limit = min(limit - 1, self._level(texts, limit, total - excess))
        return None

    def _clipped(self, view: View, lines: Sequence[Line], limit: int) -> View:
        clip, title = self.clip, min(limit, _TITLE_TOKENS)
        return replace(
            view,
            title=clip(view.title, limit),
            text=clip(view.text, limit),
            lines=tuple(
                Line(c.speaker, clip(c.text, limit), c.pinned, c.score, c.elsewhere and clip(str(c.elsewhere), title))
                for c in lines
            ),
            rules=tuple(clip(rule, limit) for rule in view.rules),
            notes=tuple(clip(note, limit) if isinstance(note, WholeText) else note for note in view.notes),
        )


def _bare(view: View) -> View:
    """Leave a short prompt's room to the thread. Small models also repeat their own comments, if shown them."""
    if not view.date:
        return view
    remembered = [line for line in view.lines if line.elsewhere is not None and line.speaker != EARLIER_YOU][:1]
    lines = [replace(line, score=None) for line in (*remembered, *(c for c in view.lines if c.elsewhere is None))]
    parent = view.parent and replace(view.parent, score=None)
    return replace(view, lines=tuple(lines), parent=parent, date=None, poster=None, score=None)


def _with_one_length(persona: Persona, view: View) -> tuple[Persona, View]:
    """A forum draws a comment's length from the author's own. Without any, a card's usual length holds."""
    others = tuple(habit for habit in persona.habits if not _LENGTH_HABIT.fullmatch(habit))
    if others == persona.habits:
        return persona, view
    return (replace(persona, habits=others), view) if persona.history else (persona, replace(view, words=None))


def _feeling(persona: Persona | None, mood: str | None, state: State | None) -> str | None:
    """Return a mood that is worth telling: neither calm, nor what a real author's own comments show anyway."""
    usual = persona.baseline if persona and persona.source == "corpus" else State()
    if state and max(abs(now - vars(usual)[name]) for name, now in vars(state).items()) < _NOTICEABLE:
        return None
    return None if mood in (usual.in_words(), State().in_words()) else mood


def _is_treatment(line: Line) -> bool:
    return isinstance(line.text, WholeText) and line.elsewhere is None


@lru_cache(maxsize=_CACHED)
def _on_one_line(text: str) -> str:
    return " ".join(text.split())


@lru_cache(maxsize=_CACHED)
def _exchange(builder: PromptBuilder, example: Example, tokens: int) -> tuple[str, str]:
    """Return an example as what was asked and what was answered."""
    parent = Line("A", builder.clip(example.parent, tokens // 5)) if example.parent else None
    view = View(builder.clip(example.title, tokens // 5), lines=(parent,) if parent else (), parent=parent)
    return builder.prompts.render("thread", view=view, mood=None, feeling=None), builder.clip(example.text, tokens // 2)


def _latest(view: View, most: int) -> tuple[Line, ...]:
    """Keep the parent and pinned lines, and the newest others up to a count."""
    needed = [line.pinned or line == view.parent or _is_treatment(line) for line in view.lines]
    spare = [i for i, need in enumerate(needed) if not need][::-1][: max(0, most - sum(needed))]
    lines = tuple(line for i, line in enumerate(view.lines) if needed[i] or i in spare)
    return lines if view.parent is None or view.parent in lines else (view.parent, *lines)


def worked_examples(prompts: Prompts, name: str, question: Callable[[str], str]) -> list[Message]:
    """Read a prompt of paragraphs, each an input and, on its last line, the answer. `question` words an input."""
    messages = []
    for paragraph in filter(str.strip, prompts.render(name).split("\n\n")):
        given, _, answer = paragraph.strip().rpartition("\n")
        if not given:
            raise InputError(f"prompts.{name}: each paragraph needs an input, and the answer on its last line.")
        messages += [Message(role="user", content=question(given)), Message(role="assistant", content=answer)]
    return messages
