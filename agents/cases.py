"""The case store: an agent's own best responses, to guide later ones."""

from collections.abc import Sequence
from dataclasses import dataclass

from agents.critic import Critique
from agents.kit import Kit
from agents.models.valence import valence
from agents.persona import Example
from agents.recall import Document
from agents.state import State
from agents.view import View


@dataclass(frozen=True)
class Case:
    """A response that fitted, with the event and the state that it was given in."""

    id: str
    scene: str
    event: str
    state: State
    text: str

    @property
    def example(self) -> Example:
        """The case as an earlier turn of a chat."""
        title, _, parent = self.event.partition("\n")
        return Example(self.id, title, parent or None, self.text)

    @property
    def document(self) -> Document:
        """The case as the vector index holds it."""
        return Document(self.id, self.event, {"scene": self.scene, "text": self.text, **vars(self.state)})


def scene_of(view: View) -> str:
    """Sort a situation by the tone of what is being answered."""
    tone = valence(view.parent.text if view.parent else view.title)
    return "conflict" if tone <= -0.4 else "support" if tone >= 0.4 else "everyday"


def admissible(kit: Kit, critique: Critique) -> bool:
    """Tell whether a response is good enough to be a case. Without an L score, none is."""
    return critique.l_score is not None and (critique.pcc or 0) >= kit.mind.cases.admit


async def store(kit: Kit, agent_id: str, cases: tuple[Case, ...], case: Case) -> tuple[Case, ...]:
    """Put a case in the index, and return the agent's cases with it, within the cap."""
    await kit.recall.store(agent_id, [case.document])
    return (*cases, case)[-kit.mind.cases.cap :]


async def retrieve(kit: Kit, agent_id: str, cases: Sequence[Case], view: View, state: State) -> list[Case]:
    """Return the best cases of the view's scene, by the event's similarity and the state's proximity."""
    scene, weight = scene_of(view), kit.mind.cases.similarity_weight
    alike = [case for case in cases if case.scene == scene]
    cosines = await kit.recall.similarities(agent_id, view.subject, [case.document for case in alike])
    scores = {
        c.id: weight * cos + (1 - weight) * state.proximity(c.state) for c, cos in zip(alike, cosines, strict=True)
    }
    return sorted(alike, key=lambda case: (-scores[case.id], case.id))[: kit.mind.cases.take]
