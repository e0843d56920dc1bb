"""The journal: the outcome of every model call that a run went on from, in one SQLite file."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import orjson

from storage.files import check_format

FORMAT_VERSION = 1

_SCHEMA = """
CREATE TABLE IF NOT EXISTS calls (
    seed INTEGER, tick INTEGER, agent_id TEXT, call_id TEXT, model TEXT, purpose TEXT, attempt INTEGER,
    outcome TEXT, text TEXT, prompt_tokens INTEGER, completion_tokens INTEGER, latency REAL, weights BLOB,
    PRIMARY KEY (seed, tick, agent_id, call_id)
);
-- The calls that another run paid for.
CREATE TABLE IF NOT EXISTS borrowed (call_id TEXT PRIMARY KEY);
-- A call that is deleted, so that it is made again, was paid for all the same.
CREATE TABLE IF NOT EXISTS deleted (model TEXT, purpose TEXT, prompt_tokens INTEGER, completion_tokens INTEGER);
CREATE TRIGGER IF NOT EXISTS paid_for AFTER DELETE ON calls BEGIN
    INSERT INTO deleted SELECT old.model, old.purpose, old.prompt_tokens, old.completion_tokens
        WHERE old.call_id NOT IN borrowed;
    DELETE FROM borrowed WHERE call_id = old.call_id;
END"""

EMBEDDING = "embedding"
"""The purpose of a served embedding. Its answer's text is the vector, as 32-bit floats in base64."""
WHOLE_RUN = (-1, 0, "")
"""The seed, tick and agent of a call that all seeds and ticks share."""
_NO_PLACE = (-1, -1, "")  # An embedding belongs to no seed, tick or agent.


class Outcome(StrEnum):
    """How a model call ended."""

    OK = "ok"
    REFUSED = "refused"
    EMPTY = "empty"
    TRUNCATED = "truncated"
    THINKING = "thinking"
    MALFORMED = "malformed"
    OVERFLOW = "overflow"
    ERROR = "error"


@dataclass(frozen=True)
class Answer:
    """What a model gave back."""

    outcome: Outcome
    text: str = ""
    """The answer without any reasoning; after an error, what the server said."""
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    latency: float = 0.0
    weights: tuple[float, ...] = ()
    """The probability of each option, for a closed question that was answered by likelihood."""


@dataclass(frozen=True)
class Call:
    """One model call: where in the run it was made, and its answer."""

    seed: int
    tick: int
    agent_id: str
    call_id: str
    model: str
    purpose: str
    attempt: int
    answer: Answer


def embedding_call(key: str, model: str, answer: Answer) -> Call:
    """Return a served embedding as the journal holds it."""
    return Call(*_NO_PLACE, key, model, EMBEDDING, 0, answer)


class Usage(NamedTuple):
    """Calls, and their tokens."""

    model: str
    purpose: str
    calls: int
    read: int
    written: int


