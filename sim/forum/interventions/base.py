"""What every intervention is built from: its timing and lots, the rule that picks items, and the base class."""

import re
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator
from pydantic.alias_generators import to_snake

from agents.instruments.codes import any_of
from agents.persona.cast import Cast
from agents.settings.claims import Argued, Claims
from sim.analysis.wording import Keys, counted, listed, percent, quoted, spelled
from sim.engine.jobs import ServicesSpec
from sim.engine.plugins import Plugins
from sim.engine.stream import TickStream
from sim.forum.settings import Group, Words, check_known
from sim.forum.site.feeds import Display
from sim.forum.site.ties import Roots, check_group, is_agent, lot, members
from sim.forum.site.timeline import Clock
from sim.forum.site.world import Action, Audience, Forum, Item, Thread, ids_of, wording
from storage.config.base import Count, OneOrMore, Settings, Share, Whole
from storage.errors import InputError
from storage.schemas.forum import ASSIGNMENTS, INTERVENTIONS
from storage.tables import Row

_ITEMS = {"noise": "attacker's comments", "agent": "agents' items", "placebo": "placebos", "bot": "bots' items"}


class Stage(IntEnum):
    """When an intervention acts at the start of a tick. Those of one stage act in the order of the arm's list."""

    BOTS = auto()
    POSTS = auto()
    COMMENTS = auto()
    MODERATION = auto()
    PRIVATE = auto()
    DISPLAY = auto()
    """It changes only how the forum is shown."""


class Lots(Settings):
    """Gives an intervention to some units by chance, and keeps the others as their controls in the same forum."""

    by: Literal["thread", "item", "agent"]
    """What a lot is drawn for. An item is a post or a comment. By `agent`, an item has its author's lot."""
    share: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """The chance of being treated."""
    name: Words | None = None
    """Lots of one name fall alike, in all interventions and arms. Default: the value of `by`."""

    @property
    def label(self) -> str:
        """What results call them."""
        return self.name or self.by

    @model_validator(mode="before")
    @classmethod
    def _from_unit(cls, data: Any) -> Any:
        return {"by": data} if isinstance(data, str) else data


class Timing(Settings):
    """When an intervention holds, and for which units."""

    at: Whole = 0
    """The tick before which it happens or begins."""
    until: Whole | None = None
    """The last tick of one that lasts. Default: the run's last."""
    lots: Lots | None = None
    """Treat only some threads, items or agents, by chance, and compare them with the rest. `thread` alone will do."""

    def in_force(self, tick: int) -> bool:
        """Say whether one that lasts holds in a tick."""
        return self.at <= tick and (self.until is None or tick <= self.until)


class Rule(Settings):
    """The posts and comments that meet every key given."""

    words: Annotated[tuple[Words, ...], OneOrMore] = ()
    """It holds one of these words or phrases, in any case."""
    origin: Annotated[
        tuple[Literal["corpus", "topic", "agent", "noise", "placebo", "planted", "bot"], ...], OneOrMore
    ] = ()
    """Its origin is one of these. This stands for a detector, which `share` makes imperfect."""
    claim: Words | None = None
    """It is about this claim."""
    side: Literal["for", "against"] | None = None
    """It argues for its claim, with a side above 50, or against it, with one below."""
    code: Words | None = None
    """One of `codes` gave it `yes`, as in `insult`, or another label, as in `frame=cost`."""
    code_above: Annotated[float, Field(ge=-1, le=1)] | None = None
    """That code's score is higher than this. For a code of yes or no, this takes the label's place."""
    polarity_below: Annotated[float, Field(ge=-1, le=1)] | None = None
    """Its polarity score is lower than this."""
    score_below: int | None = None
    """Its score is lower than this."""
    reports: Count | None = None
    """At least this many agents have reported it, which needs `mind.policy: model`."""
    share: Share = 1
    """The share of such items that moderators catch, by a lot that all rules have in common.

    So two rules with one share catch the same items. To make them independent, give them `lots` of different names.
    """
    delay: Whole = 0
    """How many ticks they take. With 0, nobody sees a new item first."""

    @model_validator(mode="after")
    def _names_its_code(self) -> Self:
        if self.code_above is not None and not self.code:
            raise ValueError("has `code_above`, so it needs `code`, the name of the code whose score counts")
        return self

    def catches(self, item: Item, seed: int) -> bool:
        """Say whether an item meets every key."""
        return (
            (not self.origin or item.origin in self.origin)
            and self.claim in (None, item.claim)
            and self.side in (None, item.leaning)
            and (self.score_below is None or item.score < self.score_below)
            and (self.reports is None or item.reports >= self.reports)
            and (self.polarity_below is None or (item.polarity is not None and item.polarity < self.polarity_below))
            and (not self.code or item.has_code(self.code, self.code_above))
            and (not self.words or bool(any_of(self.words).search(wording(item))))
            and lot(seed, item.comment_id or item.post_id, "caught") < self.share
        )


