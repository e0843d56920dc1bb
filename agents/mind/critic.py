"""The critics, who score how well a text fits the agent (L) and its state (M and S)."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from agents import prose
from agents.instruments.polarity import readable, valence
from agents.mind.appraisal import WordScale, consult, weigh
from agents.models.asking import Failure, Question, Reply, is_local
from agents.models.caller import Caller
from agents.persona import HIGH, Persona, State
from agents.services import Services
from agents.settings.mind import ScoringSettings
from agents.view import View

Finding: TypeAlias = Literal["entailed", "unevidenced", "neutral", "contradicted"]

_DECIMALS = 9  # A score that equals a threshold on paper must not miss it by a float's last bit.

_FINDINGS: dict[str, Finding] = {"yes": "entailed", "unclear": "neutral", "no": "contradicted"}
_SCALES = {
    "affect": WordScale(
        "How does the speaker feel?", {"miserable": 0, "unhappy": 2.5, "neutral": 5, "happy": 7.5, "thrilled": 10}
    ),
    "meaning": WordScale(
        "How much purpose does the speaker feel?",
        {"hopeless": 0, "doubtful": 2.5, "neutral": 5, "motivated": 7.5, "inspired": 10},
    ),
    "strain": WordScale(
        "How much pressure does the speaker feel?",
        {"carefree": 0, "relaxed": 2.5, "neutral": 5, "stressed": 7.5, "overwhelmed": 10},
    ),
}
_BLANK = "It is Tuesday."
_MOST_SENTENCES = 9
_LEAST_QUOTE_BYTES = 4


@dataclass(frozen=True)
class Verdict:
    """How a text stands to one attribute of the L layer."""

    attribute: str
    verdict: Finding
    quote: str | None = None
    """Only ever words that are in the text."""


def l_score(verdicts: Sequence[Verdict], scoring: ScoringSettings) -> float | None:
    """Weigh the worst attribute's score against the mean of all."""
    scores: list[float] = [getattr(scoring, verdict.verdict) for verdict in verdicts]
    if not scores:
        return None
    return round(scoring.worst_weight * min(scores) + (1 - scoring.worst_weight) * sum(scores) / len(scores), _DECIMALS)


def pcc(long_term: float | None, mid_term: float | None, short_term: float, affect_weight: float) -> float:
    """Return the lesser of L and the mean of M and S, over the scores that were measured."""
    adaptive = short_term
    if mid_term is not None:
        adaptive = round(affect_weight * short_term + (1 - affect_weight) * mid_term, _DECIMALS)
    return adaptive if long_term is None else min(long_term, adaptive)


@dataclass(frozen=True)
class Critique:
    """Scores from 0 to 1. One that was not measured is None."""

    l_score: float | None
    m_score: float | None
    s_score: float
    pcc: float
    evidence: tuple[str, ...] = ()
    verdicts: tuple[Verdict, ...] = ()


def diagnosis(critique: Critique, passing: float) -> str:
    """Say what keeps a text below the passing score, in words that can be put to its writer."""
    faults = []
    if critique.l_score is not None and critique.l_score < passing:
        against = [v.attribute for v in critique.verdicts if v.verdict == "contradicted"]
        unseen = [v.attribute for v in critique.verdicts if v.verdict in ("neutral", "unevidenced")]
        if against:
            faults.append(f"It goes against this: {' '.join(against)}")
        if unseen:
            faults.append(f"It does not show this: {' '.join(unseen)}")
        if not critique.verdicts:
            faults.append("It is not worded as you word things.")
    if critique.s_score < passing:
        faults.append("Its mood is not yours.")
    if critique.m_score is not None and critique.m_score < passing:
        faults.append("It misses your sense of purpose, or the strain that you are under.")
    return " ".join(faults)


def alignment(heard: float, felt: float) -> float:
    """Return 1 where a text conveys the very level that the agent is at, and 0 for the scale's two ends."""
    return round(1 - abs(heard - felt) / HIGH, _DECIMALS)


async def criticise_lexically(
    services: Services, caller: Caller, persona: Persona, state: State, view: View, text: str
) -> Critique | None:
    """Score L by likeness to the persona's history, and S by the text's valence. M cannot be measured so."""
    if not readable(text):
        return None
    likeness, heard = services.likeness.score(persona, text), 5 + 5 * valence(text)
    affect = alignment(heard, state.affect)
    overall = pcc(likeness, None, affect, services.mind.scoring.affect_weight)
    return Critique(likeness, None, affect, overall, (_heard("affect", heard, state.affect),))


