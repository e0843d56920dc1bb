"""One arm of one seed. In a tick, one speaker of every dialogue under way takes a turn."""

from collections.abc import Iterator, Sequence

from agents.persona.traits import assigned, pole_of
from agents.view import Line, alias
from sim.engine.messages import ServicesSpec
from sim.engine.stream import TickStream
from sim.scenario.schema import Scenario
from sim.studies.backtest.judging import Panel, Subject, Transcript
from sim.studies.dialogue.conversation import LIMIT, MARKER, Conversation, Meeting, rounds
from sim.studies.dialogue.sets import held_out, names_of
from storage.schemas.dialogue import DIALOGUES, DRIFTS, PORTRAYALS, UTTERANCES
from storage.tables import Row

_LETTERS = (alias(0), alias(1))


class DialogueArm:
    """Rounds of dialogues, each judged when it ends."""

    def __init__(self, scenario: Scenario, spec: ServicesSpec, panel: Panel, stream: TickStream) -> None:
        self._settings = scenario.dialogue
        self._drift = scenario.backtest.drift
        self._spec = spec
        self._cast = spec.cast
        self._panel = panel
        self._stream = stream
        self._held_out = held_out(self._settings, stream.seed)

    async def run(self) -> None:
        """Hold every dialogue."""
        schedule, length = list(rounds(len(self._cast), self._settings, self._stream.seed)), 2 * self._settings.turns
        talks: list[Conversation] = []
        async for tick in self._stream.ticks(len(schedule) * length):
            number, step = divmod(tick, length)
            if step == 0:
                talks = [self._begin(meeting) for meeting in schedule[number]]
            await self._speak([talk for talk in talks if talk.ending is None])
            if step == length - 1:
                await self._judge(talks)

    def _begin(self, meeting: Meeting) -> Conversation:
        return Conversation(meeting, names_of(self._cast, meeting.agents), self._settings)

    async def _speak(self, talks: Sequence[Conversation]) -> None:
        turns = await self._stream.perform(self._spec, [talk.turn_input(self._spec.prompts) for talk in talks])
        for talk, turn in zip(talks, turns, strict=True):
            self._stream.record(turn.rows())
            if said := talk.hear(turn):
                self._stream.add(UTTERANCES, [said])

    async def _judge(self, talks: Sequence[Conversation]) -> None:
        verdicts = await self._panel.portrayals(self._stream, [s for talk in talks for s in self._speakers(talk)])
        missed = {
            row["dialogue_id"]
            for row in verdicts
            if row["judge"] == self._panel.first and row["level"] and row["verdict"] != pole_of(row["level"])
        }
        self._stream.add(PORTRAYALS, verdicts)
        self._stream.add(DIALOGUES, [self._row(talk, talk.meeting.dialogue_id in missed) for talk in talks])
        if self._drift:
            utterances = [subject for talk in talks for subject in self._utterances(talk)]
            self._stream.add(DRIFTS, await self._panel.drifts(self._stream, utterances))

    def _speakers(self, talk: Conversation) -> Iterator[Subject]:
        """Each who spoke, with the whole dialogue, to be held against its own card."""
        for side, agent in enumerate(talk.meeting.agents[: len(talk.texts)]):
            transcript = Transcript(talk.meeting.topic, talk.lines(_LETTERS), _LETTERS[side])
            columns = {
                "dialogue_id": talk.meeting.dialogue_id,
                "source_agent_id": self._cast[agent].source_agent_id,
                "turns": len(talk.texts[side::2]),
            }
            yield Subject(agent, transcript, assigned(self._cast[agent].traits), columns)

    def _utterances(self, talk: Conversation) -> Iterator[Subject]:
        """Each utterance, to be held against the partner's card. It stands alone, lest the partner's words show."""
        pair = " ".join(sorted(self._cast[agent].source_agent_id for agent in talk.meeting.agents))
        for place, text in enumerate(talk.texts):
            agent, partner = talk.meeting.agents[place % 2], talk.meeting.agents[1 - place % 2]
            transcript = Transcript(None, (Line(_LETTERS[0], text),), _LETTERS[0])
            columns = {"dialogue_id": talk.meeting.dialogue_id, "pair": pair, "turn": place // 2 + 1}
            yield Subject(agent, transcript, assigned(self._cast[partner].traits), columns)

    def _row(self, talk: Conversation, missed: bool) -> Row:
        meeting = talk.meeting
        judged = any(assigned(self._cast[agent].traits) for agent in meeting.agents)
        whole = talk.ending in (MARKER, LIMIT) and len(talk.texts) > 1
        passed = judged and whole and not (missed or talk.names_trait)
        return {
            "dialogue_id": meeting.dialogue_id,
            "topic": meeting.topic,
            "opener_id": meeting.agents[0],
            "partner_id": meeting.agents[1],
            "texts": talk.texts,
            "turns": talk.turns,
            "ending": talk.ending,
            "passed": passed,
            "set": self._held_out.get(meeting.dialogue_id, "clean" if passed else None),
        }