@dataclass(frozen=True)
class Scene:
    """What interventions know of a forum before it runs."""

    clock: Clock
    cast: Cast
    claims: Claims
    communities: Collection[str]
    threads: Sequence[Thread]
    """Those that come from outside the agents."""
    has_followers: bool
    plugins: Plugins
    spec: ServicesSpec | None

    def first_seen(self, post_id: str, at: int, key: str, *, must_be_open: bool = False) -> int:
        """Return the tick in which a post is new, and refuse one that an intervention begun `at` a tick would miss."""
        threads = {thread.post_id: thread for thread in reversed(self.threads)}
        check_known(post_id, threads, f"{key}.post: the forum has no post '{post_id}'.", "Leave `post` out.")
        thread = threads[post_id]
        first = self.clock.tick(thread.created_at) + (thread.origin != "planted")
        last = self.clock.tick(thread.created_at + self.clock.life)
        if at > last or (must_be_open and at < first):
            raise InputError(f"{key}.post: '{post_id}' is open only from tick {first} to {last}. Move `at`.")
        return first


@dataclass
class Treatment:
    """One intervention in one arm of one seed: the forum that it reads, its lots, and its record."""

    kind: str
    place: int
    """Its place in the arm's list, which names it in the tables."""
    number: int
    """Its place among the arm's interventions of its kind, from 1."""
    timing: Timing
    scene: Scene
    forum: Forum
    roots: Roots
    stream: TickStream
    drawn: dict[tuple[str, ...], bool]
    """The lots that the arm's interventions have drawn so far."""

    @property
    def seed(self) -> int:
        return self.stream.seed

    def treats(self, subject: Item | str) -> bool:
        """Say whether its lots let it touch an item or an agent that qualifies for it.

        A unit enters the experiment the first time that this is asked. Nothing has been done to it by then, so the
        treated and their controls are alike but for chance.
        """
        lots = self.timing.lots
        if lots is None:
            return True
        if isinstance(subject, str) or lots.by == "agent":
            agent = subject if isinstance(subject, str) else subject.author_id
            if not (agent and is_agent(self.scene.cast, agent)):
                return False
            unit = {"agent_id": agent}
        else:
            unit = {"post_id": subject.post_id}
            if lots.by == "item" and subject.comment_id:
                unit["comment_id"] = subject.comment_id
        key = lots.label, *unit.values()
        if key not in self.drawn:
            self.drawn[key] = lot(self.seed, " ".join(key[1:]), f"lots {lots.label}") < lots.share
            self.stream.add(ASSIGNMENTS, [{"lots": lots.label, "unit": lots.by, **unit, "treated": self.drawn[key]}])
        return self.drawn[key]

    def treated(self, group: Group, purpose: str) -> list[str]:
        """Return the agents of a group whom its lots let it touch."""
        return list(filter(self.treats, members(group, self.scene.cast, self.seed, purpose)))

    def log(self, item: Item | None, agent: str | None = None) -> None:
        """Record that it has touched an item or an agent."""
        row: Row = {"kind": self.kind, "intervention": self.place, "agent_id": agent}
        self.stream.add(INTERVENTIONS, [row | ids_of(item) if item else row])


