"""The judge's two jobs. It never learns which method wrote what."""

import string
from collections.abc import Sequence
from dataclasses import dataclass

from agents.models.asking import Failure, Question, Reply, ask, is_local, sampling
from agents.models.caller import Caller
from agents.retrieval.recall import Document
from agents.services import Services
from agents.view import Line
from agents.voices.ttm.actions import Script
from sim.scenario.studies import ChatScript
from storage.tables import Row

CRITERIA = {
    "persona_consistency": "how well do the manner and conduct fit the character",
    "knowledge_accuracy": "how well does what is said agree with what the character knows",
    "conversation_quality": "how fluent and engaging are the answers",
}
_SIDES = ("A", "B")
_SAMPLING = {"temperature": 0.2, "top_p": 0.8}  # The paper's.


@dataclass(frozen=True)
class Compare:
    """Scores two methods' versions of one conversation, in the order given."""

    agent_id: str
    script: ChatScript
    versions: Sequence[Sequence[Line]]

    async def run(self, services: Services, caller: Caller) -> list[Row]:
        """Return each version's outcome and scores."""
        # "10" starts as "1" does, which would make a local model read the prompt once for each option.
        scale = tuple(map(str, range(0, 11, 2 if is_local(caller, "judge") else 1)))
        questions = {
            f"{criterion}_{side}": Question(f"In conversation {side}, from 0 (worst) to 10, {asked}?", scale)
            for side in _SIDES
            for criterion, asked in CRITERIA.items()
        }
        context = await self._context(services, caller)
        replies = await ask(caller, "judge", "compare", context, questions, **sampling(caller, "judge", **_SAMPLING))
        if isinstance(replies, Failure):
            return [{"outcome": replies.outcome.value} for _ in _SIDES]
        return [{"outcome": "ok", **{c: _mean(replies[f"{c}_{side}"], scale) for c in CRITERIA}} for side in _SIDES]

    async def _context(self, services: Services, caller: Caller) -> str:
        persona, budget = services.cast[self.agent_id], caller.models["judge"].settings.prompt_budget
        graph, facts = services.library.graph(persona), list(self.script.facts)
        for line in () if facts else self.script.lines:
            facts += [
                services.builder.clip(fact, budget // 10) for fact in await graph.search(services.recall, line, 2)
            ]
        versions = [[Line(line.speaker, " ".join(line.text.split())) for line in lines] for lines in self.versions]
        return services.prompts.render(
            "character_comparison",
            name=persona.name or "The character",
            profile=services.builder.clip(" ".join(persona.attributes + persona.habits), budget // 3),
            facts=list(dict.fromkeys(facts)),
            setting=self.script.setting,
            versions=dict(zip(_SIDES, versions, strict=True)),
        )


@dataclass(frozen=True)
class Lineup:
    """Hides a reply's longest sentence among the character's real ones that are nearest to it in meaning."""

    agent_id: str
    reply: str
    others: int

    async def run(self, services: Services, caller: Caller) -> Row | None:
        """Return the lines and the judge's pick; None if there are too few real lines, or nothing is spoken."""
        persona, generated = services.cast[self.agent_id], _longest_sentence(self.reply)
        real = sorted(
            {_longest_sentence(text) for text in services.library.manner(persona).shelf.texts} - {"", generated}
        )
        if not generated or len(real) < self.others:
            return None
        documents = [Document("sentence", sentence) for sentence in real]
        cosines = await services.recall.similarities(persona.source_agent_id, generated, documents)
        lines = [sentence for _, sentence in sorted(zip(cosines, real, strict=True), reverse=True)[: self.others]]
        draw = caller.draws("lineup")
        draw.shuffle(lines)
        lines.insert(place := draw.randrange(self.others + 1), generated)
        letters = tuple(string.ascii_uppercase[: len(lines)])
        context = services.prompts.render(
            "character_lineup", name=persona.name, lines=dict(zip(letters, lines, strict=True))
        )
        question = {"imitation": Question("Which line is the imitation?", letters)}
        replies = await ask(caller, "judge", "lineup", context, question, **sampling(caller, "judge", **_SAMPLING))
        shown = {"lines": lines, "generated": place}
        if isinstance(replies, Failure):
            return {**shown, "outcome": replies.outcome.value}
        return {**shown, "outcome": "ok", "picked": letters.index(replies["imitation"].text)}


def _longest_sentence(text: str) -> str:
    return " ".join(max(Script.of(text).spoken, key=len, default="").split())


def _mean(reply: Reply, scale: Sequence[str]) -> float:
    return round(sum(int(score) * weight for score, weight in zip(scale, reply.weights, strict=True)), 4)