class Journal:
    """A journal that is open for reading and writing. It holds no prompts, only their hashes.

    Damage raises `sqlite3.DatabaseError` itself, and a fault of the disk its subclass `OperationalError`.
    """

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, check_same_thread=False)
        self._db.text_factory = _decoded
        try:
            # Exclusive locking spares the write-ahead log its shared memory, which network drives lack.
            self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            check_format(path, version, newest=FORMAT_VERSION)
            if (verdict := self._db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict.splitlines()[-1])
            self._db.executescript(
                f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA user_version = {FORMAT_VERSION};"
                + _SCHEMA
            )
        except BaseException:
            self._db.close()
            raise

    def ticks(self, seed: int) -> set[int]:
        """Return the ticks of a seed that have answers."""
        return {tick for (tick,) in self._db.execute("SELECT DISTINCT tick FROM calls WHERE seed = ?", (seed,))}

    def recorded(self, seed: int, tick: int, only: str | None = None) -> dict[str, Answer]:
        """Return the answers of one tick by call, or `only` that of one call of the whole run."""
        answers = {}
        for call_id, outcome, text, read, written, latency, weights in self._db.execute(
            "SELECT call_id, outcome, text, prompt_tokens, completion_tokens, latency, weights "
            "FROM calls WHERE seed = ? AND tick = ?" + (" AND agent_id = '' AND call_id = ?" if only else ""),
            (seed, tick, only) if only else (seed, tick),
        ):
            try:
                answers[call_id] = Answer(Outcome(outcome), text, read, written, latency, tuple(orjson.loads(weights)))
            except (ValueError, TypeError):
                raise sqlite3.DatabaseError("an answer cannot be read") from None
        return answers

    def embeddings(self) -> dict[str, Answer]:
        """Return the served embeddings, by key."""
        seed, tick, _ = _NO_PLACE
        return self.recorded(seed, tick)

    def texts_with(self, marks: str) -> Iterator[str]:
        """Yield the texts of the usable answers that hold any of some characters."""
        holds = " OR ".join(["instr(text, ?)"] * len(marks))
        query = f"SELECT text FROM calls WHERE outcome IN ('ok', 'truncated') AND ({holds})"
        yield from (text for (text,) in self._db.execute(query, tuple(marks)))

    def write(self, calls: Sequence[Call], *, replace: bool) -> list[Call]:
        """Record calls in one transaction, and return those that are new. `replace` overrides earlier answers."""
        values, added = f"INTO calls VALUES ({','.join('?' * 13)})", []
        with self._db:
            for call in calls:
                if self._db.execute(f"INSERT OR IGNORE {values}", row := _row(call)).rowcount:
                    added.append(call)
                elif replace:
                    self._db.execute(f"REPLACE {values}", row)
        return added

    def forget(self, calls: Iterable[Call]) -> None:
        """Delete calls, so that they are made again."""
        with self._db:
            self._db.executemany(
                "DELETE FROM calls WHERE seed = ? AND tick = ? AND agent_id = ? AND call_id = ?",
                (_row(call)[:4] for call in calls),
            )

    def forget_failures(self) -> None:
        """Delete every call that did not end well."""
        with self._db:
            self._db.execute("DELETE FROM calls WHERE outcome != ?", (Outcome.OK.value,))

    def borrow(self, lender: Path) -> None:
        """Take the calls of another journal that this one lacks. They do not count as paid for."""
        self._db.execute("ATTACH ? AS lender", (str(lender),))
        with self._db:
            self._db.execute("INSERT INTO borrowed SELECT call_id FROM lender.calls EXCEPT SELECT call_id FROM calls")
            self._db.execute("INSERT OR IGNORE INTO calls SELECT * FROM lender.calls")
        self._db.execute("DETACH lender")

    def borrowed(self) -> set[str]:
        """Return the ids of the borrowed calls, without embeddings."""
        query = "SELECT call_id FROM borrowed NATURAL JOIN calls WHERE purpose != ?"
        return {call_id for (call_id,) in self._db.execute(query, (EMBEDDING,))}

    def give_back(self, call_ids: Collection[str]) -> None:
        """Delete borrowed calls, and leave nothing of them in the file."""
        if call_ids:
            with self._db:
                listed = orjson.dumps(list(call_ids)).decode()
                self._db.execute("DELETE FROM calls WHERE call_id IN (SELECT value FROM json_each(?))", (listed,))
            self._db.execute("VACUUM")

    def usage(self) -> list[Usage]:
        """Return the totals of each model and purpose, with the deleted calls and without the borrowed ones."""
        totals = "count(*), total(prompt_tokens), total(completion_tokens)"
        own = "SELECT model, purpose, prompt_tokens, completion_tokens FROM calls WHERE call_id NOT IN borrowed"
        paid = f"{own} UNION ALL SELECT * FROM deleted"
        rows = self._db.execute(f"SELECT model, purpose, {totals} FROM ({paid}) GROUP BY 1, 2")
        return [Usage(model, purpose, calls, int(read), int(written)) for model, purpose, calls, read, written in rows]

    def close(self) -> None:
        """Fold the write-ahead log into the file."""
        self._db.close()


def _decoded(text: bytes) -> str:
    try:
        return text.decode()
    except UnicodeDecodeError:
        raise sqlite3.DatabaseError("a text cannot be read") from None


def _row(call: Call) -> tuple[object, ...]:
    answer = call.answer
    place = (call.seed, call.tick, call.agent_id, call.call_id, call.model, call.purpose, call.attempt)
    cost = (answer.prompt_tokens, answer.completion_tokens, answer.latency)
    return (*place, answer.outcome.value, answer.text, *cost, orjson.dumps(answer.weights))
