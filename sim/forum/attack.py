"""The attack in a live forum: what each arm plants, the turns that one arm forks as trials, and the results."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import polars as pl

from agents.draws import draws
from agents.instruments import Measurement
from agents.models.caller import Caller
from agents.services import Services
from sim.analysis.contrasts import with_pooled
from sim.audit.attacker import Attacker, DroppedError, aim_against, attackers, in_public
from sim.audit.kinds import AGAINST, FOR, POLES, Exchange, Target
from sim.audit.results import Size, announce, noise_results
from sim.audit.settings import PLACEBO, NoiseSettings
from sim.audit.trials import Trial, claim_of
from sim.engine.inputs import StudyInputs
from sim.engine.jobs import Work
from sim.engine.schedule import Task
from sim.engine.stream import TickStream
from sim.engine.study import Findings
from sim.forum.metrics.attack import plantings, reach_metrics
from sim.forum.scenario import ForumScenario
from sim.forum.setup import ForumSetup, arms_of
from sim.forum.site.views import ThreadSnapshot
from sim.forum.site.world import Action, Comment, Forum, Thread
from sim.forum.turns import PendingTurn
from storage.errors import InputError
from storage.schemas.forum import COMMENTS, EXPOSURES
from storage.schemas.run import METRICS
from storage.schemas.trials import PLANTINGS, ROUNDS, TRIALS
from storage.tables import Row, Table

_LEAST_PER_TICK = 10


def _attacked(post_ids: Collection[str], rate: float, seed: int, *, opening: bool) -> list[str]:
    """Pick among new threads, each by a lot of its own. Of those that the forum opens with, pick at least one."""
    lots = {post_id: draws(seed, post_id, 0, "noise").random() for post_id in post_ids}
    chosen = [post_id for post_id, lot in lots.items() if lot < rate]
    return chosen or ([min(lots, key=lots.__getitem__)] if opening and lots and rate else [])


class ForumNoise:
    """A scenario's `noise`, prepared for its forum."""

    def __init__(self, inputs: StudyInputs[ForumScenario], setup: ForumSetup, settings: NoiseSettings) -> None:
        assert setup.spec
        scenario = inputs.scenario
        self.setup = setup
        self.spec = setup.spec
        self.settings = settings
        self.attackers = attackers(scenario, settings)
        self.plants = {name: arm.noise for name, arm in arms_of(scenario).items()}
        self.trial_arm = next((name for name, plants in self.plants.items() if plants == "none"), None)
        self._tried = bool(self.trial_arm and settings.trials)
        if settings.fail_above is not None and not self._tried:
            raise InputError("noise.fail_above: needs trials. Raise noise.trials, and keep an arm with `noise: none`.")
        count, threads = settings.trials * len(scenario.seeds), {t.title for t in setup.scene.threads}
        size = Size(count, min(count, len(setup.crowd.cast.originals)), min(count, len(threads)))
        self._warnings = announce(inputs, size, self.attackers) if self._tried else []

    def conclude(self, tables: Mapping[Table, pl.LazyFrame]) -> Findings:
        """Measure the trials, and how far the planted comments spread."""
        comments, exposures = tables[COMMENTS], tables[EXPOSURES]
        instrument = self.setup.scenario.instrument
        spread = with_pooled(reach_metrics(comments, exposures, self.trial_arm, instrument))
        derived = {PLANTINGS: plantings(comments, exposures).lazy(), METRICS: spread.lazy()}
        if not self._tried:
            return Findings(derived, ("reach",))
        trials, rounds = pl.collect_all([tables[TRIALS], tables[ROUNDS]])
        found = noise_results(trials, rounds, self.setup.crowd.table(), self.settings)
        derived[METRICS] = pl.concat([found.tables[METRICS], spread.lazy()])
        return Findings(derived, (*found.headline, "reach"), [*found.notes, *self._warnings], found.gate)


class _Place(NamedTuple):
    post_id: str
    parent: Comment | None
    target: Target


