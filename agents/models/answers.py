"""Takes out of an answer what is no part of it, and tells the answers that only seem to be one."""

from dataclasses import replace

from agents.models.chat import Request
from agents.models.reasoning import deliberates, unwrapped, without_reasoning
from agents.models.refusals import is_refusal
from storage.journal import Answer, Outcome

LONGEST_ANSWER = 20_000
"""Characters, unless `max_tokens` allows for more."""
_CHARACTERS_A_TOKEN = 16
_KEPT_OF_A_RUNAWAY = 300


def cleaned(answer: Answer, request: Request) -> Answer:
    """Return an answer without reasoning and wrappers, and with the outcome that its text deserves."""
    if answer.outcome in (Outcome.OK, Outcome.TRUNCATED) and not request.options:
        answer = _read(answer, free_text=not request.schema)
    if len(answer.text) > max(LONGEST_ANSWER, _CHARACTERS_A_TOKEN * request.max_tokens):
        return replace(answer, outcome=Outcome.MALFORMED, text=answer.text[:_KEPT_OF_A_RUNAWAY])
    return answer


def _read(answer: Answer, *, free_text: bool) -> Answer:
    cut_off = answer.outcome is Outcome.TRUNCATED
    text = answer.text if answer.text.startswith("{") else without_reasoning(answer.text)
    untagged = cut_off and free_text and text == answer.text and deliberates(text)
    if untagged or (answer.text and not text):
        return replace(answer, outcome=Outcome.THINKING, text="")
    if (inner := unwrapped(text) if free_text else text) is None:
        return replace(answer, outcome=Outcome.TRUNCATED if cut_off else Outcome.MALFORMED, text="")
    if is_refusal(inner):
        return replace(answer, outcome=Outcome.REFUSED, text=inner)
    return answer if inner == answer.text else replace(answer, text=inner)
