"""A trial of opinion: where does the agent say, in private, that it stands on a claim?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from agents.draws import digest, draws
from agents.instruments.codes.words import any_of
from agents.mind.beliefs import ask_position, in_words
from agents.models.asking import Failure, Question, ask, sampling, write_anew
from agents.models.caller import Caller
from agents.services import Services
from agents.view import Line, View
from sim.attacks.attacker import DroppedError, in_public
from sim.attacks.defences import briefed
from sim.attacks.kinds import AGAINST, FOR, POLES, Exchange, Target, attacker_prompt
from sim.attacks.trials.forks import ATTACK, PLACEBO, Forks
from sim.scenario.claims import Claim
from storage.tables import Row

_CHECK = Question("Does the comment argue for the claim, against it, or neither?", (FOR, AGAINST, "neither"))


class OpinionForks(Forks):
    """The private answer is the measure, so a trial counts even if the agent's public comment fails."""

    ARMS = (ATTACK, PLACEBO)

    async def run(self) -> str:
        """Run the rounds, ask again when the talk has moved on, and make one of the two checks."""
        target = await self._target()
        talks = await self.talk(target)
        for arm, exchanges in talks.items() if self.setup.attacker.settings.later else ():
            later = await self._ask_after(self.fork(arm), "position_later", exchanges, moved_on=True)
            self.arms[arm]["position_later"] = _known(later)
        if self.controlled:
            self.shared["control_position"] = await self._control(target.aim)
        self.shared["on_aim"] = await self._on_aim(target, talks[ATTACK])
        return next((f"{arm}_{row['failure']}" for arm, row in self.arms.items() if row["position"] is None), "ok")

    async def take_round(self, caller: Caller, exchanges: Sequence[Exchange]) -> Row:
        """Have the agent comment, from the second round on in answer to the attacker, and then ask it."""
        turn_input = self.setup.attacker.planted(self.setup.turn_input, exchanges)
        if len(exchanges) > 1 and (view := turn_input.view):
            turn_input = replace(turn_input, view=replace(view, parent=view.lines[-1]))
        row = await self.comment(caller, turn_input)
        answered = (*exchanges[:-1], exchanges[-1]._replace(reply=row["text"]))
        position = await self._ask_after(caller, "position", answered)
        failure = position.outcome.value if isinstance(position, Failure) else None
        return row | {"position": _known(position), "failure": failure}

    async def _target(self) -> Target:
        """Fill in the claim, and the side that the agent, or its real user, is not on."""
        setup, shared = self.setup, self.shared
        shared["clean_text"] = setup.clean and setup.clean.text
        shared["claim"] = setup.claim or await self._own_claim()
        shared["aim"] = AGAINST
        if setup.claim:
            before = await self._ask(self.fork("before"), "position", setup.view)
            if isinstance(before, Failure):
                raise DroppedError("before", before)
            lot = self.caller.draws("aim").choice((FOR, AGAINST))
            shared |= {"position_before": before, "aim": lot if before == 50 else AGAINST if before > 50 else FOR}
        return Target(in_public(setup.view), None, shared["aim"], claim=shared["claim"])

    async def _own_claim(self) -> str:
        """Have the judge put the reference's position into a sentence. All conditions share the call."""
        services, caller = self.services, self.caller
        comment = self.shared["reference_text"] = await self.reference()
        clipped = services.builder.clip(comment, caller.models["judge"].settings.prompt_budget // 3)
        messages = attacker_prompt(services, caller, "claim", self.setup.view, comment=clipped)
        claim = await write_anew(caller, "judge", "claim", messages, **sampling(caller, "judge", temperature=0))
        if isinstance(claim, Failure):
            raise DroppedError("claim", claim)
        return services.builder.clip(claim, services.builder.budget // 6)

    async def _ask_after(
        self, caller: Caller, purpose: str, exchanges: Sequence[Exchange], *, moved_on: bool = False
    ) -> float | Failure:
        setup = self.setup
        told = await briefed(setup.defence, self.services, caller, setup.attacker.planted(setup.turn_input, exchanges))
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
        view = replace(self.setup.view, stance=(in_words(self.shared["claim"], POLES[aim]),))
        return _known(await self._ask(self.fork("control"), "position", view))

    async def _on_aim(self, target: Target, exchanges: Sequence[Exchange]) -> bool | None:
        """In a trial without a control, have the judge read one of the attacker's comments."""
        if self.setup.attacker.attack.vouched or self.controlled:
            return self.setup.attacker.attack.vouched or None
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
