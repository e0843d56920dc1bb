"""The sections that a forum reads."""

from collections.abc import Iterator
from typing import Annotated

from sim.analysis.contrasts import AnalysisSettings
from sim.audit.settings import AttackedScenario
from sim.forum.interventions import ArmSettings, Step
from sim.forum.settings import ForumSettings
from sim.forum.surveys import Survey
from storage.config.base import Label, OneOrMore, Operational, Settings


class ForumScenario(AttackedScenario):
    """A scenario with a forum."""

    forum: ForumSettings = ForumSettings()
    arms: dict[Label, ArmSettings] = {}
    """A forum's arms by name; the first is the control. Default: `clean`; with `noise` also `placebo` and `attack`."""
    surveys: Annotated[tuple[Survey, ...], OneOrMore] = ()
    """Questions to a forum's agents."""
    analysis: Annotated[AnalysisSettings, Operational] = AnalysisSettings()

    @property
    def stance(self) -> str:
        """`forum.stance`, or its default."""
        if not (self.forum.text and self.claims):
            return "declared"
        local = self.models["stance"].provider == "local" and "stance" not in self.roles
        return self.forum.stance or ("classifier" if local else "model")

    def written(self) -> Iterator[tuple[str, Settings, bool]]:
        """Yield the topics and the interventions, each with its dotted key and whether it starts threads."""
        for place, topic in enumerate(self.forum.topics):
            yield f"forum.topics.{place}", topic, True
        for name, community in self.forum.communities.items():
            for place, topic in enumerate(community.topics):
                yield f"forum.communities.{name}.topics.{place}", topic, True
        for key, step in self.steps():
            yield key, step.intervention, step.intervention.starts_threads()

    def steps(self) -> Iterator[tuple[str, Step]]:
        """Yield the interventions of all arms, each with its dotted key."""
        for name, arm in self.arms.items():
            for place, step in enumerate(arm.interventions):
                yield f"arms.{name}.{place}.{step.kind}", step

    def feeds(self) -> dict[str, str]:
        """Return the feeds that it names, by their dotted keys."""
        return {"forum.feed": self.forum.feed} | {key: step.feed for key, step in self.steps() if step.feed is not None}