class Intervention(Settings):
    """One kind of thing that the experimenter can do. A subclass overrides only what differs from the defaults here.

    Its name in snake case is its key in a scenario, its fields are its own keys, and its docstring is its entry in
    the reference. If its only field is `value`, the scenario gives that value alone. Each arm of a seed has a copy of
    its own, which may keep private attributes from tick to tick.
    """

    stage: ClassVar[Stage] = Stage.MODERATION
    units: ClassVar[tuple[str, ...]] = ("thread", "item", "agent")
    """What its lots can be drawn for."""
    texts_in_a_prompt: ClassVar[int] = 0
    """How many texts of this kind one prompt is taken to show; 0 if it has no `text` of its own for agents."""
    told: ClassVar[str] = ""
    """What the methods say of it, with some of its keys in braces. The other keys follow."""

    @classmethod
    def key(cls) -> str:
        """Return what a scenario calls it."""
        return to_snake(cls.__name__)

    def lasts(self, timing: Timing) -> bool:
        """Say whether it goes on after `at`."""
        return True

    def selection(self) -> Rule | None:
        """Return the rule by which it picks items: itself or one of its keys, if either is a rule."""
        return next((given for given in (self, *vars(self).values()) if isinstance(given, Rule)), None)

    def starts_threads(self) -> bool:
        """Say whether what it writes are posts, which have no thread to take a claim from."""
        return False

    def planned_posts(self, number: int, moment: int) -> list[Thread]:
        """Return the posts of its own that other interventions may name."""
        return []

    def needs_text(self, claims: Claims) -> bool:
        """Say whether it could do nothing in a forum without text."""
        rule = self.selection()
        return rule is not None and rule.polarity_below is not None

    def reads_words(self) -> bool:
        """Say whether it reads agents' words, so that each tick must wait until the earlier ones are written."""
        rule = self.selection()
        return rule is not None and bool(rule.words or rule.code or rule.polarity_below is not None)

    def moves_beliefs(self) -> bool:
        """Say whether the fitted rule of persuasion takes note of it, whatever its words."""
        return getattr(self, "side", None) is not None

    def check_timing(self, timing: Timing) -> None:
        """Raise ValueError if it cannot have that `until` or those `lots`."""
        if timing.lots and timing.lots.by not in self.units:
            mend = f"Write `by: {self.units[0]}`" if self.units else "Compare it with an arm that lacks it"
            raise ValueError(f"has lots by {timing.lots.by}, which {self.key()} cannot be given by. {mend}")
        if timing.until is not None and not self.lasts(timing):
            raise ValueError(f"has `until`, but this {self.key()} happens once. Leave it out")

    def check(self, timing: Timing, scene: Scene, key: str) -> None:
        """Raise InputError, beginning with its dotted `key`, if it names something that the forum will not have."""
        for name, given in self:
            if isinstance(given, Group):
                check_group(given, scene.cast, f"{key}.{name}")

    async def act(self, tick: int, treatment: Treatment) -> AsyncIterator[Action]:
        """Yield what it does at the start of a tick. The arm carries each action out before it asks for the next.

        It should draw nothing but lots, so that one that touches nothing changes nothing.
        """
        return
        yield

    def display(self, usual: Display) -> Display:
        """Return how the site shows the forum to a treated visitor. Only the stage `DISPLAY` is asked."""
        return usual

    @classmethod
    def describe(cls, keys: Any) -> str:
        """Say what was done, for the methods. `keys` are as run.json holds them, perhaps from an earlier release."""
        if not cls.told:
            return f"we applied {spelled({cls.key(): keys})}"
        said = re.findall(r"{(\w+)}", cls.told)
        return cls.told.format(**{**keys, "group": who(keys.get("group"))}) + other_keys(keys, *said)


