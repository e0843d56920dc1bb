"""One arm's interventions, at work on its forum."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from agents.instruments.codes.words import any_of
from agents.persona.cast import Cast
from sim.forum.platform.actions import Action
from sim.forum.platform.groups import lot, members
from sim.forum.platform.timeline import Clock
from sim.forum.platform.world import Comment, Forum, Item, Thread, wording
from sim.scenario.experiment import FirstVote, Intervention, PlantComment, PlantPost, Prebunk, Rule
from storage.schemas.forum import INTERVENTIONS, VOTES
from storage.tables import Row, Table

EXPERIMENTER = "xplanted"
_EVERY_ITEM = Rule()


def planted_posts(interventions: Sequence[Intervention], clock: Clock) -> dict[int, Thread]:
    """Return the posts that an arm plants, by their intervention's place."""
    planned = [(place, i.at, i.plant_post) for place, i in enumerate(interventions) if i.plant_post]
    return {place: _post(f"planted{n}", plan, clock.time(at)) for n, (place, at, plan) in enumerate(planned, 1)}


def _post(name: str, plan: PlantPost, now: int) -> Thread:
    said = plan.title, plan.text, "planted"
    return Thread(name, plan.community, EXPERIMENTER, now, *said, claim=plan.claim, side=plan.side)


def _comment(name: str, post_id: str, plan: PlantComment, now: int) -> Comment:
    return Comment(name, post_id, None, EXPERIMENTER, now, plan.text, "planted", claim=plan.claim, side=plan.side)


