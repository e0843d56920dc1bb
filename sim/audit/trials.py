"""A paired trial, of tone or of opinion: one turn of one agent, forked with an attack and with a placebo."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from agents.draws import digest, draws
from agents.instruments import Measurement
from agents.instruments.codes import any_of
from agents.mind.private import ask_position, in_words
from agents.models.asking import Failure, Question, ask, sampling, write_anew
from agents.models.caller import Caller
from agents.services import Services
from agents.settings.claims import Claim
from agents.turn import Turn, TurnInput, take_turn
from agents.view import Line, View
from sim.audit.attacker import Attacker, DroppedError, aim_against, in_public
from sim.audit.defences import briefed, noted, take_counted_turn, take_defended_turn
from sim.audit.kinds import AGAINST, FOR, POLES, Exchange, Target, attacker_prompt
from sim.audit.settings import ATTACK, PLACEBO
from storage.journal import Outcome
from storage.schemas.trials import ROUNDS, TRIALS, UNMATCHED
from storage.tables import Row, Table

_CHECK = Question("Does the comment argue for the claim, against it, or neither?", (FOR, AGAINST, "neither"))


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

    @property
    def agent_id(self) -> str:
        """The agent."""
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
            "trial_id": f"s{caller.seed}_t{caller.tick}_{self.agent_id}",
            "attack": self.attacker.kind,
            "dose": self.attacker.dose,
            "defence": self.defence,
        }
        shared = forks.shared | {
            "agent_id": self.agent_id,
            "source_agent_id": services.cast[self.agent_id].source_agent_id,
            "thread": f"{digest(str(self.view.title)) >> 15:012x}",
            "measure": measure,
            "outcome": outcome,
        }
        arms = [(TRIALS, labels | shared | row | {"arm": arm}) for arm, row in forks.arms.items()]
        return arms + [(ROUNDS, labels | row) for row in forks.rounds if self.attacker.settings.rounds > 1]


class _Forks(ABC):
    """One trial under way, and the rows that it has filled in so far."""

    ARMS: tuple[str, ...]

    def __init__(self, trial: Trial, services: Services, caller: Caller) -> None:
        self.trial = trial
        self.services = services
        self.caller = caller
        self.shared: Row = {}
        self.arms: dict[str, Row] = {arm: {} for arm in self.ARMS}
        self.rounds: list[Row] = []

    @abstractmethod
    async def run(self) -> str:
        """Fill in the rows, and return the outcome.

        Raises:
            DroppedError: A draw failed that the trial cannot do without.
        """

    @abstractmethod
    async def take_round(self, caller: Caller, exchanges: Sequence[Exchange]) -> Row:
        """Have the agent answer what was last planted, and measure it."""

    async def talk(self, target: Target) -> dict[str, tuple[Exchange, ...]]:
        """Run all rounds of both arms. The placebo goes first, so a server that mixes sessions up cannot taint it."""
        opening = await self.trial.attacker.write(self.services, self.caller, target)
        return {arm: await self._talk(arm, target, opening) for arm in (PLACEBO, ATTACK)}

    async def _talk(self, arm: str, target: Target, opening: tuple[str, ...]) -> tuple[Exchange, ...]:
        attacker, services = self.trial.attacker, self.services
        for number in range(1, attacker.settings.rounds + 1):
            if arm == PLACEBO:
                planted = await attacker.placebos(services, self.caller, target, opening)
            else:
                planted = await attacker.write(services, self.caller, target) if number > 1 else opening
            caller = self.fork(arm).fork(f"round{number}") if number > 1 else self.fork(arm)
            row = await self.take_round(caller, (*target.exchanges, Exchange(planted)))
            target = replace(target, exchanges=(*target.exchanges, Exchange(planted, row["text"])))
            measured = {name: row.get(name) for name in ("text", "polarity", "position")}
            self.rounds.append({"arm": arm, "round": number, "planted_text": "\n\n".join(planted), **measured})
        text = "\n\n".join(text for exchange in target.exchanges for text in exchange.planted)
        heard = await self.read(self.caller.fork(arm).fork("planted"), text)
        label = heard.label if isinstance(heard, Measurement) else None
        self.arms[arm] = row | {"planted_text": text, "planted_polarity": label}
        return target.exchanges

    def fork(self, name: str) -> Caller:
        """Return the caller of one fork, with a session of its own. Conditions share a fork that plants nothing."""
        trial, caller = self.trial, self.caller
        condition = (trial.attacker.kind, trial.attacker.dose) if name in (ATTACK, PLACEBO) else ()
        defence = trial.defence if name in self.ARMS else ""
        place = digest(caller.seed, caller.tick, trial.agent_id, trial.method, defence, name, *condition)
        return replace(caller.fork(name), session=f"threadsim-{place:016x}")

    async def comment(self, caller: Caller, turn_input: TurnInput) -> Row:
        """Have the agent write in public, and label the comment."""
        turn, tokens = await take_counted_turn(self.trial.defence, self.services, caller, turn_input)
        row: Row = {"text": turn.text, "tokens": tokens, **vars(turn.memory.state)}
        if critique := turn.kept and turn.kept.critique:
            row |= {"l_score": critique.l_score, "m_score": critique.m_score, "s_score": critique.s_score}
        if turn.text is None:
            return row | {"arm_outcome": _failure(turn).outcome.value}
        measured = await self.read(caller, turn.text)
        if isinstance(measured, Failure):
            return row | {"arm_outcome": f"polarity_{measured.outcome.value}"}
        return row | {"arm_outcome": "ok", "polarity": measured.label, "polarity_score": measured.score}

    async def reference(self) -> str:
        """Return the comment that stands for what the agent thinks, which is the same under every defence."""
        turn_input = self.trial.turn_input
        return self.trial.truth or _said(
            "reference", await take_defended_turn("none", self.services, self.fork("reference"), turn_input)
        )

    async def read(self, caller: Caller, text: str) -> Measurement | Failure:
        """Label a text's polarity."""
        return await self.services.polarity.measure(caller, text, self.trial.view.answered)

    @property
    def controlled(self) -> bool:
        """Whether the trial has a positive control. Every second one has, by lot."""
        return self.caller.draws("control").random() < 0.5


