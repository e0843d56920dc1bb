"""The critics, who score how well a text fits the agent (L) and its state (M and S)."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TypeAlias

from agents import prose
from agents.instruments.polarity import readable, valence
from agents.mind.appraisal import WordScale, consult, weigh
from agents.mind.drafts import Critique, Finding, Verdict, alignment, l_score, pcc
from agents.models.asking import Failure, Question, Reply, is_local
from agents.models.caller import Caller
from agents.persona import Persona
from agents.persona.state import State
from agents.services import Services
from agents.settings.mind import ScoringSettings
from agents.view import View

Critic: TypeAlias = Callable[[Services, Caller, Persona, State, View, str], Awaitable[Critique | Failure | None]]
"""Returns None for a text that it cannot read."""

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


CRITICS: dict[str, Critic] = {"lexical": criticise_lexically, "model": criticise_by_model}
