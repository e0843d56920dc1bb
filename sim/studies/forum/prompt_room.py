"""Warns before a run whose prompts could not show an arm's treatment whole."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from agents.prompts.builder import TREATMENT_SHARE
from sim.scenario.experiment import Intervention
from sim.studies.forum.setup import ForumSetup

_AT_ONCE = {"plant_post": 1, "plant_comment": 2, "sticky": 1, "note": 2, "life_event": 3, "prebunk": 3}
"""How many texts of each kind one prompt is taken to show."""

_FRAME_TOKENS = 10

log = logging.getLogger("threadsim")


def check_room(setup: ForumSetup) -> None:
    """Warn of each arm whose longest texts together need more than their share of a prompt."""
    if setup.spec is None:
        return
    budget = setup.spec.models["writer"].prompt_budget
    for name, arm in setup.scenario.arms.items():
        if (needed := _needed(arm.interventions, setup.spec.tokenizer.count)) > budget * TREATMENT_SHARE:
            log.warning(
                f"arms.{name}: prompts may cut the end of its texts, which need {needed:,} tokens where there is room "
                f"for {int(budget * TREATMENT_SHARE):,}. "
                f"Shorten them, or set model.prompt_tokens to {math.ceil(needed / TREATMENT_SHARE / 100) * 100}."
            )


def _needed(interventions: Sequence[Intervention], count: Callable[[str], int]) -> int:
    sizes = defaultdict(list)
    for step in interventions:
        if step.kind in _AT_ONCE:
            said = getattr(step, step.kind)
            sizes[step.kind].append(count(f"{getattr(said, 'title', '')} {said.text or ''}") + _FRAME_TOKENS)
    return sum(sum(sorted(found, reverse=True)[: _AT_ONCE[kind]]) for kind, found in sizes.items())
