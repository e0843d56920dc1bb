"""Worked examples as earlier turns of a chat, which small models follow better than an instruction."""

from collections.abc import Callable

from agents.models.chat import Message
from agents.prompts import Prompts
from storage.errors import InputError


def worked_examples(prompts: Prompts, name: str, question: Callable[[str], str]) -> list[Message]:
    """Read a prompt of paragraphs, each an input and, on its last line, the answer. `question` words an input."""
    messages = []
    for paragraph in filter(str.strip, prompts.render(name).split("\n\n")):
        given, _, answer = paragraph.strip().rpartition("\n")
        if not given:
            raise InputError(f"prompts.{name}: each paragraph needs an input, and the answer on its last line.")
        messages += [Message(role="user", content=question(given)), Message(role="assistant", content=answer)]
    return messages
