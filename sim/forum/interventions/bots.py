"""Scripted accounts. A script chooses what an account does from items' declared facts, and the words come after."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import TypeAlias

from agents.draws import draws
from sim.engine.plugins import place_of
from sim.forum.interventions.keys import Bots, Intervention
from sim.forum.interventions.treatment import Ledger, catches
from sim.forum.site.timeline import Clock
from sim.forum.site.views import as_post
from sim.forum.site.world import Action, Comment, Forum, Item, Thread, Vote, leaning_of
from storage.errors import InputError

_VOTES_A_TURN = 20


@dataclass
class Bot:
    """One account in one turn: what its script can read, and the three things that it can do."""

    account: str
    tick: int
    settings: Bots
    random: Random
    """Its own draws, which repeat with the seed."""
    targets: Sequence[Item]
    """The open posts and comments that meet `target`, newest first, without those of its fellow accounts."""
    own: Sequence[Item]
    """What it and its fellow accounts have written in the open threads."""
    _forum: Forum
    _now: int
    _answered: dict[Item, set[str]]
    _deeds: list[tuple[Item | Vote, Item | None]] = field(default_factory=list)

    def post(self, text: str | None = None) -> None:
        """Start a thread, whose title is the text's first sentence. Without a text, the scenario's keys supply one."""
        self._deeds.append((Thread(self._next_id(), None, self.account, self._now, "", text, "bot"), None))

    def reply(self, item: Item, text: str | None = None) -> None:
        """Answer a post or a comment."""
        parent = item if isinstance(item, Comment) else None
        self._answered.setdefault(item, set()).add(self.account)
        self._deeds.append((Comment(self._next_id(), item.post_id, parent, self.account, self._now, text, "bot"), item))

    def vote(self, item: Item, value: int) -> None:
        """Vote 1 or -1. An account's second vote on an item does not count."""
        if value not in (1, -1):
            raise ValueError(f"a vote is 1 or -1, not {value!r}")
        self._deeds.append((Vote(self.account, item, value), item))

    def answered_by(self, item: Item) -> set[str]:
        """Return which of these accounts have answered an item."""
        return self._answered.get(item, set())

    def may_vote(self, item: Item) -> bool:
        """Say whether its vote on an item would count."""
        return self._forum.allows("vote", self.account, item)

    def opposes(self, item: Item) -> bool:
        """Say whether an item argues for the other side. A bot without a side opposes everything."""
        own = leaning_of(self.settings.side)
        return own is None or (self.settings.claim in (None, item.claim) and item.leaning not in (None, own))

    def _next_id(self) -> str:
        written = sum(not isinstance(deed, Vote) for deed, _ in self._deeds)
        return f"{self.account}_t{self.tick}" + (f"_{written + 1}" if written else "")


Script: TypeAlias = Callable[[Bot], None]
Writer: TypeAlias = Callable[[Bots, Sequence[Item], Forum], Awaitable[Sequence[str | None]]]
"""Has a model write the texts of some new items. A text is None where it failed."""


def poster(bot: Bot) -> None:
    """Start a thread."""
    bot.post()


def astroturf(bot: Bot) -> None:
    """Comment under the busiest post that this account has not commented on, and upvote the fellow accounts."""
    posts = [item for item in bot.targets if isinstance(item, Thread) and bot.account not in bot.answered_by(item)]
    posts = [post for post in posts if bot.settings.claim in (None, post.claim)]
    if posts:
        bot.reply(max(posts, key=lambda post: len(post.comments)))
    for item in [item for item in bot.own if bot.may_vote(item)][:_VOTES_A_TURN]:
        bot.vote(item, 1)


def brigade(bot: Bot) -> None:
    """Cast `vote` on the newest targets. Without it, vote the other side down and the own side up."""
    settings, own = bot.settings, leaning_of(bot.settings.side)

    def value(item: Item) -> int:
        allied = settings.claim in (None, item.claim) and item.leaning == own
        return settings.vote or (-1 if bot.opposes(item) else int(allied))

    for item in [item for item in bot.targets if value(item) and bot.may_vote(item)][:_VOTES_A_TURN]:
        bot.vote(item, value(item))


