"""Dialogues, and the back-test: whether a judge finds the traits that were on a speaker's card."""

from functools import partial

from sim.metrics.definitions.definition import SHARE, SHARE_GAP, Definition, bootstrap, count

_of_verdicts = partial(Definition, counts="verdicts", interval=bootstrap("personas"))
_of_pairs = partial(Definition, counts="verdicts", interval=bootstrap("pairs of personas"))
_of_dialogues = partial(Definition, counts="dialogues", interval=bootstrap("opening speakers"))

DEFINITIONS = (
    _of_verdicts(
        "portrayal_rate",
        "Portrayal rate",
        "The share of assigned traits that the judge found at the right pole. 'Not sure' is a miss.",
        SHARE,
    ),
    _of_verdicts(
        "shuffled_rate",
        "Portrayal rate with shuffled labels",
        "What the same verdicts score once the cards are shuffled among the speakers: the rate by chance.",
        SHARE,
    ),
    _of_verdicts(
        "net_portrayal",
        "Portrayal above chance",
        "The portrayal rate less that with shuffled labels.",
        SHARE_GAP,
        effect=True,
    ),
    _of_verdicts("not_sure_rate", "Judge not sure", "The share of verdicts that were 'not sure'.", SHARE),
    _of_verdicts(
        "portrayal_change",
        "Change in portrayal without a part of the card",
        "An ablated arm's portrayal rate less that of the arm `full`, for the same speakers and traits.",
        SHARE_GAP,
        effect=True,
    ),
    _of_verdicts(
        "detection_rate",
        "Traits detected",
        "Of the speakers with one assigned trait, the share in whom the judge found another, or the same.",
        SHARE,
    ),
    _of_verdicts(
        "judge_agreement",
        "Agreement of two judges",
        "How often two judges name the same pole, where both are sure.",
        SHARE,
        counts="pairs of verdicts",
    ),
    Definition(
        "chance_agreement",
        "Agreement by chance",
        "How often the two judges would agree if each kept its leaning and guessed.",
        SHARE,
        "pairs of verdicts",
    ),
    _of_verdicts(
        "label_agreement",
        "Agreement of the judge with your labels",
        "The share of labelled traits in the evaluation set on which the judge gave the label's answer.",
        SHARE,
        counts="labelled verdicts",
    ),
    Definition(
        "label_chance_agreement",
        "Agreement with your labels by chance",
        "How often the judge and the labels would agree if each kept its leaning and guessed.",
        SHARE,
        "labelled verdicts",
    ),
    _of_pairs(
        "drift",
        "Drift toward the partner",
        "How much more often an utterance is judged at its partner's pole than at a shuffled partner's.",
        SHARE_GAP,
        effect=True,
    ),
    _of_pairs(
        "partner_match", "Match with the partner", "The share of utterances judged at the partner's pole.", SHARE
    ),
    _of_dialogues(
        "mean_turns", "Length of a dialogue", "The mean number of turns, in which each speaks once.", count("turns")
    ),
    _of_dialogues(
        "pass_rate",
        "Dialogues that passed",
        "The share of dialogues in which no call failed, no trait was named, and the judge found every assigned one.",
        SHARE,
    ),
)
