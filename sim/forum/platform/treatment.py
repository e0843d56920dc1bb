"""One arm's interventions, at work on its forum."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from agents.persona.cast import Cast
from sim.forum.platform.actions import Action, Annotate, Banish, Remove, Vote
from sim.forum.platform.groups import lot, members
from sim.forum.platform.ledger import Ledger
from sim.forum.platform.plantings import is_experimenter
from sim.forum.platform.rules import catches
from sim.forum.platform.world import Forum, Item
from sim.scenario.experiment import Intervention
from sim.scenario.forum import Group
from sim.scenario.treatments import FirstVote, Prebunk, Rule

_EVERY_ITEM = Rule()


class Treatment:
    """Acts at the start of each tick. It draws only lots, so one that touches nothing changes nothing."""

    def __init__(self, interventions: Sequence[Intervention], forum: Forum, cast: Cast, seed: int) -> None:
        self.ledger = Ledger(interventions, cast, seed)
        self._interventions = interventions
        self._forum = forum
        self._cast = cast
        self._seed = seed
        self._caught: defaultdict[tuple[int, int], list[Item]] = defaultdict(list)
        displays = [(place, i) for place, i in enumerate(interventions) if i.kind in ("feed", "hide_scores")]
        self._displays = sorted(displays, key=lambda placed: placed[1].at)

    def display(self, tick: int, agent: str) -> tuple[str | None, bool]:
        """Return a visitor's feed, if one is set, and whether it sees scores. The latest to begin holds."""
        feed, hidden = None, False
        for place, step in self._displays:
            if step.in_force(tick) and self.ledger.treats(place, agent):
                feed = step.feed or feed
                hidden = hidden if step.hide_scores is None else step.hide_scores
        return feed, not hidden

    def life_events(self, tick: int) -> dict[str, list[str]]:
        """Return what happens to each agent."""
        events = defaultdict(list)
        for place, intervention in self._beginning(tick):
            if event := intervention.life_event or intervention.prebunk:
                for agent in self._treated(place, event.group, "life event"):
                    events[agent].append(event.text)
                    self.ledger.log(place, None, agent)
        return events

    def warnings(self, tick: int) -> Iterator[tuple[Prebunk, list[str]]]:
        """Yield each prebunk that is given in a tick, with the agents who get it."""
        for place, intervention in self._beginning(tick):
            if prebunk := intervention.prebunk:
                yield prebunk, self._treated(place, prebunk.group, "life event")

    def enforce(self, tick: int, added: Sequence[Item], judged: Sequence[Item]) -> Iterator[Action]:
        """Yield first votes and the moderators' acts. Each must be applied before the next is asked for.

        What moderators caught before `until`, they deal with after it.
        """
        for place, step in enumerate(self._interventions):
            if step.first_vote and step.in_force(tick):
                yield from self._vote_first(place, step.first_vote, added)
            elif step.ban and step.ban.group:
                if tick == step.at:
                    yield from self._ban(place, self._treated(place, step.ban.group, "ban"))
            elif step.remove or step.ban or step.note:
                if step.in_force(tick):
                    self._catch(place, tick, self._forum.items() if tick == step.at else [*added, *judged])
                yield from self._moderate(place, self._caught.pop((place, tick), ()))

    def _beginning(self, tick: int) -> list[tuple[int, Intervention]]:
        return [(place, i) for place, i in enumerate(self._interventions) if i.at == tick]

    def _treated(self, place: int, group: Group, purpose: str) -> list[str]:
        return [agent for agent in members(group, self._cast, self._seed, purpose) if self.ledger.treats(place, agent)]

    def _vote_first(self, place: int, vote: FirstVote, added: Iterable[Item]) -> Iterator[Action]:
        for item in added:
            if (
                vote.items in ("both", "comments" if item.comment_id else "posts")
                and vote.post in (None, item.post_id)
                and lot(self._seed, item.comment_id or item.post_id, "first vote") < vote.share
                and self._forum.shows(item)
                and self.ledger.treats(place, item)
                and self._forum.allows("vote", "", item)
            ):
                self.ledger.log(place, item)
                yield Vote("", item, vote.value)

    def _catch(self, place: int, tick: int, items: Iterable[Item]) -> None:
        given = self._interventions[place].rule
        rule = given or _EVERY_ITEM
        caught = (item for item in items if (given or not item.comment_id) and catches(rule, item, self._seed))
        self._caught[place, tick + rule.delay] += [item for item in caught if self.ledger.treats(place, item)]

    def _moderate(self, place: int, items: Iterable[Item]) -> Iterator[Action]:
        intervention = self._interventions[place]
        for item in items:
            if intervention.ban and item.author_id and not is_experimenter(item.author_id):
                yield from self._ban(place, [item.author_id], item)
            elif intervention.remove and self._forum.shows(item):
                yield Remove(item)
                self.ledger.log(place, item)
            elif intervention.note and self._forum.shows(item) and intervention.note.text not in item.notes:
                yield Annotate(item, intervention.note.text)
                self.ledger.log(place, item)

    def _ban(self, place: int, authors: Iterable[str], because: Item | None = None) -> Iterator[Action]:
        for author in authors:
            if author not in self._forum.banned:
                yield Banish(author)
                self.ledger.log(place, because, author)
