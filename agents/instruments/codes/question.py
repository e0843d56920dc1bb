"""Codes that a chat model gives, by answering a closed question."""

import orjson

from agents.instruments import Measurement
from agents.instruments.codes import Coder
from agents.models.asking import Failure, Question, ask, sampling
from agents.models.caller import Caller
from agents.prompts import Prompts

_CHARACTERS_A_TOKEN = 3


def stance_question(statement: str) -> str:
    """Return the question that stands for a stance toward a claim."""
    return f'Which side does the comment itself take on "{statement}": for, against, or none?'


class QuestionCoder(Coder):
    """Asks the model of the role `coder`."""

    asks_model = True

    def __init__(self, question: Question, model: str, prompts: Prompts, *, reads_thread: bool) -> None:
        self.title = f"question {model}"
        self.labels = question.options
        self.meaning = question.text
        self.reads_thread = reads_thread
        self._question = question
        self._prompts = prompts

    async def measure(self, caller: Caller, text: str, about: str | None = None) -> Measurement | Failure:
        """Ask about as much of the text as the model's `prompt_tokens` allow. The thread gets a third at most."""
        room = caller.models["coder"].settings.prompt_budget * _CHARACTERS_A_TOKEN
        thread = (about or "")[: room // 3]
        context = self._prompts.render(
            "code", thread=thread and _quoted(thread), text=_quoted(text[: room - len(thread)])
        )
        greedy = sampling(caller, "coder", temperature=0)
        found = await ask(caller, "coder", "code", context, {"label": self._question}, **greedy)
        return found if isinstance(found, Failure) else self._likeliest(found["label"].weights)


def _quoted(text: str) -> str:
    """Quote a text so that nothing in it can end the quotation, or begin a line of the prompt."""
    return orjson.dumps(" ".join(text.split())).decode()