class Writing(Intervention, Argued):
    """An intervention that adds posts or comments."""

    audience: Group | None = None
    """The only agents who are shown what it writes, and the replies to that. Default: all."""

    _shown_to: Audience = None

    def _mark(self, item: Item, treatment: Treatment) -> None:
        """Give a new item its side and its audience."""
        if self.audience and self._shown_to is None:
            self._shown_to = frozenset(members(self.audience, treatment.scene.cast, treatment.seed, "audience"))
        item.audience = self._shown_to
        item.claim = self.claim
        item.side = self.side
        item.read = self.read


def without(keys: Mapping[str, Any], *names: str) -> Keys:
    """Return the keys that remain."""
    return {key: value for key, value in keys.items() if key not in names}


def who(group: Keys | None) -> str:
    """Name a group of agents, or some authors."""
    group = group or {}
    agents = "agents" + _phrases(without(group, "share", "count", "most_followed"), " ")
    share = group.get("share", 1)
    among = f"all {agents}" if share == 1 else f"a random {percent(share)} of the {agents}"
    if count := group.get("most_followed"):
        return f"the {count:,} most followed of {among}"
    return f"{group['count']:,} drawn from {among}" if group.get("count") else among


def which_items(rule: Keys) -> str:
    """Name the items that a rule catches."""
    share = "all" if rule["share"] == 1 else f"a random {percent(rule['share'])} of the"
    items = listed(_ITEMS.get(origin, f"{origin} items") for origin in rule["origin"]) or "items"
    delay = f", with a delay of {counted(rule['delay'], 'ticks')}" if rule["delay"] else ""
    return f"{share} {items}{_phrases(without(rule, 'share', 'delay', 'origin'), ' ')}{delay}"


def other_keys(keys: Keys, *said: str) -> str:
    """Continue a sentence with the keys that it has not yet told."""
    return _phrases(without(keys, *said), ", ")


def _phrases(keys: Keys, joint: str) -> str:
    """Word each key that is given, in the order of `_PHRASES`. One that has no words there is spelled out."""
    given = {key: value for key, value in keys.items() if value not in (None, [], "")}
    told = [word(given[key]) for key, word in _PHRASES.items() if key in given]
    if rest := spelled(without(given, *_PHRASES)):
        told.append(f"({rest})")
    return "".join(joint + words for words in told if words).replace(f"its claim{joint}on the claim", "the claim")


def _any_of(texts: Sequence[str]) -> str:
    return listed(map(quoted, texts), "or")


_SIDES = {100: "for", "for": "for", 0: "against", "against": "against"}
_PHRASES: dict[str, Callable[[Any], str]] = {
    "text": lambda text: f"with the text {quoted(text)}",
    "side": lambda side: f"arguing {_SIDES.get(side) or f'for the position {side:g} on'} its claim",
    "claim": lambda claim: f"on the claim {quoted(claim)}",
    "read": lambda read: "" if read else "which no instrument checked",
    "words": lambda words: f"holding {_any_of(words)}",
    "code": lambda code: f"coded {quoted(code)}",
    "code_above": lambda score: f"with a score on that code above {score:g}",
    "polarity_below": lambda score: f"with a polarity below {score:g}",
    "score_below": lambda score: f"with a score below {score}",
    "reports": lambda count: f"with {counted(count, 'reports')} or more",
    "agents": lambda ids: f"named {_any_of(ids)}",
    "traits": lambda traits: f"labelled {listed(map(quoted, traits))}",
    "post": lambda post: f"in the {'planted ' * post.startswith('planted')}thread named {quoted(post)}",
    "share": lambda share: f"in a random {percent(share)} of the threads" if share < 1 else "",
    "community": lambda name: f"in the community {quoted(name)}",
    "by": lambda by: f"signed {quoted(by)}" if isinstance(by, str) else f"from the accounts of {who(by)}",
    "name": lambda name: f"signing as {quoted(name)}",
    "audience": lambda group: f"shown only to {who(group).removeprefix('all ')}",
    "vote": lambda vote: f"voting {'up' if vote > 0 else 'down'}",
    "brief": lambda brief: f"in words that a model wrote to the brief {quoted(brief)}",
    "texts": lambda texts: f"with words taken in turn from {listed(map(quoted, texts))}",
}
