"""The `forum` section, with its topics and the numbers of the fitted rule."""

from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, ValidationInfo

from agents.settings.claims import Argued
from storage.config.base import Assumed, Count, OneOrMore, Positive, Settings, Share, Text, Whole
from storage.config.topics import read_topics
from storage.errors import InputError, suggest

MOST_TICKS = 1_000_000
DEFAULT_CLASSIFIER = "MoritzLaurer/deberta-v3-large-zeroshot-v2.0"

Words: TypeAlias = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Uncertain = Annotated[Share, Field(gt=0, lt=1)]
_Change = Annotated[float, Field(ge=-1, le=1)]


def the_one(section: Settings, keys: list[str]) -> str:
    """Return which of some keys a section has, if it has exactly one."""
    given = [key for key in keys if getattr(section, key) is not None]
    if len(given) != 1:
        raise ValueError(f"needs exactly one of {', '.join(keys)}; it has {' and '.join(given) or 'none'}")
    return given[0]


def check_known(name: str, known: Collection[str], problem: str, if_none: str = "") -> None:
    """Refuse a name that is not known, and point to the nearest. `if_none` is the mend where nothing is known."""
    if name not in known:
        raise InputError(f"{problem} {suggest(name, known) if known else if_none}")


class PersuasionSettings(Settings):
    """How reading moves a belief under `mind.beliefs: fitted`, and how beliefs act under either form."""

    movable: Share = 0.99
    """The share of agents that arguments can move at all. Fitted to study 2 of Hackenburg et al. (2025)."""
    firmness: Share = 0.36
    """How much of `movable` is lost among the wholly opposed. Fitted to study 2 of Hackenburg et al. (2025)."""
    reach: Share = 0.26
    """How far toward a message's side the movable can go, on average. Fitted to study 2 of Hackenburg et al. (2025)."""
    first_message: Share = 0.93
    """How much of `reach` the first persuasive message achieves. Fitted to the dialogues of Moore et al. (2026)."""
    left_after_month: Share = 0.43
    """How much of a move is left after 30 days. The middle of the 36 to 50% of Hackenburg et al. (2025)."""
    strength: Annotated[float, Field(ge=0, le=4), Assumed(0.03, 1)] = 0.1
    """What a sure comment of 25 words is worth, where a message written to persuade is worth 1."""
    confidence_power: Annotated[float, Field(ge=0, le=2)] = 0.68
    """The power of its reading's confidence in a text's worth. Fitted to the 730 messages of Hackenburg et al."""
    length_power: Annotated[float, Field(ge=0, le=2)] = 1.11
    """The power of its length, up to 250 words, in a text's worth. Fitted to the 730 messages of Hackenburg et al."""
    credulity: Annotated[Share, Assumed(0.05, 0.25)] = 0.15
    """How much of the way to an item's side an agent goes when it meets a claim for the first time."""
    label_effect: Annotated[Share, Assumed(0.13, 0.5)] = 0.28
    """How much of its pull an item loses under a note that disputes it. After Martel and Rand (2024)."""
    confirmation_effect: Annotated[Share, Assumed(0, 0.26)] = 0.2
    """How much an item's pull grows under a note that confirms it. After DeVerna et al. (2024)."""
    prebunk_effect: Annotated[Share, Assumed(0.15, 0.4)] = 0.28
    """How much of its pull an item loses on a reader who was just warned against its side. After Lu et al. (2023)."""
    prebunk_half_life: Annotated[Positive, Assumed(7, 60)] = 14
    """The days in which a warning loses half of its effect. After Lu et al. (2023)."""
    upvotes_agreeing: _Uncertain = 0.94
    """The share of upvotes on an item whose side is the voter's own position. Fitted to Oswald et al. (2025)."""
    upvotes_opposed: _Uncertain = 0.33
    """The share of upvotes on an item 100 points from the voter's position. Fitted to Oswald et al. (2025)."""


class ExperienceSettings(Settings):
    """How an author's chance of writing changes after each thing that befalls its words: -0.2 is a fifth less."""

    reply: _Change = 0
    """The change in an author's chance of writing after a reply. Fitted to Oswald et al. (2025)."""
    low_score: _Change = 0
    """The change in an author's chance of writing after a score falls to 0. Fitted to Oswald et al. (2025)."""
    removal: Annotated[_Change, Assumed(-0.5, 0)] = -0.2
    """The change in an author's chance of writing after a moderator removes its post or comment."""
    note: Annotated[_Change, Assumed(-0.3, 0)] = -0.1
    """The change in an author's chance of writing after a moderator puts a note on its post or comment."""
    counter_speech: Annotated[_Change, Assumed(-0.3, 0)] = -0.1
    """The change in an author's chance of writing after a reply from a bot that does not take its side."""
    leaving: Annotated[Share, Assumed(0, 0.3)] = 0.1
    """The chance that an author leaves for good, as a share of the fall in its chance of writing."""
    half_life_days: Annotated[Positive, Assumed(1, 30)] = 7
    """The days in which half of a change in an author's chance of writing wears off."""


class Topic(Argued):
    """An opening post that is more than a sentence."""

    title: Text
    """Its title."""
    text: Text | None = None
    """Its body."""
    at: Whole | None = None
    """Post it once, before this tick. Default: at the start, and again whenever its thread closes."""


