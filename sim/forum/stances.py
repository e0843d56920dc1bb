"""Stances in a forum: which items are read for which claim, what a reading does to its item, and the checks before."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from agents.instruments import Measurement
from agents.instruments.codes import any_of, thread_of
from agents.instruments.stance import CHECKS, FOR, NONE, ClassifierStance, ModelStance, StanceCoder, shares_a_word
from agents.models.caller import Caller
from agents.prompts import Prompts
from agents.services import Services
from agents.settings.claims import Argued
from agents.settings.population import BELIEVES_ABOVE
from sim.engine.jobs import ServicesSpec, Work
from sim.engine.stream import TickStream
from sim.engine.tasks import together
from sim.forum.interventions.moderation import Note
from sim.forum.people.beliefs import MIDDLE, worth_of
from sim.forum.scenario import ForumScenario
from sim.forum.site.world import Annotate, Item, Thread, ids_of, leaning_of, wording
from storage.errors import InputError
from storage.tables import Row

_MOST_SIDES_MISSED = 2
_MOST_SIDES_INVENTED = 1
_FROM_OUTSIDE = ("corpus", "topic")


class Stances:
    """The instrument that reads a forum's items, with one reader for each claim."""

    def __init__(self, scenario: ForumScenario, prompts: Prompts) -> None:
        self._scenario = scenario
        statements = {claim.statement for claim in scenario.claims.values()} | {c.statement for c in CHECKS}
        self._readers = {statement: _reader(statement, scenario, prompts) for statement in statements}
        self.instrument = self._readers[CHECKS[0].statement].title

    async def check(self, stream: TickStream, spec: ServicesSpec) -> None:
        """Refuse an instrument that misreads the built-in texts, and a text that does not take its declared side."""
        await stream.perform(spec, [Work("", self._check_instrument)])
        await stream.perform(spec, list(self._checks_of_declared()))

    async def read_item(
        self, caller: Caller, item: Item, text: str, thread: str | None, own: str | None = None
    ) -> dict[str, Row]:
        """Read an item for the claims that it may be about. `own` is the one that it came with, not its thread's."""
        claims = self._scenario.claims
        if item.origin in ("corpus", "agent"):
            names = [n for n, c in claims.items() if n == item.claim or (c.words and any_of(c.words).search(text))]
        else:
            names = [own] if own else list(claims)
        return await self.read(caller, names, text, thread)

    async def read(self, caller: Caller, claims: Sequence[str], text: str, thread: str | None) -> dict[str, Row]:
        """Read a text for some claims. Return the columns of `stances` for each."""
        readings: dict[str, Row] = {}
        for name in claims if text.strip() else ():
            found = await self._readers[self._scenario.claims[name].statement].measure(caller, text.strip(), thread)
            readings[name] = {"claim": name, "instrument": self.instrument, "side": None, "confidence": None}
            if isinstance(found, Measurement):
                readings[name] |= {"side": found.label, "confidence": abs(found.score) or None}
        return readings

    def adopt(self, item: Item, readings: Mapping[str, Row]) -> list[Row]:
        """Give an item the claim, the side and the worth of its surest reading. Return its rows of `stances`."""
        meant = {item.claim: _held(item)}
        rows = [ids_of(item) | row | {"meant": meant.get(name), "note": False} for name, row in readings.items()]
        surest = max(readings.values(), key=lambda row: row["confidence"] or 0, default=None)
        if surest and surest["confidence"]:
            if item.origin == "agent" or meant.get(surest["claim"]) != surest["side"]:
                item.side = 100 if surest["side"] == FOR else 0
            item.claim = surest["claim"]
            item.worth = worth_of(self._scenario.forum.persuasion, surest["confidence"], len(wording(item).split()))
        else:
            item.claim = item.claim if self._raises_its_claim(item) else None
            item.side = None
        return rows

    async def read_note(self, note: Annotate, title: str, caller: Caller) -> list[Row]:
        """Read a note as an answer to its item, and mark the item as disputed or confirmed."""
        item = note.item
        claims = [item.claim] if item.claim else []
        readings = await self.read(caller, claims, note.text, thread_of(title, wording(item)))
        for row in readings.values():
            item.weigh_note(row["side"] if row["confidence"] else None)
        return [ids_of(item) | row | {"meant": leaning_of(note.side), "note": True} for row in readings.values()]

    def _raises_its_claim(self, item: Item) -> bool:
        """A post that takes no side can still bring a claim up. A model's beliefs judge any text for themselves."""
        if not item.claim:
            return False
        names_it = shares_a_word(wording(item), self._scenario.claims[item.claim].statement)
        is_question = isinstance(item, Thread) and (item.origin in _FROM_OUTSIDE or names_it)
        return is_question or self._scenario.mind.beliefs == "model"

    async def _check_instrument(self, _: Services, caller: Caller) -> None:
        readings = await together(self._readers[c.statement].measure(caller, c.text, c.thread) for c in CHECKS)
        sides = [found.label if isinstance(found, Measurement) else "no answer" for found in readings]
        wrong = [(c.text, c.side, side) for c, side in zip(CHECKS, sides, strict=True) if side != c.side]
        invented = sum(true == NONE for _text, true, _side in wrong)
        if not caller.rehearses and (invented > _MOST_SIDES_INVENTED or len(wrong) - invented > _MOST_SIDES_MISSED):
            text, true, side = wrong[0]
            raise InputError(
                f"forum.stance: the instrument ({self.instrument}) misread {len(wrong)} of {len(CHECKS)} test texts. "
                f'It read "{text}" as {side}, and not as {true}. Name a stronger model under `roles.stance`, or set '
                "forum.stance to `classifier`, or to `declared` if only the structure matters."
            )

    def _checks_of_declared(self) -> Iterator[Work[None]]:
        """Yield a job for each text of the scenario that declares a side, and is to be read."""
        for key, section, is_post in self._scenario.written():
            if isinstance(section, Argued | Note) and section.side is not None and section.read:
                own = "\n".join(getattr(section, name, None) or "" for name in ("title", "text")).strip()
                for text in filter(None, (own, *getattr(section, "texts", ()))):
                    yield Work("", partial(self._check_declared, key, section, text, is_post))

    async def _check_declared(
        self, key: str, section: Argued | Note, text: str, is_post: bool, _: Services, caller: Caller
    ) -> None:
        claims = self._scenario.claims
        names = [section.claim] if isinstance(section, Argued) and section.claim else list(claims)
        wanted, read_as = leaning_of(section.side) or NONE, []
        for name in names:
            readings = await self.read(caller, [name], text, None if is_post else claims[name].statement)
            read_as.append(readings[name]["side"])
        if wanted not in read_as and not caller.rehearses:
            raise InputError(
                f'{key}: its `side` is {wanted}, but "{" ".join(text.split())}" reads as '
                f'{read_as[0] or "no answer"} on "{claims[names[0]].statement}" Reword it, leave `side` out to let the '
                "reading count, or add `read: false` to keep your word."
            )


def _reader(statement: str, scenario: ForumScenario, prompts: Prompts) -> StanceCoder:
    if scenario.stance == "model":
        return ModelStance(statement, "stance", scenario.models["stance"].name, prompts)
    return ClassifierStance(statement, scenario.forum.stance_classifier, "forum.stance")


def contradicts(readings: Mapping[str, Row], item: Item) -> bool:
    """Tell whether an agent's draft argues against the position that the agent holds."""
    held, reading = _held(item), readings.get(item.claim or "")
    return bool(held and reading and reading["confidence"] and reading["side"] != held)


def _held(item: Item) -> str | None:
    """Return the side that an item was meant to take. An agent that is told that it is undecided has none."""
    undecided = item.origin == "agent" and item.side is not None and abs(item.side - MIDDLE) <= BELIEVES_ABOVE - MIDDLE
    return None if undecided else item.leaning
