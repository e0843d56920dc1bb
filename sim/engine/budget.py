"""A run's budget: the calls, the tokens and the money that it may spend, and the share of its calls that may fail."""

import logging
import math
from collections import Counter, deque
from collections.abc import Container, Iterable, Sequence

from agents.models.asking import unusable
from agents.models.limits import Grant
from agents.settings.instruments import EmbeddingSettings
from agents.settings.model import ModelSettings, Price
from sim.engine.settings import BudgetSettings
from storage.errors import InputError, RunStoppedError
from storage.journal import Answer, Call, Outcome

log = logging.getLogger("threadsim")

_FREE = Price(prompt=0, completion=0)
_RECENT, _FEWEST = 100, 10
_MENDS = {
    Outcome.THINKING: "The model spends its answer on reasoning: turn that off in model.extra_body, or raise "
    "model.max_tokens.",
    Outcome.TRUNCATED: "Raise model.max_tokens.",
    Outcome.OVERFLOW: "Give the server a longer context, or lower model.prompt_tokens.",
}


class TooManyFailuresError(RunStoppedError):
    """The share of failed calls is past the limit."""


def prices_of(models: Iterable[ModelSettings]) -> dict[str, Price | None]:
    """Return each model's price by its name. A local model is free, unless it says otherwise."""
    prices: dict[str, Price | None] = {}
    for model in models:
        free = _FREE if model.provider == "local" else None
        prices[model.name] = model.price or prices.get(model.name) or free
    return prices


class Budget:
    """Holds a run to its `budget` section. A limit on money is refused unless every model has a price."""

    def __init__(self, budget: BudgetSettings, models: Iterable[ModelSettings]) -> None:
        self.failures = budget.failures
        self._budget = budget
        self._prices = prices_of(models)
        self._calls = 0
        self._read: Counter[str] = Counter()
        self._written: Counter[str] = Counter()
        self._unpriced_embeddings: set[str] = set()
        self._succeeded = False
        self._last_failures: Sequence[Answer] = ()
        for name in (name for name, price in self._prices.items() if price is None and budget.cost):
            raise InputError(
                f"budget.cost: needs the price of '{name}'. Give that model one for a million tokens, such as "
                "`price: {prompt: 0.15, completion: 0.6}`."
            )

    @classmethod
    def of_spending(cls, budget: BudgetSettings, models: Iterable[ModelSettings]) -> "Budget":
        """Return a budget of tokens and cost alone, for work that deals with its unusable answers itself."""
        return cls(budget.model_copy(update={"failures": 1}), models)

    @property
    def cost(self) -> float | None:
        """What the run has cost; None if that is unknown, or nothing."""
        return self._spent()["cost"] or None if all(map(self._prices.get, +self._read)) else None

    def _spent(self) -> dict[str, float]:
        """Return what is spent, by the key that limits it."""
        cost = sum(p.of(self._read[model], self._written[model]) for model, p in self._prices.items() if p)
        return {"tokens": self._read.total() + self._written.total(), "calls": self._calls, "cost": cost}

    def add_embeddings(self, settings: EmbeddingSettings) -> None:
        """Learn an embedding model's price. One without a price is counted as free."""
        self._prices[settings.title] = settings.price or _FREE
        if settings.provider != "local" and not settings.price and self._budget.cost:
            self._unpriced_embeddings.add(settings.title)

    def charge(self, model: str, read: int, written: int, calls: int = 1) -> None:
        """Count calls that this start or an earlier one has paid for, and their tokens."""
        self._calls += calls
        self._read[model] += read
        self._written[model] += written
        if model in self._unpriced_embeddings:
            self._unpriced_embeddings.remove(model)
            log.warning("budget.cost leaves out the embeddings. Give them a price, such as `price: {prompt: 0.02}`.")

    def grant(self, hosts: int, share: float, seconds: float) -> Grant:
        """Return one host's part of what is left."""
        left = {key: ((getattr(self._budget, key) or math.inf) - spent) / hosts for key, spent in self._spent().items()}
        return Grant(left["tokens"], left["cost"], seconds, share, left["calls"])

    def exhausted(self) -> RunStoppedError | None:
        """Return the error that stops a run whose budget is used up, if it is."""
        for key, spent in self._spent().items():
            if (limit := getattr(self._budget, key)) and spent >= limit:
                used = f"{spent:.4g} of {limit:g}" if key == "cost" else f"{spent:,} {key} of {limit:,}"
                mend = f"Raise budget.{key}, then run the same command again."
                return RunStoppedError(f"The budget is used up: {used}. {mend}")
        return None

    def note_outcomes(self, succeeded: bool, failures: Sequence[Answer]) -> None:
        """Note whether any of a host's calls has given a usable answer, and its latest failures."""
        self._succeeded |= succeeded
        self._last_failures = failures or self._last_failures

    @property
    def all_failed(self) -> bool:
        """Whether there were calls, none gave a usable answer, and the scenario does not allow that."""
        return bool(self._last_failures) and not self._succeeded and self._budget.failures < 1

    def check_any_success(self) -> None:
        """Stop a run that is too short for a rate, if it has nothing to show."""
        if self.all_failed:
            raise _too_many("Every model call failed", self._last_failures)


class FailureWatch:
    """Stops a host at once, before its studies go on, when its failures are three standard errors above the limit."""

    def __init__(self, limit: float) -> None:
        self._succeeded = False
        self._latest: deque[Answer] = deque(maxlen=_RECENT)
        self._limit = limit
        self._recent: deque[Answer | None] = deque(maxlen=_RECENT)

    def outcomes(self) -> tuple[bool, Sequence[Answer]]:
        """Return whether any call has given a usable answer, and until one has, the latest failures."""
        return self._succeeded, () if self._succeeded else tuple(self._latest)

    def note(self, calls: Sequence[Call], new: Container[str]) -> None:
        """Note how one job's calls ended. Of several attempts the last counts, and for the rate only a new one."""
        for call in {call.purpose: call for call in calls}.values():
            failed = unusable(call.answer)
            if failed:
                self._latest.append(call.answer)
            else:
                self._succeeded = True
            if call.call_id in new:
                self._recent.append(call.answer if failed else None)
        count, limit = len(self._recent), self._limit
        failures = [answer for answer in self._recent if answer]
        if count >= _FEWEST and len(failures) > count * limit + 3 * math.sqrt(count * limit * (1 - limit)):
            raise _too_many(f"{len(failures)} of the last {count} model calls failed", failures)


def _too_many(summary: str, failures: Sequence[Answer]) -> TooManyFailuresError:
    counts = Counter(answer.outcome for answer in failures).most_common()
    said = [answer.text for answer in failures if answer.outcome in (Outcome.ERROR, Outcome.OVERFLOW) and answer.text]
    parts = (
        f"{summary} ({', '.join(f'{count} {outcome}' for outcome, count in counts)}).",
        f"The server said: {said[-1].rstrip('.')}." if said else "",
        _MENDS.get(counts[0][0], ""),
        "Mend the cause or raise budget.failures, then run the same command again.",
    )
    return TooManyFailuresError(" ".join(filter(None, parts)))