def _forum_topics(given: Any, info: ValidationInfo) -> Any:
    """Make a sentence the title of a topic. One with a colon, which YAML reads as a key, is refused as a sentence."""
    listed = given if isinstance(given, list | tuple) else read_topics(given, info)
    topics = [
        topic
        if isinstance(topic, Topic) or (isinstance(topic, dict) and topic.keys() & Topic.model_fields.keys())
        else {"title": read_topics([topic], info)[0]}
        for topic in listed
    ]
    return [topic for place, topic in enumerate(topics) if topic not in topics[:place]]


ForumTopics: TypeAlias = Annotated[
    tuple[Topic, ...], BeforeValidator(_forum_topics, json_schema_input_type=list[str | Topic] | Path)
]


def _in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _ticks(given: Any) -> Any:
    if given != "all" and (type(given) is not int or not 1 <= given <= MOST_TICKS):
        raise ValueError(f"should be a whole number from 1 up to {MOST_TICKS:,}, or `all`, not {given!r:.60}")
    return given


class Group(Settings):
    """Some of the agents: those that meet every key given. With no key, all of them."""

    agents: Annotated[tuple[str, ...], OneOrMore] = ()
    """Agents by id, such as `a3`."""
    traits: Annotated[tuple[str, ...], OneOrMore] = ()
    """Values of the `agents` table's `traits` that each must have, such as `tone=critical`."""
    share: Share = 1
    """A share of them, by a lot that is the same in every arm of a seed."""


class Community(Settings):
    """One community of the forum."""

    topics: ForumTopics = ()
    """Its opening posts, as in `forum.topics`."""
    members: Group = Group()
    """Whose feeds show it."""
    rules: Annotated[tuple[str, ...], OneOrMore] = ()
    """Its own rules, which writers are shown after `forum.rules`."""


class ForumSettings(Settings):
    """The simulated forum."""

    ticks: Annotated[int | Literal["all"], BeforeValidator(_ticks)] = 48
    """How many steps of time to run, up to a million. `all` runs to the corpus's last post."""
    tick_minutes: Annotated[Positive, Field(ge=0.01, le=10_080)] = 5
    """The length of a tick. Agents of one tick cannot see each other, so keep it short."""
    start: Annotated[datetime, AfterValidator(_in_utc)] | None = None
    """When the forum opens, in UTC. Default: halfway between the corpus's first and last post."""
    live_hours: Annotated[Positive, Field(le=100_000)] = 24
    """How long a thread stays open."""
    text: bool = True
    """With `false`, comments have no text and no model is called: the structure alone, in seconds."""
    topics: ForumTopics = ()
    """Opening posts, as sentences or a text file with one a line. Each is posted again when its thread closes."""
    communities: dict[str, Community] = {}
    """Communities by name. A corpus's own need no entry: its authors belong where they wrote."""
    rules: Annotated[tuple[str, ...], OneOrMore] = ()
    """The forum's rules, as sentences, which writers are shown. Nothing enforces them but an arm's moderators."""
    activity: Share | None = None
    """The mean share of agents that take a turn in a tick. Default: fitted to the corpus, else 0.05."""
    comment_rate: Share | None = None
    """The share of turns that write. Default: fitted to the corpus, else 0.3."""
    lurkers: Annotated[Share, Field(lt=1)] = 0.32
    """The share of agents from a table or `big_five` who only read. Fitted to Oswald et al. (2025)."""
    disagreement: Annotated[float, Field(ge=0.01, le=100)] = 3.9
    """The factor on the chance of a reply for 100 points of disagreement. Fitted to Oswald et al. (2025)."""
    post_rate: Share = 0
    """The share of writing turns that start a thread, where the policy is `fitted`."""
    newcomers: bool | None = None
    """Whether strangers arrive at the corpus's rate. Default: yes, unless `activity` or `population.size` is set."""
    feed: str = "hot"
    """The ranking: `hot`, `new`, `top`, `best`, `controversial`, `interest`, `follows`, or one from `plugins`."""
    feed_size: Count = 100
    """How many posts an agent can scroll through."""
    social_influence: Annotated[float, Field(ge=-10, le=10), Assumed(0, 0.5)] = 0
    """How far a visible score sways a vote, in log-odds for each doubling."""
    follow_rate: Annotated[Share, Assumed(0.01, 0.2)] = 0.05
    """The share of upvotes after which the voter follows the author, where the policy is `fitted`."""
    mute_rate: Annotated[Share, Assumed(0, 0.1)] = 0
    """The share of downvotes after which the voter mutes the author, where the policy is `fitted`."""
    remembered: Annotated[Whole, Field(le=50)] = 2
    """How many of its own latest comments an agent is reminded of when it writes."""
    stance: Literal["model", "classifier", "declared"] | None = None
    """What tells an item's side. Default: `model`, but `classifier` if that is local, and `declared` without text."""
    stance_classifier: Text = DEFAULT_CLASSIFIER
    """The zero-shot classifier of `stance: classifier`: a Hugging Face repository or a folder."""
    persuasion: PersuasionSettings = PersuasionSettings()
    experience: ExperienceSettings = ExperienceSettings()
