"""The case store: an agent's own best responses, to guide later ones."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from agents.instruments.polarity import valence
from agents.mind.critic import Critique
from agents.persona import Example, State
from agents.retrieval.recall import Document
from agents.services import Services
from agents.view import View
from storage.tables import Row

Scene: TypeAlias = Literal["authority", "conflict", "support", "everyday"]

_AUTHORITY = re.compile(
    r"\b(?:boss|manager|supervisor|director|editor|professor|teacher|inspector|examiner|landlord|committee|council"
    r"|police|judge|moderator|mod|admin)s?\b"
)
_MARKED_TONE = 0.4
_LABEL_CHARACTERS = 48


@dataclass(frozen=True)
class Case:
    """A response that fitted, with the event and the state that it was given in."""

    id: str
    scene: str
    event: str
    state: State
    text: str

    @property
    def label(self) -> str:
        """The event in a few words."""
        line = self.event.rpartition("\n")[2]
        return line if len(line) <= _LABEL_CHARACTERS else line[:_LABEL_CHARACTERS].rsplit(" ", 1)[0] + "…"

    @property
    def example(self) -> Example:
        """The case as an earlier turn of a chat."""
        title, _, parent = self.event.partition("\n")
        return Example(self.id, title, parent or None, self.text)

    @property
    def document(self) -> Document:
        """The case as the vector index holds it."""
        return Document(
            self.id, self.event, {"scene": self.scene, "label": self.label, "text": self.text, **vars(self.state)}
        )


def scene_of(view: View) -> str:
    """Return the view's scene; or sort it by who appears in what is being answered, and then by its tone."""
    if view.scene:
        return view.scene
    answered = view.parent.text if view.parent else view.title
    if _AUTHORITY.search(answered.lower()):
        return "authority"
    tone = valence(answered)
    return "conflict" if tone <= -_MARKED_TONE else "support" if tone >= _MARKED_TONE else "everyday"


def admissible(services: Services, critique: Critique) -> bool:
    """Tell whether a response is good enough to be a case. Without an L score, none is."""
    return services.mind.cases.cap > 0 and critique.l_score is not None and critique.pcc >= services.mind.cases.admit


def admitted(cases: tuple[Case, ...], new: Iterable[Case], cap: int) -> tuple[Case, ...]:
    """Add cases. Over the cap, the oldest case of the fullest scene goes, so that a rare scene keeps its guides."""
    kept = list(cases)
    for case in new:
        kept.append(case)
        if len(kept) > cap:
            sizes = Counter(each.scene for each in kept)
            kept.remove(max(kept, key=lambda each: sizes[each.scene]))
    return tuple(kept)


def restored(rows: Iterable[Row], cap: int) -> tuple[Case, ...]:
    """Rebuild a store from one agent's rows of the `cases` table, oldest first. The index refills by itself."""
    cases = (
        Case(
            row["case_id"], row["scene"], row["event"], State(row["affect"], row["meaning"], row["strain"]), row["text"]
        )
        for row in rows
    )
    return admitted((), cases, cap)


async def retrieve(services: Services, agent_id: str, cases: Sequence[Case], view: View, state: State) -> list[Case]:
    """Return the best cases of the view's scene, by the event's similarity and the state's proximity."""
    if not cases:
        return []
    scene, weight = scene_of(view), services.mind.cases.similarity_weight
    alike = [case for case in cases if case.scene == scene]
    cosines = await services.recall.quick.similarities(agent_id, view.subject, [case.document for case in alike])
    scores = {
        c.id: weight * cos + (1 - weight) * state.proximity(c.state) for c, cos in zip(alike, cosines, strict=True)
    }
    return sorted(alike, key=lambda case: (-scores[case.id], case.id))[: services.mind.cases.take]
