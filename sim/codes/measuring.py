"""Has one coder code many texts. What it has coded is kept, so that no text is coded or paid for twice."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from hashlib import blake2b
from pathlib import Path

from rich.progress import Progress

from agents.instruments import Measurement
from agents.models.caller import Caller, fingerprint
from agents.persona.cast import Cast
from agents.services import Services
from agents.settings.instruments import PolaritySettings
from agents.settings.mind import NO_MIND
from sim.codes.codebook import codebook_of
from sim.engine.budget import Budget, TooManyFailuresError
from sim.engine.checks import check_models
from sim.engine.engine import Engine
from sim.engine.inputs import StudyInputs
from sim.engine.jobs import ServicesSpec
from sim.engine.settings import EngineSettings, SharedKeys
from sim.engine.start import open_journal, with_engine
from sim.engine.tasks import progress_bars, run_to_end
from storage.config.base import identity
from storage.errors import RunStoppedError
from storage.files import scratch_folder
from storage.journal import Usage

JOURNAL, CODED = "coding.journal", "coded.sqlite"
_ASKED_AT_ONCE, _READ_AT_ONCE = 1024, 32
_ANSWER_TOKENS = 16


def _hashed(*parts: object) -> str:
    return blake2b(repr(parts).encode(), digest_size=12).hexdigest()


@dataclass(frozen=True)
class TextToCode:
    """A text with what its coder sees of the thread, and the job of coding it."""

    text: str
    thread: str | None = None

    @cached_property
    def agent_id(self) -> str:
        """A name that depends on nothing else, so that equal texts of all arms and seeds are coded once."""
        return _hashed(self.text, self.thread)

    async def run(self, services: Services, caller: Caller) -> Measurement | None:
        """Give the text the codebook's one code."""
        return next(iter((await services.codebook.code(caller, self.text, self.thread)).values()), None)


class Measurer:
    """One code of a scenario. `folder` keeps its answers: hashes and labels, and no text."""

    def __init__(self, scenario: SharedKeys, name: str, folder: Path) -> None:
        model = scenario.models["coder"]
        alone = {"codes": {name: scenario.codes[name]}, "model": model, "roles": {}, "polarity": PolaritySettings()}
        self._inputs = StudyInputs(scenario.model_copy(update=alone))
        self._folder = folder
        self.name = name
        self._codebook = codebook_of(self._inputs.scenario, self._inputs.prompts)
        self.coder = self._codebook.coders[name]
        asked = (fingerprint(model), model.prompt_budget, self._inputs.prompts.hashes()["code"])
        self._identity = _hashed(identity(scenario.codes[name]), self.coder.meaning, self.coder.asks_model and asked)

    def measure(self, texts: Iterable[tuple[str, str | None]]) -> list[Measurement | None]:
        """Code texts, each given with its thread. If the budget or the model stops that, what is coded is kept."""
        passages, missing = self._passages(texts)
        if missing and self.coder.asks_model:
            self._ask(missing)
        elif missing:
            with progress_bars() as bars:
                run_to_end(self._code(missing, None, bars))
        return [self._known.get(passage.agent_id) for passage in passages]

    def rehearse(self, texts: Iterable[tuple[str, str | None]]) -> tuple[int, list[Usage]]:
        """Return how many different texts are still to be coded, and what a model would read and write for them."""
        _, missing = self._passages(texts)
        if not (missing and self.coder.asks_model):
            return len(missing), []

        async def work(engine: Engine, bars: Progress) -> None:
            for chunk in _chunks(missing, _ASKED_AT_ONCE):
                await engine.run(self._spec, chunk, seed=0, tick=0)

        with scratch_folder() as scratch:
            with_engine(work, EngineSettings(shards=0), scratch / JOURNAL, replay=True, rehearsal=_ANSWER_TOKENS)
            with open_journal(scratch / JOURNAL) as journal:
                return len(missing), list(journal.usage())

    @cached_property
    def _spec(self) -> ServicesSpec:
        return self._inputs.spec(Cast(()), NO_MIND, self._codebook)

    def _passages(self, texts: Iterable[tuple[str, str | None]]) -> tuple[list[TextToCode], list[TextToCode]]:
        """Return the texts as the coder sees them, and the different ones among those that are not yet coded."""
        seen = [TextToCode(text.strip(), thread or None if self.coder.reads_thread else None) for text, thread in texts]
        return seen, [passage for passage in dict.fromkeys(seen) if passage.agent_id not in self._known]

    def _ask(self, passages: Sequence[TextToCode]) -> None:
        scenario = self._inputs.scenario
        guard = Budget(scenario.budget, [scenario.model])
        check_models([self._spec])
        self._folder.mkdir(parents=True, exist_ok=True)
        with_engine(partial(self._code, passages), scenario.engine, self._folder / JOURNAL, guard=guard)
        try:
            if not self._known:
                guard.check_any_success()
        except TooManyFailuresError:
            with open_journal(self._folder / JOURNAL) as journal:
                journal.forget_failures()
            raise

    async def _code(self, passages: Sequence[TextToCode], engine: Engine | None, bars: Progress) -> None:
        """Code and keep some texts at a time. A coder that calls no chat model needs no engine."""
        bar, nobody = bars.add_task(f"Texts coded for {self.name}", total=len(passages)), Caller(0, "", 0, {})
        for chunk in _chunks(passages, _ASKED_AT_ONCE if engine else _READ_AT_ONCE):
            if engine:
                self._keep(chunk, [done.value for done in await engine.run(self._spec, chunk, seed=0, tick=0)])
            else:
                self._keep(chunk, [await self.coder.measure(nobody, one.text, one.thread) for one in chunk])
            bars.advance(bar, len(chunk))

    @cached_property
    def _known(self) -> dict[str, Measurement]:
        if not (self._folder / CODED).exists():
            return {}
        with self._store() as store:
            rows = store.execute("SELECT passage, label, score FROM coded WHERE coder = ?", (self._identity,))
            return {passage: Measurement(label, score) for passage, label, score in rows}

    def _keep(self, passages: Sequence[TextToCode], found: Sequence[object]) -> None:
        new = {p.agent_id: given for p, given in zip(passages, found, strict=True) if isinstance(given, Measurement)}
        self._known.update(new)
        if self.coder.asks_model or self.coder.loads_model:  # The others are quick, and a function may be edited.
            with self._store() as store:
                rows = [(self._identity, passage, given.label, given.score) for passage, given in new.items()]
                store.executemany("INSERT OR REPLACE INTO coded VALUES (?, ?, ?, ?)", rows)

    @contextmanager
    def _store(self) -> Iterator[sqlite3.Connection]:
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self._folder / CODED)) as store, store:
                store.execute(
                    "CREATE TABLE IF NOT EXISTS coded (coder, passage, label, score, UNIQUE (coder, passage))"
                )
                yield store
        except sqlite3.Error as error:
            raise RunStoppedError(
                f"Cannot use {self._folder / CODED}: {error}. Free some space or delete it, then run the command again."
            ) from None


def _chunks(passages: Sequence[TextToCode], size: int) -> Iterator[Sequence[TextToCode]]:
    return (passages[start : start + size] for start in range(0, len(passages), size))