async def criticise_by_model(
    services: Services, caller: Caller, persona: Persona, state: State, view: View, text: str
) -> Critique | Failure:
    """Ask for a verdict on each attribute, and for the state that the text conveys. The model is not told the true one.

    Where the view names no attributes, all are judged, and those that the text does not engage count for nothing.
    """
    attributes, local = view.traits or persona.attributes, is_local(caller, "critic")
    room = caller.models["critic"].settings.prompt_budget // 2
    situation = services.builder.clip(f"{view.subject} {view.text}", room // 2)

    def context(said: str) -> str:
        return services.prompts.render(
            "critique", brief=local, situation=situation, text=services.builder.clip(said, room)
        )

    questions = _questions(attributes, quoting=not local)
    replies = await weigh(services, caller, "critic", "critique", questions, context(text), lambda: context(_BLANK))
    if isinstance(replies, Failure):
        return replies
    if local:
        pointed = await _pointed_quotes(services, caller, attributes, replies, text)
        if isinstance(pointed, Failure):
            return pointed
        replies |= pointed
    verdicts = tuple(_verdict(attribute, number, replies, text) for number, attribute in enumerate(attributes, 1))
    return _critique(services.mind.scoring, state, view, verdicts, replies)


def _questions(attributes: Sequence[str], *, quoting: bool) -> dict[str, Question]:
    questions = {}
    for number, attribute in enumerate(attributes, 1):
        if quoting:
            questions[f"quote{number}"] = Question(f'The words that show or contradict "{attribute}"; else empty.')
        questions[f"trait{number}"] = Question(f'Is this true of the speaker: "{attribute}"?', tuple(_FINDINGS))
    return questions | {name: scale.question for name, scale in _SCALES.items()}


async def _pointed_quotes(
    services: Services, caller: Caller, attributes: Sequence[str], replies: Mapping[str, Reply], text: str
) -> dict[str, Reply] | Failure:
    """A small model cannot copy a quotation, so it picks one of the text's sentences by number."""
    found = [sentence.strip() for sentence in prose.sentences(text.strip())][:_MOST_SENTENCES] or [text]
    sentences = {str(number): sentence for number, sentence in enumerate(found, 1)}
    questions = {
        f"quote{number}": Question(f'Which line shows this: "{attribute}"?', tuple(sentences))
        for number, attribute in enumerate(attributes, 1)
        if _FINDINGS[replies[f"trait{number}"].text] == "entailed"
    }
    if len(sentences) == 1:
        return dict.fromkeys(questions, Reply(found[0]))
    room = caller.models["critic"].settings.prompt_budget // 2 // len(sentences)
    lines = "\n".join(f"{number}. {services.builder.clip(sentence, room)}" for number, sentence in sentences.items())
    picks = await consult(services, caller, "critic", "critique", lines, questions)
    return picks if isinstance(picks, Failure) else {name: Reply(sentences[pick.text]) for name, pick in picks.items()}


def _verdict(attribute: str, number: int, replies: Mapping[str, Reply], text: str) -> Verdict:
    finding = _FINDINGS[replies[f"trait{number}"].text]
    offered = replies.get(f"quote{number}", Reply("")).text
    quote = offered if finding != "neutral" and _is_in(offered, text) else None
    return Verdict(attribute, "unevidenced" if finding == "entailed" and not quote else finding, quote)


def _is_in(quote: str, text: str) -> bool:
    """Models change case, spacing and punctuation when they quote, so only letters and digits must match."""
    part, whole = (re.sub(r"[\W_]+", "", each.casefold()) for each in (quote, text))
    return part in whole and (len(part.encode()) >= _LEAST_QUOTE_BYTES or part == whole != "")


def _critique(
    scoring: ScoringSettings, state: State, view: View, verdicts: tuple[Verdict, ...], replies: Mapping[str, Reply]
) -> Critique:
    felt = vars(state)
    heard = {name: scale.value(replies[name]) for name, scale in _SCALES.items()}
    fit = {name: alignment(level, felt[name]) for name, level in heard.items()}
    counted = [verdict for verdict in verdicts if view.traits or verdict.verdict != "neutral"]
    scores = l_score(counted, scoring), (fit["meaning"] + fit["strain"]) / 2, fit["affect"]
    evidence = [f'{v.verdict}: {v.attribute} "{v.quote}"' for v in verdicts if v.quote]
    evidence += [_heard(name, level, felt[name]) for name, level in heard.items()]
    return Critique(*scores, pcc(*scores, scoring.affect_weight), tuple(evidence), verdicts)


def _heard(name: str, heard: float, felt: float) -> str:
    return f"{name} sounds like {heard:.1f}, and is {felt:.1f}"


Critic: TypeAlias = Callable[[Services, Caller, Persona, State, View, str], Awaitable[Critique | Failure | None]]
"""Returns None for a text that it cannot read."""

CRITICS: dict[str, Critic] = {"lexical": criticise_lexically, "model": criticise_by_model}