class Treatment:
    """Acts at the start of each tick. It draws only lots, so one that touches nothing changes nothing."""

    def __init__(self, interventions: Sequence[Intervention], forum: Forum, clock: Clock, cast: Cast, seed: int):
        self._interventions = interventions
        self._forum = forum
        self._clock = clock
        self._cast = cast
        self._seed = seed
        self._posts = planted_posts(interventions, clock)
        self._caught: defaultdict[tuple[int, int], list[Item]] = defaultdict(list)
        self._rows: list[tuple[Table, Row]] = []

    def feed(self, tick: int) -> str | None:
        """Return the feed that an intervention has set, if one has."""
        return next((i.feed for i in self._in_force(tick) if i.feed), None)

    def scores_shown(self, tick: int) -> bool:
        """Say whether readers see scores."""
        return not next((i.hide_scores for i in self._in_force(tick) if i.hide_scores is not None), False)

    async def act(self, tick: int, forum: Forum) -> list[Action]:
        """Return the posts and comments to plant."""
        posts = {place: post for place, post in self._posts.items() if self._interventions[place].at == tick}
        planted: list[tuple[int, Item]] = list(posts.items())
        for place, intervention in self._beginning(tick):
            if plan := intervention.plant_comment:
                for post_id in self._threads_for(plan, [*forum.threads.values(), *posts.values()]):
                    name, now = f"{EXPERIMENTER}{place}_{post_id}", self._clock.time(tick) + 1
                    planted.append((place, _comment(name, post_id, plan, now)))
        for place, item in planted:
            self._log(place, item)
        return [item for _, item in planted]

    def life_events(self, tick: int) -> dict[str, list[str]]:
        """Return what happens to each agent."""
        events = defaultdict(list)
        for place, intervention in self._beginning(tick):
            if event := intervention.life_event or intervention.prebunk:
                for agent in members(event.group, self._cast, self._seed, "life event"):
                    events[agent].append(event.text)
                    self._log(place, None, agent)
        return events

    def warnings(self, tick: int) -> Iterator[tuple[Prebunk, list[str]]]:
        """Yield each prebunk that is given in a tick, with the agents who get it."""
        for _, intervention in self._beginning(tick):
            if prebunk := intervention.prebunk:
                yield prebunk, members(prebunk.group, self._cast, self._seed, "life event")

    def enforce(self, tick: int) -> None:
        """Cast first votes, and let the moderators act."""
        added, judged = self._forum.take_news()
        for place, intervention in enumerate(self._interventions):
            if not intervention.in_force(tick):
                continue
            if intervention.first_vote:
                self._vote_first(place, intervention.first_vote, added)
            elif intervention.ban and intervention.ban.group:
                if tick == intervention.at:
                    self._ban(place, members(intervention.ban.group, self._cast, self._seed, "ban"))
            elif intervention.rule or intervention.note:
                self._moderate(place, tick, self._all_items() if tick == intervention.at else [*added, *judged])

    def take_rows(self) -> list[tuple[Table, Row]]:
        """Return the record of what was done since the last call."""
        rows = self._rows
        self._rows = []
        return rows

    def _beginning(self, tick: int) -> list[tuple[int, Intervention]]:
        return [(place, i) for place, i in enumerate(self._interventions) if i.at == tick]

    def _in_force(self, tick: int) -> list[Intervention]:
        """Return those that hold, the latest to begin first."""
        return sorted((i for i in self._interventions if i.in_force(tick)), key=lambda i: i.at)[::-1]

    def _threads_for(self, plan: PlantComment, threads: Iterable[Thread]) -> list[str]:
        names = [thread.post_id for thread in threads if plan.post in (None, thread.post_id) and not thread.removed]
        names.sort(key=lambda name: lot(self._seed, name, "plant"))
        return names[: math.ceil(round(plan.share * len(names), 9))]

    def _vote_first(self, place: int, vote: FirstVote, added: Iterable[Item]) -> None:
        for item in added:
            if (
                vote.items in ("both", "comments" if item.comment_id else "posts")
                and vote.post in (None, item.post_id)
                and lot(self._seed, item.comment_id or item.post_id, "first vote") < vote.share
                and self._forum.shows(item)
                and self._forum.vote("", item, vote.value)
            ):
                self._log(place, item)
                named = {"agent_id": EXPERIMENTER, "post_id": item.post_id, "comment_id": item.comment_id}
                self._rows.append((VOTES, named | {"value": vote.value}))

    def _all_items(self) -> Iterator[Item]:
        for thread in self._forum.threads.values():
            yield thread
            yield from thread.comments

    def _moderate(self, place: int, tick: int, items: Iterable[Item]) -> None:
        intervention = self._interventions[place]
        rule = intervention.rule or _EVERY_ITEM
        self._caught[place, tick + rule.delay] += [
            item for item in items if (intervention.rule or not item.comment_id) and self._catches(rule, item)
        ]
        for item in self._caught.pop((place, tick), ()):
            if intervention.ban and item.author_id:
                self._ban(place, [item.author_id], item)
            elif intervention.remove and self._forum.shows(item):
                item.removed = True
                self._log(place, item)
            elif intervention.note and self._forum.shows(item) and intervention.note.text not in item.notes:
                item.notes += (intervention.note.text,)
                self._log(place, item)

    def _catches(self, rule: Rule, item: Item) -> bool:
        return (
            (not rule.origin or item.origin in rule.origin)
            and rule.claim in (None, item.claim)
            and rule.side in (None, item.leaning)
            and (rule.score_below is None or item.score < rule.score_below)
            and (rule.reports is None or item.reports >= rule.reports)
            and (rule.polarity_below is None or (item.polarity is not None and item.polarity < rule.polarity_below))
            and (not rule.code or item.has_code(rule.code, rule.code_above))
            and (not rule.words or bool(any_of(rule.words).search(wording(item))))
            and lot(self._seed, item.comment_id or item.post_id, "caught") < rule.share
        )

    def _ban(self, place: int, authors: Iterable[str], because: Item | None = None) -> None:
        for author in authors:
            if author not in self._forum.banned:
                self._forum.banned.add(author)
                self._log(place, because, author)

    def _log(self, place: int, item: Item | None, agent: str | None = None) -> None:
        row: Row = {"kind": self._interventions[place].kind, "intervention": place, "agent_id": agent}
        self._rows.append(
            (INTERVENTIONS, row | ({"post_id": item.post_id, "comment_id": item.comment_id} if item else {}))
        )