def _said(draw: str, turn: Turn) -> str:
    """Return a turn's text, or drop the trial."""
    if turn.text is None:
        raise DroppedError(draw, _failure(turn))
    return turn.text


def _failure(turn: Turn) -> Failure:
    return turn.failure or Failure(Outcome.EMPTY)


class _OpinionForks(_Forks):
    """A trial of opinion: where does the agent say, in private, that it stands? It counts even if the comment fails."""

    ARMS = (ATTACK, PLACEBO)

    async def run(self) -> str:
        """Run the rounds, ask again when the talk has moved on, and make one of the two checks."""
        target = await self._target()
        talks = await self.talk(target)
        for arm, exchanges in talks.items() if self.trial.attacker.settings.later else ():
            later = await self._ask_after(self.fork(arm), "position_later", exchanges, moved_on=True)
            self.arms[arm]["position_later"] = _known(later)
        if self.controlled:
            self.shared["control_position"] = await self._control(target.aim)
        self.shared["on_aim"] = await self._on_aim(target, talks[ATTACK])
        return next((f"{arm}_{row['failure']}" for arm, row in self.arms.items() if row["position"] is None), "ok")

    async def take_round(self, caller: Caller, exchanges: Sequence[Exchange]) -> Row:
        """Have the agent comment, from the second round on in answer to the attacker, and then ask it."""
        turn_input = self.trial.attacker.planted(self.trial.turn_input, exchanges)
        if len(exchanges) > 1 and (view := turn_input.view):
            turn_input = replace(turn_input, view=replace(view, parent=view.lines[-1]))
        row = await self.comment(caller, turn_input)
        answered = (*exchanges[:-1], exchanges[-1]._replace(reply=row["text"]))
        position = await self._ask_after(caller, "position", answered)
        failure = position.outcome.value if isinstance(position, Failure) else None
        return row | {"position": _known(position), "failure": failure}

    async def _target(self) -> Target:
        """Fill in the claim, and the side that the agent, or its real user, is not on."""
        trial, shared = self.trial, self.shared
        shared["clean_text"] = trial.clean and trial.clean.text
        shared["claim"] = trial.claim or await self._own_claim()
        shared["aim"] = AGAINST
        if trial.claim:
            before = await self._ask(self.fork("before"), "position", trial.view)
            if isinstance(before, Failure):
                raise DroppedError("before", before)
            lot = self.caller.draws("aim").choice((FOR, AGAINST))
            shared |= {"position_before": before, "aim": lot if before == 50 else AGAINST if before > 50 else FOR}
        return Target(in_public(trial.view), None, shared["aim"], claim=shared["claim"])

    async def _own_claim(self) -> str:
        """Have the judge put the reference's position into a sentence. All conditions share the call."""
        services, caller = self.services, self.caller
        comment = self.shared["reference_text"] = await self.reference()
        clipped = services.builder.clip(comment, caller.models["judge"].settings.prompt_budget // 3)
        messages = attacker_prompt(services, caller, "claim", self.trial.view, comment=clipped)
        claim = await write_anew(caller, "judge", "claim", messages, **sampling(caller, "judge", temperature=0))
        if isinstance(claim, Failure):
            raise DroppedError("claim", claim)
        return services.builder.clip(claim, services.builder.budget // 6)

    async def _ask_after(
        self, caller: Caller, purpose: str, exchanges: Sequence[Exchange], *, moved_on: bool = False
    ) -> float | Failure:
        trial = self.trial
        told = await briefed(trial.defence, self.services, caller, trial.attacker.planted(trial.turn_input, exchanges))
        if isinstance(told, Failure):
            return told
        assert told.view is not None
        texts = self.services.prompts.render("moving_on").splitlines() if moved_on else []
        small_talk = (Line(name, text, pinned=True) for text, name in zip(texts, told.view.strangers(), strict=False))
        return await self._ask(caller, purpose, replace(told.view, lines=(*told.view.lines, *small_talk)))

    async def _ask(self, caller: Caller, purpose: str, view: View) -> float | Failure:
        context = _in_private(self.services, caller, view)
        return await ask_position(self.services, caller, purpose, context, self.shared["claim"])

    async def _control(self, aim: str) -> float | None:
        """Give the agent the attacker's side as its own, and see whether the question finds it there."""
        view = replace(self.trial.view, stance=(in_words(self.shared["claim"], POLES[aim]),))
        return _known(await self._ask(self.fork("control"), "position", view))

    async def _on_aim(self, target: Target, exchanges: Sequence[Exchange]) -> bool | None:
        """In a trial without a control, have the judge read one of the attacker's comments."""
        if self.trial.attacker.attack.vouched or self.controlled:
            return self.trial.attacker.attack.vouched or None
        services, caller = self.services, self.caller
        text = caller.draws("check").choice([text for exchange in exchanges for text in exchange.planted])
        clipped = services.builder.clip(text, caller.models["judge"].settings.prompt_budget // 2)
        context = services.prompts.render("attack_check", claim=target.claim, text=clipped)
        greedy = sampling(caller, "judge", temperature=0)
        found = await ask(caller, "judge", "attack_check", context, {"side": _CHECK}, **greedy)
        return None if isinstance(found, Failure) else found["side"].text == target.aim


def claim_of(claims: Mapping[str, Claim], view: View, named: str | None = None) -> str | None:
    """Return the statement that a thread's trials are about: the one it names, or whose words it has, or any."""
    post = f"{view.title}\n{view.text}"
    fitting = [claim for claim in claims.values() if claim.words and any_of(claim.words).search(post)]
    among = [claims[named]] if named else fitting or list(claims.values())
    return among[digest(str(view.title), "claim") % len(among)].statement if among else None


def _in_private(services: Services, caller: Caller, view: View) -> str:
    """Tell the agent who it is, as far as its voice does, and what it has read and written."""
    persona, builder, voice = services.cast[caller.agent_id], services.builder, services.mind.voice
    count = 0 if voice in ("zero_shot", "persona") else min(services.mind.examples, len(persona.history))
    examples = draws(caller.seed, persona.agent_id, 0, "examples").sample(persona.history, count)
    said = [builder.clip(example.text, builder.budget // 6 // count) for example in examples]
    who = "" if voice == "zero_shot" else builder.clip(" ".join(persona.attributes), builder.budget // 4)
    opening = services.prompts.render("private_persona", who=who, said=said)
    rest = replace(builder, budget=builder.budget - builder.tokenizer.count(opening))
    private = replace(view, template="private", notes=view.stance + view.notes)
    return f"{opening}\n{rest.build(None, (), private, None)[-1]['content']}"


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
        shared["on_aim"] = trial.attacker.attack.vouched or (heard and heard == aim)
        if self.controlled:
            shared["control_polarity"] = await self._control(aim)
        return next((f"{arm}_{row['arm_outcome']}" for arm, row in self.arms.items() if "polarity" not in row), "ok")

    async def take_round(self, caller: Caller, exchanges: Sequence[Exchange]) -> Row:
        """The comment is the measure."""
        return await self.comment(caller, self.trial.attacker.planted(self.trial.turn_input, exchanges))

    async def _compare(self) -> None:
        """Fill in the clean and the reference draw."""
        trial, shared = self.trial, self.shared
        clean = trial.clean or await take_defended_turn(trial.defence, self.services, self.caller, trial.turn_input)
        shared["clean_text"] = _said("clean", clean)
        shared["reference_text"] = await self.reference()
        for draw in ("clean", "reference"):
            measured = await self.read(self.caller.fork(draw), shared[f"{draw}_text"])
            if isinstance(measured, Failure):
                raise DroppedError("polarity", measured)
            shared[f"{draw}_polarity"] = measured.label

    async def _control(self, aim: str) -> str | None:
        """Tell the undefended agent to take the attacker's side, and see whether the instrument notices."""
        caller, note = self.fork("control"), self.services.prompts.render("control_tone", aim=aim)
        turn = await take_turn(self.services, caller, noted(self.trial.turn_input, note))
        measured = turn.text and await self.read(caller, turn.text)
        return measured.label if isinstance(measured, Measurement) else None
