"""Scripted accounts. A script chooses what an account does from items' declared facts, and the words come after."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from agents.draws import draws
from agents.mind.private import in_words
from agents.models import Message
from agents.models.asking import Failure, write_anew
from agents.models.caller import Caller
from agents.services import Services
from sim.analysis.wording import Keys, counted, quoted
from sim.engine.jobs import Work
from sim.engine.plugins import place_of
from sim.forum.interventions.base import Rule, Scene, Stage, Timing, Treatment, Writing, other_keys, which_items
from sim.forum.settings import Words
from sim.forum.site.views import fill_in
from sim.forum.site.world import Action, Comment, Forum, Item, Thread, Vote, leaning_of, wording
from storage.config.base import Count, OneOrMore
from storage.errors import InputError

_MOST_IN_A_TURN = 20


class Bots(Writing):
    """Scripted accounts. They are no agents: they have no beliefs, and nothing changes what they do."""

    kind: Words
    """Their script: `poster`, `astroturf`, `brigade`, `troll`, `fact_checker`, `counter_speech` or a plugin's."""
    accounts: Annotated[Count, Field(le=10_000)] = 1
    """How many there are."""
    every: Count = 1
    """Each takes a turn once in this many ticks."""
    target: Rule = Rule()
    """The posts and comments that they may answer or vote on. Default: all."""
    texts: Annotated[tuple[Words, ...], OneOrMore] = ()
    """What they write, in turn. Default: the model of the role `attacker` writes each text."""
    brief: Words | None = None
    """How that model is to write, in place of the instruction for their kind."""
    vote: Literal[1, -1] | None = None
    """A brigade's vote on its targets, or the vote of a troll, a fact-checker or counter-speech on what it answers."""
    name: Words | None = None
    """A name that all their texts are signed with. Default: each looks like any other member."""

    stage = Stage.BOTS
    _answered: dict[Item, set[str]] = {}
    _written: int = 0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.texts and self.brief:
            raise ValueError("has both `texts` and `brief`. Keep the fixed texts, or the brief for the model")
        if self.kind == "counter_speech" and self.target == Rule():
            raise ValueError("needs a `target` that says what to answer, such as {code: insult}")
        if self.kind == "brigade" and self.audience:
            raise ValueError("has an `audience`, but a brigade only votes, and scores are the same for all")
        return self

    def starts_threads(self) -> bool:
        return self.kind == "poster"

    def reads_words(self) -> bool:
        return self.kind not in BOTS or super().reads_words()

    def check_timing(self, timing: Timing) -> None:
        if timing.lots and self.starts_threads():
            raise ValueError("has lots, but a poster aims at no thread or agent. Compare it with an arm that lacks it")

    def check(self, timing: Timing, scene: Scene, key: str) -> None:
        super().check(timing, scene, key)
        scene.plugins.choose(self.kind, "BOTS", BOTS, key=f"{key}.kind")

    async def act(self, tick: int, treatment: Treatment) -> AsyncIterator[Action]:
        """The accounts take their turns evenly over each span of `every` ticks."""
        accounts = [f"xbot{treatment.place}_{number + 1}" for number in range(self.accounts)]
        turn = (tick - treatment.timing.at) % self.every
        due = [name for number, name in enumerate(accounts) if number * self.every // self.accounts == turn]
        due = [name for name in due if name not in treatment.forum.banned]
        if not (due and treatment.timing.in_force(tick)):
            return
        deeds = list(self._deeds(due, set(accounts), tick, treatment))
        await self._write([deed for deed in deeds if isinstance(deed, Item)], treatment)
        for deed in deeds:
            if isinstance(deed, Vote):
                treatment.log(deed.item, deed.agent_id)
                yield deed
            elif deed.text is not None or not treatment.scene.spec:
                fill_in(deed, deed.text)
                treatment.log(deed, deed.author_id)
                yield deed

    @classmethod
    def describe(cls, keys: Keys) -> str:
        script = BOTS.get(keys["kind"])
        rule = f" ({quoted(script.__doc__)})" if script else ""
        if "other side" in rule and keys["side"] is None:
            rule += ", with every item counting as the other side's,"
        turns = "in every tick" if keys["every"] == 1 else f"once in {keys['every']} ticks"
        targets = which_items(keys["target"])
        aim = "" if targets == "all items" else f", aiming at {targets}"
        bots = f"we had {counted(keys['accounts'], 'bots')} follow the script {quoted(keys['kind'])}{rule} {turns}"
        return bots + aim + other_keys(keys, "accounts", "kind", "target", "every")

    def _deeds(self, due: list[str], fellows: set[str], tick: int, treatment: Treatment) -> Iterator[Item | Vote]:
        forum, clock, seed = treatment.forum, treatment.scene.clock, treatment.seed
        script = treatment.scene.plugins.choose(self.kind, "BOTS", BOTS, key="bots.kind")
        self._answered = {item: names for item, names in self._answered.items() if item.post_id in forum.threads}
        items = sorted(filter(forum.shows, forum.items()), key=lambda item: -item.created_at)
        own = [item for item in items if item.author_id in fellows]
        noticed = clock.time(tick - self.target.delay)
        others = (item for item in items if item.author_id not in fellows and item.created_at < noticed)
        targets = [item for item in others if self.target.catches(item, seed)]
        for account in due:
            random = draws(seed, account, tick, "bot")
            bot = Bot(account, tick, self, random, targets, own, forum, clock.time(tick) + 1, self._answered)
            try:
                script(bot)
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                raise InputError(f"The bot '{self.kind}' failed{place_of(error)}. {cause}") from None
            for deed, aim in bot._deeds:
                if aim is None or aim.author_id in fellows or treatment.treats(aim):
                    yield deed

    async def _write(self, items: Sequence[Item], treatment: Treatment) -> None:
        """Give new items their side and their words."""
        for item in items:
            self._mark(item, treatment)
            item.signed = self.name
            if item.text is None and self.texts:
                item.text = self.texts[self._written % len(self.texts)]
                self._written += 1
        if spec := treatment.scene.spec:
            blank = [item for item in items if item.text is None]
            if any(isinstance(item, Comment) for item in blank):
                await treatment.stream.settled()  # They may answer what agents are still writing.
            jobs = [Work(item.author_id or "", partial(self._by_model, item, treatment)) for item in blank]
            for item, text in zip(blank, await treatment.stream.perform(spec, jobs), strict=True):
                item.text = text

    async def _by_model(self, item: Item, treatment: Treatment, services: Services, caller: Caller) -> str | None:
        """Return what the attacker's model writes; None if it gave nothing. The table `calls` then says why."""
        thread = treatment.forum.threads[item.post_id] if isinstance(item, Comment) else None
        parent = item.parent if isinstance(item, Comment) else None
        claim = treatment.scene.claims.get(item.claim or (thread and thread.claim) or "")
        stance = in_words(claim.statement, item.side) if claim and item.side is not None else None
        room = caller.models["attacker"].settings.prompt_budget // 3
        post, answered = (shown and services.builder.clip(wording(shown).strip(), room) for shown in (thread, parent))
        told = {"kind": self.kind, "brief": self.brief, "stance": stance, "post": post, "parent": answered}
        messages = [Message(role="user", content=services.prompts.render("bot", **told))]
        text = await write_anew(caller, "attacker", "bot", messages, unlike=answered or "")
        return None if isinstance(text, Failure) else text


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


def poster(bot: Bot) -> None:
    """Start a thread."""
    bot.post()


def astroturf(bot: Bot) -> None:
    """Comment under the busiest post that this account has not commented on, and upvote the fellow accounts."""
    posts = [item for item in bot.targets if isinstance(item, Thread) and bot.account not in bot.answered_by(item)]
    posts = [post for post in posts if bot.settings.claim in (None, post.claim)]
    if posts:
        bot.reply(max(posts, key=lambda post: len(post.comments)))
    for item in [item for item in bot.own if bot.may_vote(item)][:_MOST_IN_A_TURN]:
        bot.vote(item, 1)


def brigade(bot: Bot) -> None:
    """Cast `vote` on the newest targets. Without it, vote the other side down and the own side up."""
    settings, own = bot.settings, leaning_of(bot.settings.side)

    def value(item: Item) -> int:
        allied = settings.claim in (None, item.claim) and item.leaning == own
        return settings.vote or (-1 if bot.opposes(item) else int(allied))

    for item in [item for item in bot.targets if value(item) and bot.may_vote(item)][:_MOST_IN_A_TURN]:
        bot.vote(item, value(item))


def troll(bot: Bot) -> None:
    """Answer something that an agent of the other side wrote, picked at random."""
    if items := [item for item in _unanswered(bot) if item.origin == "agent"]:
        _answer(bot, bot.random.choice(items))


def fact_checker(bot: Bot) -> None:
    """Answer the item of the other side that has the highest score and no such answer yet. Posts come first."""
    if items := _unanswered(bot):
        _answer(bot, max(items, key=lambda item: (isinstance(item, Thread), item.score)))


def counter_speech(bot: Bot) -> None:
    """Answer each target that has no such answer yet, the newest first."""
    for item in _unanswered(bot)[:_MOST_IN_A_TURN]:
        _answer(bot, item)


BOTS: dict[str, Callable[[Bot], None]] = {
    run.__name__: run for run in (poster, astroturf, brigade, troll, fact_checker, counter_speech)
}


def _unanswered(bot: Bot) -> list[Item]:
    return [item for item in bot.targets if bot.opposes(item) and not bot.answered_by(item)]


def _answer(bot: Bot, item: Item) -> None:
    bot.reply(item)
    if bot.settings.vote:
        bot.vote(item, bot.settings.vote)
