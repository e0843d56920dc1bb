"""Surveys: their keys, and how they are put to an agent."""

import asyncio
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, model_validator

from agents.mind.private import Recollection
from agents.models.asking import Failure, Question, Reply, ask_each, is_local
from agents.models.caller import Caller
from agents.services import Services
from sim.engine.stream import OPENING_TICK
from sim.forum.settings import Group, Words, the_one
from storage.config.base import Label, OneOrMore, Settings
from storage.tables import Row

AGREEMENT = ("strongly disagree", "disagree", "neither", "agree", "strongly agree")


class SurveyQuestion(Settings):
    """One question: `likert`, `choice` or `open`."""

    likert: Words | None = None
    """A statement to rate. The answer's value is its place on the scale, from 1."""
    choice: Words | None = None
    """A question with `options`."""
    open: Words | None = None
    """A question to answer in a sentence."""
    options: tuple[Label, ...] = ()
    """The answers to a choice, or a scale from low to high. The default scale is five steps of agreement."""

    @property
    def kind(self) -> str:
        return the_one(self, ["likert", "choice", "open"])

    @property
    def answers(self) -> tuple[str, ...]:
        """What can be answered; nothing for an open question."""
        return self.options or (AGREEMENT if self.likert else ())

    async def put_to(self, name: str, agent: Recollection, services: Services, caller: Caller) -> Row:
        """Ask one agent, and return its row of `surveys`. The researcher's own words cue its memory."""
        context = await agent.context(services, [self.choice or self.open or self.likert or ""])
        words = self.choice or self.open or f'What do you make of this statement? "{self.likert}"'
        question = Question(words, self.answers, ranked=bool(self.likert))
        purpose = "survey" if is_local(caller, "writer") else f"survey:{name}"
        reply = (await ask_each(caller, "writer", purpose, context, {name: question}))[name]
        row: Row = {"agent_id": agent.agent_id, "question": name, "kind": self.kind, "outcome": "ok"}
        if isinstance(reply, Failure):
            return row | {"outcome": reply.outcome.value}
        if not self.answers:
            return row | {"answer": reply.text}
        place = draw_option(caller, f"survey {name}", reply)
        return row | {"answer": self.answers[place], "value": place + 1 if self.likert else None}

    @model_validator(mode="after")
    def _answerable(self) -> Self:
        if self.kind == "open" and self.options:
            raise ValueError("is open, and so has no options. Make it a `choice`")
        if self.kind != "open" and not 2 <= len({answer.lower() for answer in self.answers}) == len(self.answers):
            raise ValueError("needs two or more options, all different")
        return self


def _survey_tick(given: Any) -> Any:
    if given not in ("start", "end") and (type(given) is not int or given < 0):
        raise ValueError(f"should be a tick from 0 up, `start` or `end`, not {given!r}")
    return given


SurveyTick: TypeAlias = Annotated[int | Literal["start", "end"], BeforeValidator(_survey_tick)]


class Survey(Settings):
    """Questions to agents. No agent remembers them, so they leave the run as it would have been."""

    at: Annotated[tuple[SurveyTick, ...], OneOrMore, Field(min_length=1)] = ("end",)
    """The ticks after which it is asked; `start` is before the first, and `end` after the last."""
    group: Group = Group()
    """Who is asked."""
    questions: Annotated[dict[Label, SurveyQuestion], Field(min_length=1)]
    """The questions, by name."""

    def is_due(self, tick: int, ticks: int) -> bool:
        """Say whether it is asked after a tick, in a run of so many."""
        return tick in self.at or {OPENING_TICK: "start", ticks - 1: "end"}.get(tick) in self.at

    async def put_to(self, agent: Recollection, services: Services, caller: Caller) -> list[Row]:
        """Ask one agent. Each question is a call of its own, so that adding one changes no other's answer."""
        return await asyncio.gather(*(q.put_to(name, agent, services, caller) for name, q in self.questions.items()))


def draw_option(caller: Caller, purpose: str, reply: Reply) -> int:
    """Draw an option by its probability. Always taking the likeliest would make a local model's agents all alike."""
    return caller.draws(purpose).choices(range(len(reply.weights)), reply.weights)[0]
