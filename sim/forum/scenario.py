"""The sections that a forum reads."""

from typing import Annotated

from sim.analysis.settings import AnalysisSettings
from sim.audit.settings import AttackedScenario
from sim.forum.interventions.keys import Arms, Survey
from sim.forum.settings import ForumSettings
from storage.config.base import OneOrMore, Operational


class ForumScenario(AttackedScenario):
    """A scenario with a forum."""

    forum: ForumSettings = ForumSettings()
    arms: Arms = {}
    """A forum's arms by name; the first is the control. Default: `clean`; with `noise` also `placebo` and `attack`."""
    surveys: Annotated[tuple[Survey, ...], OneOrMore] = ()
    """Questions to a forum's agents."""
    analysis: Annotated[AnalysisSettings, Operational] = AnalysisSettings()
