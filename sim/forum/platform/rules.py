"""Which posts and comments a moderator's or a bot's rule takes."""

from agents.instruments.codes.words import any_of
from sim.forum.platform.groups import lot
from sim.forum.platform.world import Item, wording
from sim.scenario.treatments import Rule


def catches(rule: Rule, item: Item, seed: int) -> bool:
    """Say whether an item meets every key of a rule."""
    return (
        (not rule.origin or item.origin in rule.origin)
        and rule.claim in (None, item.claim)
        and rule.side in (None, item.leaning)
        and (rule.score_below is None or item.score < rule.score_below)
        and (rule.reports is None or item.reports >= rule.reports)
        and (rule.polarity_below is None or (item.polarity is not None and item.polarity < rule.polarity_below))
        and (not rule.code or item.has_code(rule.code, rule.code_above))
        and (not rule.words or bool(any_of(rule.words).search(wording(item))))
        and lot(seed, item.comment_id or item.post_id, "caught") < rule.share
    )