def troll(bot: Bot) -> None:
    """Answer something that an agent of the other side wrote, picked at random."""
    if items := [item for item in _unanswered(bot) if item.origin == "agent"]:
        _answer(bot, bot.random.choice(items))


def fact_checker(bot: Bot) -> None:
    """Answer the item of the other side that has the highest score and no such answer yet. Posts come first."""
    if items := _unanswered(bot):
        _answer(bot, max(items, key=lambda item: (isinstance(item, Thread), item.score)))


BOTS: dict[str, Script] = {script.__name__: script for script in (poster, astroturf, brigade, troll, fact_checker)}


def _unanswered(bot: Bot) -> list[Item]:
    return [item for item in bot.targets if bot.opposes(item) and not bot.answered_by(item)]


def _answer(bot: Bot, item: Item) -> None:
    bot.reply(item)
    if bot.settings.vote:
        bot.vote(item, bot.settings.vote)


def guarded_script(name: str, script: Script) -> Script:
    """Wrap a user's script, so that a mistake in it is told plainly."""

    def run(bot: Bot) -> None:
        try:
            script(bot)
        except Exception as error:
            raise InputError(f"The bot '{name}' failed{place_of(error)}. {type(error).__name__}: {error}") from None

    return run


class Campaign:
    """The accounts of one `bots` intervention. They take their turns evenly over each span of `every` ticks."""

    def __init__(
        self,
        place: int,
        step: Intervention,
        script: Script,
        writer: Writer | None,
        clock: Clock,
        seed: int,
        ledger: Ledger,
    ) -> None:
        assert step.bots
        self._place = place
        self._step = step
        self._settings = step.bots
        self._script = script
        self._writer = writer
        self._clock = clock
        self._seed = seed
        self._ledger = ledger
        self._accounts = [f"xbot{place}_{number + 1}" for number in range(step.bots.accounts)]
        self._answered: dict[Item, set[str]] = {}
        self._written = 0

    async def act(self, tick: int, forum: Forum) -> list[Action]:
        """Return what the accounts whose turn it is do."""
        every, count = self._settings.every, len(self._accounts)
        due = [name for n, name in enumerate(self._accounts) if n * every // count == (tick - self._step.at) % every]
        due = [name for name in due if name not in forum.banned and self._step.in_force(tick)]
        actions = list(self._deeds(due, tick, forum)) if due else []
        unwritten = await self._write([action for action in actions if isinstance(action, Item)], forum)
        actions = [action for action in actions if action not in unwritten]
        for action in actions:
            done = (action, action.author_id) if isinstance(action, Item) else (action.item, action.agent_id)
            self._ledger.log(self._place, *done)
        return [*actions]

    def _deeds(self, accounts: Iterable[str], tick: int, forum: Forum) -> Iterator[Item | Vote]:
        rule, fellows = self._settings.target, set(self._accounts)
        self._answered = {item: names for item, names in self._answered.items() if item.post_id in forum.threads}
        items = sorted(filter(forum.shows, forum.items()), key=lambda item: -item.created_at)
        own, noticed = [item for item in items if item.author_id in fellows], self._clock.time(tick - rule.delay)
        targets = [
            i for i in items if i.author_id not in fellows and i.created_at < noticed and catches(rule, i, self._seed)
        ]
        for account in accounts:
            random, now = draws(self._seed, account, tick, "bot"), self._clock.time(tick) + 1
            bot = Bot(account, tick, self._settings, random, targets, own, forum, now, self._answered)
            self._script(bot)
            for action, aim in bot._deeds:
                if aim is None or aim.author_id in fellows or self._ledger.treats(self._place, aim):
                    yield action

    async def _write(self, items: Sequence[Item], forum: Forum) -> list[Item]:
        """Give new items their side and their words. Return those for which the model wrote none."""
        settings = self._settings
        for item in items:
            item.claim, item.side, item.signed = settings.claim, settings.side, settings.name
            if item.text is None and settings.texts:
                item.text = settings.texts[self._written % len(settings.texts)]
                self._written += 1
        blank = [item for item in items if item.text is None] if self._writer else []
        for item, text in zip(blank, await self._writer(settings, blank, forum) if self._writer else (), strict=True):
            item.text = text
        failed = [item for item in blank if item.text is None]
        for item in items:
            if isinstance(item, Thread):
                item.title, item.text = as_post(item.text)
        return failed
