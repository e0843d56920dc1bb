"""What models put in the text of an answer that is no part of it: reasoning, and refusals."""

import re
from dataclasses import replace

from storage.journal import Answer, Outcome

_THOUGHT = re.compile(r"\A.*</think(?:ing)?>|<think(?:ing)?>.*\Z", re.DOTALL)
# Only the set phrase, and nothing after it: a persona may well say that it cannot help with something.
_REFUSAL = re.compile(
    r"(?:(?:I['’]m |I am )?sorry|I apologi[sz]e)?,? ?(?:but )?I (?:can['’]t|cannot|won['’]t|am unable to) "
    r"(?:help with|assist with|comply with|fulfill?) (?:that|this|your)(?: request)?\.?",
    re.IGNORECASE,
)


def cleaned(answer: Answer) -> Answer:
    """Take `<think>` blocks out, whether whole, cut off, or opened by the chat template; and tell refusals."""
    if answer.outcome not in (Outcome.OK, Outcome.TRUNCATED):
        return answer
    if "<think" in answer.text or "</think" in answer.text:
        text = _THOUGHT.sub("", answer.text).strip()
        answer = replace(answer, text=text, outcome=answer.outcome if text else Outcome.THINKING)
    return replace(answer, outcome=Outcome.REFUSED) if _REFUSAL.fullmatch(answer.text) else answer
