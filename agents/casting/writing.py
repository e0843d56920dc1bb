"""Has a model write a role card: a name, a gender, an age and an experience that fit the traits."""

import re
from dataclasses import dataclass

from agents.casting.big_five import AGES
from agents.casting.cards import Card
from agents.models.asking import ATTEMPTS, Failure, Question, ask, is_local, write_anew
from agents.models.caller import Caller
from agents.models.chat import Message
from agents.prompts.builder import worked_examples
from agents.services import Services
from storage.journal import Outcome

# Left to themselves, models give nearly everyone a happy life.
_FORTUNES = ("a success", "a setback", "an everyday matter")
_LINE = re.compile(r"([^,\n]+), *(female|male|non-binary), *(\d\d)\W+([^\n]+)", re.IGNORECASE)
_QUESTIONS = {
    "name": Question("A first name.", max_tokens=8),
    "gender": Question("The gender.", ("female", "male", "non-binary")),
    "age": Question("The age.", tuple(map(str, AGES[1::3]))),
    "experience": Question("The experience.", max_tokens=80),
}
_LONGEST_NAME = 40


@dataclass(frozen=True)
class WriteCard:
    """A job that returns a card with the model's life in place of the composed one."""

    agent_id: str
    card: Card

    async def run(self, services: Services, caller: Caller) -> Card | Failure:
        """Ask, and ask again if the answer is no card."""
        fortune = caller.draws("fortune").choice(_FORTUNES)
        request = services.prompts.render("role_card", personality=self.card.personality(), fortune=fortune)
        local = is_local(caller, "writer")
        for attempt in range(ATTEMPTS):
            asker = caller.fork(f"again{attempt}") if attempt else caller
            life = await (_in_one_line(services, asker, request) if local else _in_fields(asker, request))
            if isinstance(life, Failure):
                return life
            if life and 0 < len(life["name"]) <= _LONGEST_NAME and int(life["age"]) in AGES and life["experience"]:
                return self.card.model_copy(update={**life, "age": int(life["age"])})
        return Failure(Outcome.MALFORMED)


async def _in_fields(caller: Caller, request: str) -> dict[str, str] | Failure:
    replies = await ask(caller, "writer", "card", request, _QUESTIONS)
    return replies if isinstance(replies, Failure) else {name: reply.text for name, reply in replies.items()}


async def _in_one_line(services: Services, caller: Caller, request: str) -> dict[str, str] | Failure:
    """Asked one at a time, a small model's four answers would know nothing of each other."""
    examples = worked_examples(
        services.prompts,
        "role_card_examples",
        lambda given: services.prompts.render("role_card", personality=[given], fortune="true to life"),
    )
    messages = [*examples, Message(role="user", content=request)]
    text = await write_anew(caller, "writer", "card", messages, unlike=" ".join(m["content"] for m in messages))
    if isinstance(text, Failure):
        return text
    found = _LINE.match(text)
    return dict(zip(_QUESTIONS, map(str.strip, found.groups()), strict=True)) if found else {}
