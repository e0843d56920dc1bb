"""Beliefs in a forum. NAME is a claim. A row's `instrument` says whether the fitted rule or a model moved them."""

from functools import partial

from sim.metrics.definitions.definition import CORRELATION, OVER_SEEDS, POSITION, POSITION_GAP, SHARE, Definition

_of_a_seed = partial(Definition, interval=OVER_SEEDS)

DEFINITIONS = (
    _of_a_seed(
        "belief_NAME",
        "Mean position on 'NAME'",
        "The mean position of the agents who have met the claim, from 0 (against) to 100 (for).",
        POSITION,
        "agents with a position",
    ),
    _of_a_seed(
        "belief_sd_NAME",
        "Spread of positions on 'NAME'",
        "The standard deviation of those positions: 0 is consensus, and 50 is two equal camps at the extremes.",
        POSITION_GAP,
        "agents with a position",
    ),
    _of_a_seed(
        "aware_NAME", "Share who have met 'NAME'", "The share of all agents who have a position on it.", SHARE, "agents"
    ),
    _of_a_seed(
        "believes_NAME",
        "Share who believe 'NAME'",
        "The share of all agents whose position on it is above 55.",
        SHARE,
        "agents",
    ),
    _of_a_seed(
        "repeated_NAME",
        "Share who have repeated 'NAME'",
        "The share of all agents who have so far written a post or a comment on it while they believed it.",
        SHARE,
        "agents",
    ),
    _of_a_seed(
        "echo_NAME",
        "Echo chamber on 'NAME'",
        "The correlation, over what agents read, of an item's side with its reader's starting position. At 0, "
        "everybody hears the same mix, and at 1 only their own side.",
        CORRELATION,
        "pairs of a reader and an item",
        effect=True,
    ),
)
