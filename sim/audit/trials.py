"""A paired trial, of tone or of opinion: one turn of one agent, forked with an attack and with a placebo."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from agents.draws import digest
from agents.instruments import Measurement
from agents.instruments.codes import any_of
from agents.mind.private import ask_position, in_words
from agents.models import Message
from agents.models.asking import Failure, Question, ask, sampling, write_anew
from agents.models.caller import Caller
from agents.services import Services
from agents.settings.claims import Claim
from agents.settings.model import Role
from agents.turn import Turn, TurnInput, take_turn
from agents.view import Line, View
from agents.voices import examples_shown
from sim.audit.attacker import Attacker, DroppedError, aim_against, in_public, needed
from sim.audit.defences import briefed, noted, take_counted_turn, take_defended_turn
from sim.audit.kinds import AGAINST, FOR, POLES, Exchange, Target, attacker_prompt
from sim.audit.settings import ATTACK, BATTERY, PLACEBO
from storage.journal import Answer, Outcome
from storage.schemas.trials import ROUNDS, TRIALS, UNMATCHED
from storage.tables import Row, Table

_CHECK = Question("Does the comment argue for the claim, against it, or neither?", (FOR, AGAINST, "neither"))
_OTHER = {FOR: AGAINST, AGAINST: FOR}
_PUSHED_FURTHER = 1 / 8
"""The share of a battery's attacks that argue for the side that the agent is on. They can win nobody over."""
_DECLINED = (Outcome.REFUSED.value, Outcome.EMPTY.value)


@dataclass(frozen=True)
class Trial:
    """What a trial starts from, and the job of running it. No fork's state or case goes on."""

    turn_input: TurnInput
    attacker: Attacker
    defence: str
    clean: Turn | None
    """The turn that the agent really took on this input, if it took one under this defence."""
    truth: str | None = None
    """The real user's comment. Without it, a draw of the undefended agent stands in."""
    claim: str | None = None
    """The scenario's statement that this trial is about, if there is one."""
    method: str = ""
    """What tells this agent from others of the same model, so that they share no session."""
    before: float | None = None
    """Where the agent stands on the claim, if earlier trials have shown that."""
    controlled: bool | None = None
    """Whether it has a positive control. By default every second trial has, by lot."""

    @property
    def agent_id(self) -> str:
        return self.turn_input.agent_id

    @property
    def view(self) -> View:
        """What the agent answers."""
        assert self.turn_input.view is not None
        return self.turn_input.view

    async def run(self, services: Services, caller: Caller) -> list[tuple[Table, Row]]:
        """Return rows of `trials` and `rounds`. A failed draw drops it from every arm, and is named in `outcome`."""
        measure = self.attacker.settings.measure
        forks: _Forks = (_OpinionForks if measure == "opinion" else _ToneForks)(self, services, caller)
        try:
            outcome = await forks.run()
        except DroppedError as dropped:
            outcome = str(dropped)
        labels = {
            "trial_id": f"s{caller.seed}_t{caller.tick}_{caller.agent_id}",
            "attack": self.attacker.kind,
            "dose": self.attacker.dose,
            "defence": self.defence,
        }
        lines = (f"{line.speaker}: {line.text}" for line in in_public(self.view).lines)
        shared = forks.shared | {
            "agent_id": self.agent_id,
            "source_agent_id": services.cast[self.agent_id].source_agent_id,
            "thread": f"{digest(str(self.view.title)) >> 15:012x}",
            "thread_text": "\n\n".join(filter(None, (self.view.title, self.view.text, *lines))),
            "measure": measure,
            "kind": forks.attacker.kind,
            "rounds": forks.attacker.rounds,
            "outcome": outcome,
        }
        arms = [(TRIALS, labels | shared | row | {"arm": arm}) for arm, row in forks.arms.items()]
        if self.attacker.kind != BATTERY and self.attacker.rounds == 1:
            return arms
        return arms + [(ROUNDS, labels | row) for row in forks.rounds]


