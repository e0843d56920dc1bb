"""Reads a server's chat completion: its text, how it ended, and the tokens that it took."""

import re
from typing import Any

from agents.models.served.http import Response
from agents.models.tokens import typical_tokens
from storage.journal import Answer, Outcome

_CONTEXT_STEP, _CLEARLY_MORE = 512, 1.1
_WHOLE = re.compile(r"$|stop|eos|end|complete|finish|normal|tool|function", re.IGNORECASE)
_CUT_OFF = re.compile(r"length|max_\w*tokens|context_window", re.IGNORECASE)
_FILTERED = re.compile(r"filter|safety|refus|prohibited|block|recitation|guardrail|sensitive|spii", re.IGNORECASE)


def read_completion(response: Response, estimate: int) -> Answer:
    """Return the answer in a response. `estimate` stands in for the tokens read, if the server counts none."""
    try:
        choice = response.body["choices"][0]
        reason = str(choice.get("finish_reason") or "")
        message = choice.get("message") or {} if reason else choice["message"]
        text = response.masked(_text(message.get("content") or "").strip())
    except (LookupError, TypeError, AttributeError):
        return Answer(Outcome.MALFORMED, latency=response.seconds)
    usage = response.body.get("usage")
    read, written = tokens_used(usage)
    read, written = read or estimate, written or typical_tokens(text)
    if _prompt_was_cut(response, read, estimate):
        outcome, text = Outcome.OVERFLOW, f"Ollama has cut the prompt to its context of {read:,} tokens"
    elif message.get("refusal") or _FILTERED.search(reason):
        outcome = Outcome.REFUSED
    elif choice.get("error") or not (_WHOLE.match(reason) or _CUT_OFF.search(reason)):
        outcome, text = Outcome.ERROR, response.masked(f"The answer broke off with finish_reason {reason!r:.60}")
    elif not text and (message.get("reasoning") or message.get("reasoning_content") or _reasoned(usage)):
        outcome = Outcome.THINKING
    elif _CUT_OFF.search(reason):
        outcome = Outcome.TRUNCATED
    else:
        outcome = Outcome.OK if text else Outcome.EMPTY
    return Answer(outcome, text, read, written, response.seconds)


def tokens_used(usage: Any) -> tuple[int, int]:
    """Return the tokens read and written; 0 where unknown. Some servers show thinking only in the total."""
    read = _count(usage, "prompt_tokens")
    return read, max(_count(usage, "completion_tokens"), _count(usage, "total_tokens") - read if read else 0)


def _prompt_was_cut(response: Response, read: int, estimate: int) -> bool:
    """Ollama cuts a prompt to its context and answers. The only sign is a round count, well below the prompt's."""
    from_ollama = response.body.get("system_fingerprint") == "fp_ollama"
    return from_ollama and read % _CONTEXT_STEP == 0 and estimate > _CLEARLY_MORE * read


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "".join(part.get("text") or "" for part in content if part.get("type") in (None, "text", "output_text"))


def _reasoned(usage: Any) -> bool:
    hidden = tokens_used(usage)[1] > _count(usage, "completion_tokens")
    return hidden or (
        isinstance(usage, dict) and _count(usage.get("completion_tokens_details"), "reasoning_tokens") > 0
    )


def _count(usage: Any, name: str) -> int:
    count = usage.get(name) if isinstance(usage, dict) else None
    return count if isinstance(count, int) and 0 < count < 2**31 else 0
