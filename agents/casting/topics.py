"""Topics for dialogues: one general sentence from a post, with no age or gender."""

import re
from dataclasses import dataclass

from agents.models.asking import ATTEMPTS, Failure, write_anew
from agents.models.caller import Caller
from agents.models.chat import Message
from agents.prompts.builder import worked_examples
from agents.prose import sentences
from agents.services import Services
from storage.journal import Outcome

_PERSONAL = re.compile(
    r"\b(s?he|hi[ms]|hers?|(wo)?m[ae]n|(boy|girl)(friend)?s?|guys?|(fe)?males?|husbands?|wi(fe|ves)|[bg]f"
    r"|(grand|step)?(mother|father|m[ou]m|dad|son|daughter)s?|(sister|brother|aunt|uncle)s?|teen(age|ager)?s?"
    r"|\d\d ?[mf]|\d+[ -]?(years?[ -]old|y/?o)|aged? \d+|\d0s|(?-i:I|[Mm]y|me|^You))\b|\bu/|https?:",
    re.IGNORECASE,
)
_LABEL = re.compile(r"(?i)^\W*(the )?(general )?topic( of (this|the) post)?( is)?\W+")
_SHORTEST, _LONGEST = 8, 160
_ANSWER_TOKENS = 32


def as_topic(answer: str) -> str | None:
    """Return an answer's first sentence; None if it tells of one person, an age or a gender, or is no topic's size."""
    first = sentences(_LABEL.sub("", answer).strip())
    topic = " ".join(first[0].split()).strip('"“”*#. ') if first else ""
    if not len(topic.encode()) >= _SHORTEST or len(topic) > _LONGEST or _PERSONAL.search(topic):
        return None
    return topic[0].upper() + topic[1:]


@dataclass(frozen=True)
class ExtractTopic:
    """A job that returns the topic of one post. It repeats no five words in a row of the post or the examples."""

    agent_id: str
    """The post's place, since no agent is at work."""
    text: str

    async def run(self, services: Services, caller: Caller) -> str | Failure:
        """Ask, and ask again if the answer breaks a rule."""
        settings = caller.models["writer"].settings
        post = services.builder.clip(self.text, settings.prompt_budget // 3)
        examples = worked_examples(
            services.prompts, "topic_examples", lambda text: services.prompts.render("topic", text=text)
        )
        messages = [*examples, Message(role="user", content=services.prompts.render("topic", text=post))]
        shown = " ".join([post, *(message["content"] for message in examples[1::2])])
        limit = _ANSWER_TOKENS if settings.provider == "local" else settings.answer_budget
        for attempt in range(ATTEMPTS):
            asker = caller.fork(f"again{attempt}") if attempt else caller
            answer = await write_anew(asker, "writer", "topic", messages, unlike=shown, max_tokens=limit)
            if isinstance(answer, Failure):
                return answer
            if topic := as_topic(answer):
                return topic
        return Failure(Outcome.MALFORMED)
