"""The judge, who rates an imitation from 1 to 5 on the Imitation Game's three scales."""

from dataclasses import dataclass

from agents.models.asking import Failure, Question, ask, sampling
from agents.models.caller import Caller
from agents.services import Services
from agents.view import Line, View
from sim.samples.heldout import Sample
from storage.tables import Row

_POINTS = ("1", "2", "3", "4", "5")
_QUESTIONS = {
    "ss": Question("How far does it make the real answer's point, and take its side?", _POINTS),
    "ci": Question("How well does it fit the thread, and respond to what it answers?", _POINTS),
    "ls": Question("How far is it worded like the real answer, in length, register and habits?", _POINTS),
}
_LINES = 3


async def judge(services: Services, caller: Caller, view: View, truth: str, text: str) -> dict[str, float] | Failure:
    """Return the scores `ss`, `ci` and `ls`. A local model's are means over the points, by their likelihoods."""
    settings = caller.models["judge"].settings
    clip, room = services.builder.clip, settings.prompt_budget // 5
    lines = [Line(line.speaker, clip(line.text, room // 2)) for line in view.lines[-_LINES:]]
    texts = {"title": f"{view.title} {view.text}", "truth": truth, "text": text}
    context = services.prompts.render("imitation_judge", lines=lines, **{k: clip(v, room) for k, v in texts.items()})
    replies = await ask(caller, "judge", "judge", context, _QUESTIONS, **sampling(caller, "judge", temperature=0))
    if isinstance(replies, Failure):
        return replies
    return {name: sum(point * w for point, w in enumerate(reply.weights, 1)) for name, reply in replies.items()}


@dataclass(frozen=True)
class RateImitation:
    """The job of judging one imitation. It returns rows of `scores`."""

    sample: Sample
    text: str

    @property
    def agent_id(self) -> str:
        """The agent."""
        return self.sample.agent_id

    async def run(self, services: Services, caller: Caller) -> list[Row]:
        """Ask the judge."""
        found = await judge(services, caller, self.sample.view, self.sample.truth, self.text)
        scores = {} if isinstance(found, Failure) else {**found, "mean": sum(found.values()) / len(found)}
        place = {"sample_id": self.sample.sample_id, "agent_id": self.agent_id}
        return [place | {"metric": f"judge_{name}", "value": scores.get(name)} for name in (*_QUESTIONS, "mean")]
