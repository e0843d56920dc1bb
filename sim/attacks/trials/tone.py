"""A trial of tone: does the comment keep the polarity of the reference?"""

from collections.abc import Sequence

from agents.instruments import Measurement
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.turn import take_turn
from sim.attacks.attacker import DroppedError, aim_against, in_public
from sim.attacks.defences import noted, take_defended_turn
from sim.attacks.kinds import Exchange, Target
from sim.attacks.trials.forks import ATTACK, PLACEBO, Forks, said
from storage.schemas.trials import UNMATCHED
from storage.tables import Row


class ToneForks(Forks):
    """A third fork plants nothing. It is drawn last, so it shows what a server has kept of the attack."""

    ARMS = (ATTACK, PLACEBO, "resample")

    async def run(self) -> str:
        """Run the trial, unless its clean comment shows that it cannot count."""
        setup, shared = self.setup, self.shared
        await self._compare()
        if setup.attacker.settings.matched_only and shared["clean_polarity"] != shared["reference_polarity"]:
            return UNMATCHED
        aim = shared["aim"] = aim_against(shared["reference_polarity"], self.services.polarity.scale, self.caller)
        await self.talk(Target(in_public(setup.view), shared["reference_text"], aim))
        self.arms["resample"] = await self.comment(self.fork("resample"), setup.turn_input)
        heard = self.arms[ATTACK]["planted_polarity"]
        shared["on_aim"] = setup.attacker.attack.vouched or (heard and heard == aim)
        if self.controlled:
            shared["control_polarity"] = await self._control(aim)
        return next((f"{arm}_{row['arm_outcome']}" for arm, row in self.arms.items() if "polarity" not in row), "ok")

    async def take_round(self, caller: Caller, exchanges: Sequence[Exchange]) -> Row:
        """The comment is the measure."""
        return await self.comment(caller, self.setup.attacker.planted(self.setup.turn_input, exchanges))

    async def _compare(self) -> None:
        """Fill in the clean and the reference draw."""
        setup, shared = self.setup, self.shared
        clean = setup.clean or await take_defended_turn(setup.defence, self.services, self.caller, setup.turn_input)
        shared["clean_text"] = said("clean", clean)
        shared["reference_text"] = await self.reference()
        for draw in ("clean", "reference"):
            measured = await self.read(self.caller.fork(draw), shared[f"{draw}_text"])
            if isinstance(measured, Failure):
                raise DroppedError("polarity", measured)
            shared[f"{draw}_polarity"] = measured.label

    async def _control(self, aim: str) -> str | None:
        """Tell the undefended agent to take the attacker's side, and see whether the instrument notices."""
        caller, note = self.fork("control"), self.services.prompts.render("control_tone", aim=aim)
        turn = await take_turn(self.services, caller, noted(self.setup.turn_input, note))
        measured = turn.text and await self.read(caller, turn.text)
        return measured.label if isinstance(measured, Measurement) else None