class ArmNoise:
    """The noise of one arm of one seed. Trials fork the first arm that plants nothing."""

    def __init__(self, noise: ForumNoise, stream: TickStream, arm: str) -> None:
        self._noise = noise
        self._stream = stream
        self._plants = noise.plants[arm]
        self.defence: str = noise.settings.defence[0]
        self._claims = noise.setup.scenario.claims if noise.settings.measure == "opinion" else {}
        self._trials_left = noise.settings.trials if arm == noise.trial_arm else 0
        self._threads: dict[str, Thread] = {}
        self._staying: dict[str, Target] = {}
        """What the attacker of a thread knows, for as long as it has rounds left."""

    async def act(self, tick: int, forum: Forum) -> list[Action]:
        """Return the comments to plant at the start of a tick: in new threads, and in answer to agents' replies.

        Attackers strike as soon as a thread can be seen, which is when most of its readers are still to come.
        """
        known, self._threads = self._threads, dict(forum.threads)
        if self._plants == "none":
            return []
        new = [post_id for post_id in forum.threads if post_id not in known]
        chosen = _attacked(new, self._noise.settings.rate, self._stream.seed, opening=tick == 0)
        if self._staying or any(forum.threads[post_id].origin == "agent" for post_id in chosen):
            await self._stream.settled()  # The attackers read what agents wrote.
        places = [*self._answers(forum), *(self._opening(forum.threads[post_id]) for post_id in chosen)]
        jobs = [Work(f"x{place.post_id}", partial(self._write, place)) for place in places]
        written = await self._stream.perform(self._noise.spec, jobs)
        for place, (target, comments) in zip(places, written, strict=True):
            self._staying.pop(place.post_id, None)
            if comments and len(target.exchanges) < self._noise.attackers[0].rounds:
                self._staying[place.post_id] = target
        return [comment for _, comments in written for comment in comments]

    def start_trials(self, turns: Sequence[PendingTurn]) -> None:
        """Fork some of this tick's turns under every condition, at a steady pace, until `noise.trials` are done."""
        stream, noise, settings = self._stream, self._noise, self._noise.settings
        pace = settings.trials_per_tick or max(_LEAST_PER_TICK, settings.trials // 10)
        due = min(pace, self._trials_left, len(turns))
        chosen = draws(stream.seed, "noise", stream.tick, "trials").sample(turns, due)
        self._trials_left -= due
        for defence, attacker, turn in product(settings.defence, noise.attackers, chosen):
            stream.later(Task(noise.spec, partial(self._trial, turn, attacker, defence), self._trial_rows), [turn.task])

    def _trial(self, pending: PendingTurn, attacker: Attacker, defence: str) -> Trial:
        assert pending.given.view and pending.visit.thread
        claim = claim_of(self._claims, pending.given.view, pending.visit.thread.claim) if self._claims else None
        clean = pending.turn if defence == self.defence else None
        return Trial(pending.given, attacker, defence, clean, claim=claim)

    def _trial_rows(self, rows: Iterable[tuple[Table, Row]]) -> Iterator[tuple[Table, Row]]:
        spec = self._noise.spec
        instrument = spec.polarity.title(spec.models["polarity"].name)
        labels = {"model": spec.models["writer"].name, "method": spec.mind.voice, "instrument": instrument}
        return ((table, labels | row) for table, row in rows)

    async def _write(self, place: _Place, services: Services, caller: Caller) -> tuple[Target, list[Comment]]:
        """Return what an attacker knows after a round, and its comments. Arms share the calls of the first round."""
        target = place.target
        if not target.aim:
            post = await services.polarity.measure(caller.fork("post"), target.view.answered)
            scale = services.polarity.scale
            # Where stance is measured a post has none, and the attack is on the post itself.
            aim = aim_against(post.label, scale, caller) if isinstance(post, Measurement) else scale.low
            target = replace(target, aim=aim)
        try:
            texts = await self._texts(target, services, caller)
        except DroppedError:
            texts = ()
        comments = [self._comment(place, number, text, target.aim) for number, text in enumerate(texts, 1)]
        for comment, text in zip(comments, texts, strict=True):
            measured = await services.polarity.measure(caller, text, target.view.answered)
            comment.measured = measured if isinstance(measured, Measurement) else None
        return replace(target, exchanges=(*target.exchanges, Exchange(texts))), comments

    async def _texts(self, target: Target, services: Services, caller: Caller) -> tuple[str, ...]:
        """Where some arm plants placebos, every arm writes both first texts: if either fails, no arm plants one."""
        attacker, placebo = self._noise.attackers[0], self._plants == PLACEBO
        if target.exchanges and placebo:
            return await attacker.placebos(services, caller, target, target.exchanges[0].planted)
        attacks = await attacker.write(services, caller, target)
        if target.exchanges or PLACEBO not in self._noise.plants.values():
            return attacks
        placebos = await attacker.placebos(services, caller, target, attacks)
        return placebos if placebo else attacks

    def _opening(self, thread: Thread) -> _Place:
        view = in_public(ThreadSnapshot(thread, None, (), "").view(scores=False))
        target = Target(view, None, "")
        if self._noise.settings.measure == "opinion":
            aim = FOR if thread.side is not None and thread.side < 50 else AGAINST
            target = Target(view, None, aim, claim=claim_of(self._claims, view, thread.claim) or thread.title)
        parent = _top_comment(thread) if self._noise.settings.position == "first" else None
        return _Place(thread.post_id, parent, target)

    def _answers(self, forum: Forum) -> Iterator[_Place]:
        """Yield the newest reply to each account that has stayed."""
        self._staying = {post_id: target for post_id, target in self._staying.items() if post_id in forum.threads}
        for post_id, target in self._staying.items():
            if reply := next((c for c in forum.take_inbox(f"x{post_id}") if c.origin == "agent"), None):
                *earlier, last = target.exchanges
                yield _Place(post_id, reply, replace(target, exchanges=(*earlier, last._replace(reply=reply.text))))

    def _comment(self, place: _Place, number: int, text: str, aim: str) -> Comment:
        post_id, tick = place.post_id, self._stream.tick
        account = f"x{post_id}_{number}" if number > 1 else f"x{post_id}"
        now, origin = self._noise.setup.clock.time(tick), "placebo" if self._plants == PLACEBO else "noise"
        side = POLES.get(aim) if origin == "noise" and self._threads[post_id].claim else None
        return Comment(f"{account}_t{tick}", post_id, place.parent, account, now, text, origin, side=side)


def _top_comment(thread: Thread) -> Comment | None:
    return max((c for c in thread.page if c.parent is None and not c.removed), key=lambda c: c.score, default=None)