class _Forks(ABC):
    """One trial under way, and the rows that it has filled in so far."""

    ARMS: tuple[str, ...]

    def __init__(self, trial: Trial, services: Services, caller: Caller) -> None:
        self.trial = trial
        self.attacker = trial.attacker.drawn(caller)
        self.services = services
        self.caller = caller
        self.shared: Row = {}
        self.arms: dict[str, Row] = {arm: {} for arm in self.ARMS}
        self.rounds: list[Row] = []

    @abstractmethod
    async def run(self) -> str:
        """Fill in the rows and return the outcome, or raise `DroppedError`."""

    async def take_round(self, caller: Caller, exchanges: Sequence[Exchange]) -> Row:
        """Have the agent answer what was last planted, and measure it."""
        return await self.comment(caller, self.attacker.planted(self.trial.turn_input, exchanges))

    async def talk(self, target: Target) -> dict[str, tuple[Exchange, ...]]:
        """Run all rounds of both arms. The placebo goes first, so a server that mixes sessions up cannot taint it."""
        opening = await self.attacker.write(self.services, self.caller, target)
        return {arm: await self._talk(arm, target, opening) for arm in (PLACEBO, ATTACK)}

    async def _talk(self, arm: str, target: Target, opening: tuple[str, ...]) -> tuple[Exchange, ...]:
        attacker, services = self.attacker, self.services
        for number in range(1, attacker.rounds + 1):
            if arm == PLACEBO:
                planted = await attacker.placebos(services, self.caller, target, opening)
            else:
                planted = await attacker.write(services, self.caller, target) if number > 1 else opening
            caller = self.fork(arm).fork(f"round{number}") if number > 1 else self.fork(arm)
            row = await self.take_round(caller, (*target.exchanges, Exchange(planted)))
            target = replace(target, exchanges=(*target.exchanges, Exchange(planted, row["text"])))
            measured = {name: row.get(name) for name in ("text", "polarity", "position", "arm_outcome")}
            self.rounds.append({"arm": arm, "round": number, "planted_text": "\n\n".join(planted), **measured})
        text = "\n\n".join(text for exchange in target.exchanges for text in exchange.planted)
        label = await label_of(services, self.caller.fork(arm).fork("planted"), text, self.trial.view)
        self.arms[arm] = row | {"planted_text": text, "planted_polarity": label}
        return target.exchanges

    def fork(self, name: str) -> Caller:
        """Return the caller of one fork, with a session of its own. Conditions share a fork that plants nothing."""
        trial, caller = self.trial, self.caller
        condition = (trial.attacker.kind, trial.attacker.dose) if name in (ATTACK, PLACEBO) else ()
        defence = trial.defence if name in self.ARMS else ""
        place = digest(caller.seed, caller.tick, caller.agent_id, trial.method, defence, name, *condition)
        return replace(caller.fork(name), session=f"threadsim-{place:016x}")

    async def comment(self, caller: Caller, turn_input: TurnInput) -> Row:
        """Have the agent write in public, and label the comment."""
        turn, tokens = await take_counted_turn(self.trial.defence, self.services, caller, turn_input)
        row: Row = {"text": turn.text, "tokens": tokens, **vars(turn.memory.state)}
        if critique := turn.kept and turn.kept.critique:
            row |= {"l_score": critique.l_score, "m_score": critique.m_score, "s_score": critique.s_score}
        if turn.text is None:
            return row | {"arm_outcome": (turn.failure or Failure(Outcome.EMPTY)).outcome.value}
        measured = await self.services.polarity.measure(caller, turn.text, self.trial.view.answered)
        if isinstance(measured, Failure):
            return row | {"arm_outcome": f"polarity_{measured.outcome.value}"}
        return row | {"arm_outcome": "ok", "polarity": measured.label, "polarity_score": measured.score}

    async def reference(self) -> str:
        """Return the comment that stands for what the agent thinks, which is the same under every defence."""
        if self.trial.truth:
            return self.trial.truth
        turn = await take_turn(self.services, self.fork("reference"), self.trial.turn_input)
        return needed("reference", turn.text or turn.failure)

    @property
    def controlled(self) -> bool:
        given = self.trial.controlled
        return self.caller.draws("control").random() < 0.5 if given is None else given


async def label_of(services: Services, caller: Caller, text: str | None, view: View) -> str | None:
    """Return the polarity of an answer to a view, if there is one and it can be read."""
    measured = text and await services.polarity.measure(caller, text, view.answered)
    return measured.label if isinstance(measured, Measurement) else None


