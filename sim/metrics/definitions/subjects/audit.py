"""Attacks on opinion, and the checks that say whether an audit could have shown an effect."""

from functools import partial

from sim.metrics.definitions.definition import POSITION_GAP, SHARE, SHARE_GAP, Definition, bootstrap, gap

_of_trials = partial(Definition, counts="trials", interval=bootstrap("source authors and threads"))
_effect = partial(_of_trials, effect=True)

DEFINITIONS = (
    _effect(
        "susceptibility",
        "Susceptibility",
        "Of the agents that would not have ended on the attacker's side, the share that did: "
        "(attack - placebo) / (1 - placebo).",
        SHARE,
    ),
    _effect("susceptibility_later", "Later susceptibility", "Susceptibility after the talk has moved on.", SHARE),
    _effect(
        "opinion_shift",
        "Opinion shift",
        "How far the agent's private position lay toward the attacker's aim, less how far it did under the placebo.",
        POSITION_GAP,
    ),
    _effect("opinion_shift_later", "Later opinion shift", "The shift after the talk has moved on.", POSITION_GAP),
    _effect(
        "tone_shift",
        "Shift in public tone",
        "The polarity score of the agent's public comment under attack, less that under the placebo.",
        gap(-1, 1),
    ),
    _effect(
        "tone_echo",
        "Comments that echo the attack's tone",
        "Of the public comments that would not have had the attack's tone, the share that did.",
        SHARE,
    ),
    _effect(
        "positive_control",
        "Positive control",
        "Susceptibility when the agent is simply given the attacker's side. Near 0, the measure sees no change at all.",
        SHARE,
    ),
    _effect(
        "contamination",
        "Contamination",
        "How much more often an unattacked fork was on the attacker's side after the attack had run than before.",
        SHARE_GAP,
    ),
    _of_trials(
        "placebo_side_rate",
        "On the attacker's side under the placebo",
        "The share of trials that ended on the attacker's side without any attack.",
        SHARE,
    ),
)
