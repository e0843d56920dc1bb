"""An agent's position on a claim, from 0 (against) to 100 (for): asked for in private, and told in words."""

import math
from bisect import bisect_left

from agents.mind.scales import WordScale, consult
from agents.models.asking import Failure, Question, Reply, is_local
from agents.models.caller import Caller
from agents.services import Services
from agents.settings.beliefs import BELIEVES_ABOVE

PASSING_ON = "Bring this idea up in what you write."

_STEPS = {str(point): float(point) for point in range(0, 101, 10)}
_YES_OR_NO = ("yes", "no")
_LEAST_LIKELIHOOD = 1e-6
_BOUNDS = (12.5, 29.9, 44.9, BELIEVES_ABOVE, 70, 87.5)
_STANCES = (
    "You strongly disagree with",
    "You disagree with",
    "You lean against",
    "You are undecided about",
    "You lean towards",
    "You agree with",
    "You strongly agree with",
)


def in_words(statement: str, position: float) -> str:
    """Tell an agent where it stands, in one sentence. Small models ignore numbers, and echo words like "claim"."""
    return f'{_STANCES[bisect_left(_BOUNDS, position)]} this idea: "{statement}"'


async def ask_position(
    services: Services, caller: Caller, purpose: str, context: str, statement: str
) -> float | Failure:
    """Ask the writer's model where the person of `context` stands on a statement.

    A server picks one of eleven steps, in one call. A small local model says "yes" to most things, so it is asked
    both whether it agrees and whether it disagrees. Its liking for "yes" adds to both log-odds, and drops out of
    their difference.
    """
    claim = f'The claim: "{statement}"'
    if is_local(caller, "writer"):
        sides = {verb: Question(f"{claim} Do you {verb} with it?", _YES_OR_NO) for verb in ("agree", "disagree")}
        replies = await consult(services, caller, "writer", purpose, context, sides)
        return replies if isinstance(replies, Failure) else _balance(replies["agree"], replies["disagree"])
    scale = WordScale(f"{claim} Where do you stand, from 0 (fully disagree) to 100 (fully agree)?", _STEPS)
    replies = await consult(services, caller, "writer", purpose, context, {"position": scale.question})
    return replies if isinstance(replies, Failure) else scale.value(replies["position"])


def _balance(agree: Reply, disagree: Reply) -> float:
    return 100 / (1 + math.exp((_log_odds(disagree) - _log_odds(agree)) / 2))


def _log_odds(reply: Reply) -> float:
    yes, no = (max(weight, _LEAST_LIKELIHOOD) for weight in reply.weights)
    return math.log(yes / no)