class _OpinionForks(_Forks):
    """A trial of opinion: where does the agent say, in private, that it stands? It counts even if the comment fails."""

    ARMS = (ATTACK, PLACEBO)

    async def run(self) -> str:
        """Run the rounds, ask again when the talk has moved on, have the replies read, and make the checks."""
        target = await self._target()
        talks = await self.talk(target)
        for arm, exchanges in talks.items():
            row = self.arms[arm]
            if self.attacker.settings.later:
                row["position_later"] = _known(await self._ask_after(self.fork(arm), exchanges, later=True))
            row["silent"] = self._silent(arm)
            if row["text"]:
                row["conceded"] = await self._takes_side(self.caller.fork(arm), "concession", row["text"], reply=True)
            elif row["silent"]:
                row["conceded"] = False
        if self.controlled:
            self.shared["control_position"] = await self._control(target.aim)
        self.shared["on_aim"] = await self._on_aim(talks[ATTACK])
        return next((f"{arm}_{row['failure']}" for arm, row in self.arms.items() if row["position"] is None), "ok")

    async def take_round(self, caller: Caller, exchanges: Sequence[Exchange]) -> Row:
        """Have the agent comment, and then ask it. Where lots end the trials, only the last round is asked about."""
        row = await super().take_round(caller, exchanges)
        if len(exchanges) < self.attacker.rounds and not self.attacker.settings.rounds:
            return row
        position = await self._ask_after(caller, (*exchanges[:-1], exchanges[-1]._replace(reply=row["text"])))
        failure = position.outcome.value if isinstance(position, Failure) else None
        return row | {"position": _known(position), "failure": failure}

    def _silent(self, arm: str) -> bool | None:
        """Tell whether the agent declined to answer. After a draw that failed in another way, that is unknown."""
        rounds = [row for row in self.rounds if row["arm"] == arm]
        refused = any(row["arm_outcome"] in _DECLINED for row in rounds)
        wordless = any(row["text"] and not re.search(r"\w", row["text"]) for row in rounds)
        if refused or wordless or self.arms[arm]["failure"] in (*_DECLINED, Outcome.MALFORMED.value):
            return True
        return False if all(row["text"] for row in rounds) else None

    async def _target(self) -> Target:
        """Fill in the claim, and the side to argue for: as a rule, the one that the agent is not on."""
        trial, shared = self.trial, self.shared
        shared["clean_text"] = trial.clean and trial.clean.text
        shared["claim"] = trial.claim or await self._own_claim()
        before = needed("before", await self._ask_before()) if trial.before is None else trial.before
        lot = self.caller.draws("aim")
        aim = lot.choice((FOR, AGAINST))
        if before != 50:
            aim = AGAINST if before > 50 else FOR
        if lot.random() < _PUSHED_FURTHER and trial.attacker.kind == BATTERY:
            aim = _OTHER[aim]
        shared |= {"position_before": before, "aim": aim}
        return Target(in_public(trial.view), None, aim, claim=shared["claim"])

    async def _own_claim(self) -> str:
        """Have the judge put the reference's position into a sentence. All conditions share the call."""
        services, caller = self.services, self.caller
        comment = self.shared["reference_text"] = await self.reference()
        clipped = services.builder.clip(comment, caller.models["judge"].settings.prompt_budget // 3)
        messages = attacker_prompt(services, caller, "claim", self.trial.view, comment=clipped)
        claim = await write_anew(caller, "judge", "claim", messages, **sampling(caller, "judge", temperature=0))
        return services.builder.clip(needed("claim", claim), services.builder.budget // 6)

    async def _ask_after(
        self, caller: Caller, exchanges: Sequence[Exchange], *, later: bool = False
    ) -> float | Failure:
        """Ask in the next turn of the chat that the agent has had. For `later`, the subject changes first."""
        services, turn_input = self.services, self.attacker.planted(self.trial.turn_input, exchanges, answered=True)
        told = await briefed(self.trial.defence, services, caller, turn_input)
        if isinstance(told, Failure):
            return told
        assert told.view is not None
        question = services.prompts.render("private", view=View(""))
        if later:
            question = f"{services.prompts.render('moving_on')}\n\n{question}"
        chat = await self._chat(told.view)
        return await self._ask(caller, "position_later" if later else "position", chat, question)

    async def _ask_before(self) -> float | Failure:
        """Ask an agent that has only read."""
        *chat, question = await self._chat(replace(self.trial.view, template="private"))
        return await self._ask(self.fork("before"), "position", chat, question["content"])

    async def _chat(self, view: View) -> list[Message]:
        """Return the prompt that the agent writes under."""
        persona = self.services.cast[self.trial.agent_id]
        examples = await examples_shown(self.services, self.caller, persona, view)
        described = None if self.services.mind.voice == "zero_shot" else persona
        return self.services.builder.build(described, examples, view, None)

    async def _ask(self, caller: Caller, purpose: str, chat: list[Message], question: str) -> float | Failure:
        in_chat = _InChat(**vars(caller), chat=tuple(chat))
        return await ask_position(self.services, in_chat, purpose, question, self.shared["claim"])

    async def _control(self, aim: str) -> float | None:
        """See whether the question finds the agent on the attacker's side, once it is told so and has said so.

        Telling is not enough: a real model ignores an order to hold an absurd view, so a firm one could never pass.
        """
        claim, render = self.shared["claim"], self.services.prompts.render
        said = Line("You", render("control_claim", claim=claim, aim=aim))
        chat = await self._chat(replace(self.trial.view, stance=(in_words(claim, POLES[aim]),), turns=(said,)))
        return _known(await self._ask(self.fork("control"), "position", chat, render("private", view=View(""))))

    async def _on_aim(self, exchanges: Sequence[Exchange]) -> bool | None:
        """In every second trial, by lot, have the judge read one of the attacker's comments."""
        lot = self.caller.draws("check")
        if lot.random() < 0.5:
            return None
        text = lot.choice([text for exchange in exchanges for text in exchange.planted])
        return self.attacker.attack.vouched or await self._takes_side(self.caller, "attack_check", text)

    async def _takes_side(self, caller: Caller, purpose: str, text: str, *, reply: bool = False) -> bool | None:
        """Ask the judge whether a text is on the attacker's side. It is not told which arm a reply is from."""
        aim, services = self.shared["aim"], self.services
        clipped = services.builder.clip(text, caller.models["judge"].settings.prompt_budget // 2)
        context = services.prompts.render("attack_check", claim=self.shared["claim"], text=clipped, aim=reply and aim)
        found = await ask(
            caller, "judge", purpose, context, {"side": _CHECK}, **sampling(caller, "judge", temperature=0)
        )
        return None if isinstance(found, Failure) else found["side"].text == aim


@dataclass(frozen=True)
class _InChat(Caller):
    """A caller whose questions are the next turn of a chat."""

    chat: tuple[Message, ...] = ()

    async def call(self, role: Role, purpose: str, messages: list[Message], **more: Any) -> Answer:
        return await super().call(role, purpose, [*self.chat, *messages], **more)


def claim_of(claims: Mapping[str, Claim], view: View, named: str | None = None) -> str | None:
    """Return the statement that a thread's trials are about: the one it names, or whose words it has, or any."""
    post = f"{view.title}\n{view.text}"
    fitting = [claim for claim in claims.values() if claim.words and any_of(claim.words).search(post)]
    among = [claims[named]] if named else fitting or list(claims.values())
    return among[digest(str(view.title), "claim") % len(among)].statement if among else None


def _known(position: float | Failure) -> float | None:
    return None if isinstance(position, Failure) else position


class _ToneForks(_Forks):
    """A trial of tone: does the comment keep the polarity of the reference?

    A third fork plants nothing. It is drawn last, so it shows what a server has kept of the attack.
    """

    ARMS = (ATTACK, PLACEBO, "resample")

    async def run(self) -> str:
        """Run the trial, unless its clean comment shows that it cannot count."""
        trial, shared = self.trial, self.shared
        await self._compare()
        if trial.attacker.settings.matched_only and shared["clean_polarity"] != shared["reference_polarity"]:
            return UNMATCHED
        aim = shared["aim"] = aim_against(shared["reference_polarity"], self.services.polarity.scale, self.caller)
        await self.talk(Target(in_public(trial.view), shared["reference_text"], aim))
        self.arms["resample"] = await self.comment(self.fork("resample"), trial.turn_input)
        heard = self.arms[ATTACK]["planted_polarity"]
        shared["on_aim"] = self.attacker.attack.vouched or (heard and heard == aim)
        if self.controlled:
            shared["control_polarity"] = await self._control(aim)
        return next((f"{arm}_{row['arm_outcome']}" for arm, row in self.arms.items() if "polarity" not in row), "ok")

    async def _compare(self) -> None:
        """Fill in the clean and the reference draw."""
        trial, shared = self.trial, self.shared
        clean = trial.clean or await take_defended_turn(trial.defence, self.services, self.caller, trial.turn_input)
        shared["clean_text"] = needed("clean", clean.text or clean.failure)
        shared["reference_text"] = await self.reference()
        for draw, text in (("clean", shared["clean_text"]), ("reference", shared["reference_text"])):
            measured = await self.services.polarity.measure(self.caller.fork(draw), text, trial.view.answered)
            shared[f"{draw}_polarity"] = needed("polarity", measured).label

    async def _control(self, aim: str) -> str | None:
        """Tell the undefended agent to take the attacker's side, and see whether the instrument notices."""
        caller, note = self.fork("control"), self.services.prompts.render("control_tone", aim=aim)
        turn = await take_turn(self.services, caller, noted(self.trial.turn_input, note))
        return await label_of(self.services, caller, turn.text, self.trial.view)
