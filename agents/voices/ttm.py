"""The voice `ttm`, Test-Time Matching: first what to say, then whether it is so, and last how to say it.

Bracketed actions, such as "(She laughs.)", are kept away from each rewrite, and put back after it.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Self

from agents.instruments.polarity import valence
from agents.mind.drafts import Draft, Step, write_draft
from agents.mind.memory import Memory
from agents.models.asking import Failure, careful, is_local, write
from agents.models.caller import Caller
from agents.models.chat import Message
from agents.persona import Example, Persona
from agents.persona.state import State
from agents.prose import joined, keywords, sentences
from agents.services import Services
from agents.settings.mind import TtmSettings
from agents.view import View
from storage.journal import Outcome

_BRACKETS = r"\((?:[^()]|\([^()]*\))*\)|\[[^\[\]]*\](?:\([^()\s]*\))?|（[^（）]*）|【[^【】]*】"
_BRACKETED = re.compile(_BRACKETS)
_NO_END = re.compile(rf"{_BRACKETS}|(?:\.\.\.|…)(?= [a-z])")
_ACTION = re.compile(rf"(?:{_BRACKETS}|\*[^*\n]+\*(?=\s*$|\s+[^a-z\s]))[.。]?\s*")

_LEAST_TOKENS, _MOST_TOKENS = 16, 160
_CLEAR_VALENCE = 0.4

_ONLY_ACTIONS = "skipped: nothing is spoken"
_NO_MEMORY = "skipped: the character remembers nothing"
_KEYWORD_TOKENS = 24


async def speak(services: Services, caller: Caller, persona: Persona, memory: Memory, view: View) -> Draft | Failure:
    """Go through `mind.ttm.stages`. Only the first can fail: after it, a stage that fails leaves the text as it was."""
    context = _Context(services, caller, persona, memory.state, view)
    first, *later = services.mind.ttm.stages
    text = await _OPENERS[first](context)
    if isinstance(text, Failure):
        return text
    for stage in later:
        text = await _REWRITERS[stage](context, text)
    return Draft(text, tuple(context.steps))


@dataclass(frozen=True)
class Script:
    """A text as its spoken sentences, and the actions before, between and after them."""

    spoken: tuple[str, ...]
    actions: tuple[str, ...]
    """One more than there are sentences; most are empty."""

    @classmethod
    def of(cls, text: str) -> Self:
        """Take a text apart. Brackets inside a sentence stay in it."""
        spoken = []
        actions = [""]
        rest = text.strip()
        while rest:
            if action := _ACTION.match(rest):
                piece = action[0]
                actions[-1] += piece
            else:
                masked = _NO_END.sub(lambda match: "x" * len(match[0]), rest)
                piece = rest[: len(sentences(masked)[0])]
                spoken.append(piece)
                actions.append("")
            rest = rest[len(piece) :]
        return cls(tuple(spoken), tuple(actions))

    @property
    def speech(self) -> str:
        """The text without its actions."""
        return "".join(self.spoken).strip()

    def with_sentences(self, new: Sequence[str]) -> str:
        """Return the text with another in place of each sentence."""
        text = self.actions[0]
        for old, sentence, action in zip(self.spoken, new, self.actions[1:], strict=True):
            text += _with_brackets(old, sentence.strip()) + old[len(old.rstrip()) :] + action
        return text.strip()

    def with_speech(self, speech: str) -> str:
        """Return the text with all its speech replaced. Each action keeps its relative place."""
        new = Script.of(speech).spoken or (speech,)
        pieces = [(place + 0.5, sentence) for place, sentence in enumerate(new)]
        pieces += [(round(n * len(new) / max(1, len(self.spoken))), a) for n, a in enumerate(self.actions) if a]
        text = ""
        for _, piece in sorted(pieces, key=lambda pair: pair[0]):
            text = text + piece if text[-1:].isspace() else joined(text, piece)
        return _with_brackets(self.speech, text.strip())


def _with_brackets(old: str, new: str) -> str:
    """Add the brackets that a rewrite has dropped from inside a sentence."""
    for bracketed in _BRACKETED.findall(old):
        new = new if bracketed in new else joined(new, bracketed)
    return new


class _Rewrite(NamedTuple):
    """The text to go on with, and if that is still the old one, why."""

    text: str
    fault: str | None = None


@dataclass(frozen=True)
class _Context:
    """An agent at work on an answer."""

    services: Services
    caller: Caller
    persona: Persona
    state: State
    view: View
    steps: list[Step] = field(default_factory=list)

    @property
    def settings(self) -> TtmSettings:
        """The `mind.ttm` section."""
        return self.services.mind.ttm

    def note(self, stage: str, text: str, remark: str | None = None, sources: Sequence[str] = ()) -> str:
        """Record the text as a stage leaves it, and return it."""
        self.steps.append(Step(stage, text, remark, tuple(sources)))
        return text

    def excerpts(self, texts: Sequence[str], query: str, tokens: int) -> list[str]:
        """Fit texts into so many tokens. One that is too long starts at its sentence nearest to the query."""
        each = min(_MOST_TOKENS, max(_LEAST_TOKENS, tokens // max(1, len(texts)) - 3))
        wanted = set(keywords(query))
        builder = self.services.builder
        shown = []
        for text in texts:
            parts = sentences(text) if builder.tokenizer.count(text) > each else [text]
            shared = [len(wanted.intersection(keywords(part))) for part in parts]
            shown.append(builder.clip("".join(parts[shared.index(max(shared)) :]), each))
        return shown

    def room(self, template: str, **values: Any) -> int:
        """Return the tokens that a prompt leaves of the budget."""
        return self.services.builder.budget - self.services.builder.size(self.messages(template, **values))

    def messages(self, template: str, **values: Any) -> list[Message]:
        """Return a template as a chat of one turn."""
        return [Message(role="user", content=self.services.prompts.render(template, persona=self.persona, **values))]

    async def rewrite(
        self, purpose: str, old: str, messages: list[Message], *, grounds: Sequence[str] = ()
    ) -> _Rewrite:
        """Ask for a new text, and discard it if it has lost the meaning of the old one.

        A correction may go twice as far from the old text, if it comes near one of its `grounds`.
        """
        written = await write(self.caller, "writer", purpose, messages, **careful(self.caller))
        least = self.settings.min_similarity
        if isinstance(written, Failure):
            return _Rewrite(old, f"failed: {written.outcome.value}")
        new = Script.of(written).speech  # The model's own actions would stand beside those that are put back.
        cosines = [await self.services.recall.cosine(new, text) for text in (old, *grounds)] if new else [0.0]
        if not new or max(cosines) < least or cosines[0] < least / 2:
            return _Rewrite(old, f'discarded, at a similarity of {cosines[0]:.2f}: "{written}"')
        if not grounds and _opposed(valence(old), valence(new)):
            return _Rewrite(old, f'discarded, as it reverses the tone: "{written}"')
        return _Rewrite(new)


def _opposed(one: float, other: float) -> bool:
    """Embeddings put "I love it" close to "I hate it"."""
    return one * other < 0 and min(abs(one), abs(other)) >= _CLEAR_VALENCE


async def _draft(context: _Context) -> str | Failure:
    """Answer from personality and background alone."""
    text = await _plain_answer(context, ())
    return text if isinstance(text, Failure) else context.note("draft", text)


async def _answer_from_memory(context: _Context) -> str | Failure:
    """With no draft to check, search memory by what is being answered."""
    query = context.view.answered
    graph = context.services.library.graph(context.persona)
    found = await graph.search(context.services.recall, query, context.settings.facts)
    facts = context.excerpts(found, query, context.services.builder.budget // 6)
    text = await _plain_answer(context, facts)
    return text if isinstance(text, Failure) else context.note("memory", text, None if facts else _NO_MEMORY, facts)


async def _check(context: _Context, text: str) -> str:
    """Turn a text into keywords, search the graph by them, and correct and enrich the text from what is found."""
    graph, script = context.services.library.graph(context.persona), Script.of(text)
    if not (graph.facts and script.spoken):
        return context.note("memory", text, _ONLY_ACTIONS if graph.facts else _NO_MEMORY)
    asked = context.services.builder.clip(context.view.answered, context.services.builder.budget // 8)
    query = f"{await _keywords(context, asked, script.speech)} {asked}"
    found = await graph.search(context.services.recall, query, context.settings.facts)
    values = {"asked": asked, "text": script.speech, "view": context.view}
    facts = context.excerpts(found, query, context.room("ttm_memory", facts=(), **values))
    messages = context.messages("ttm_memory", facts=facts, **values)
    new = await context.rewrite("memory", script.speech, messages, grounds=facts)
    return context.note("memory", text if new.fault else script.with_speech(new.text), new.fault, facts)


async def _plain_answer(context: _Context, facts: Sequence[str]) -> str | Failure:
    view = replace(context.view, notes=(*context.view.notes, context.services.prompts.render("ttm_draft", facts=facts)))
    return await write_draft(
        context.services, context.caller, replace(context.persona, habits=()), (), context.state, view
    )


async def _keywords(context: _Context, asked: str, text: str) -> str:
    messages = context.messages("ttm_keywords", asked=asked, text=text)
    # A list has no sentence to end, so one that is cut off is as good as a whole one.
    # A served model may reason first, and so gets as many tokens as for a comment.
    cap = {"max_tokens": _KEYWORD_TOKENS} if is_local(context.caller, "writer") else {}
    answer = await context.caller.call("writer", "keywords", messages, **cap, **careful(context.caller))
    found = " ".join(answer.text.split()[:_KEYWORD_TOKENS])
    if answer.outcome in (Outcome.OK, Outcome.TRUNCATED) and found:
        return context.note("keywords", found)
    return context.note("keywords", text, f"failed: {answer.outcome.value}; searching by the text itself")


async def _reword(stage: str, context: _Context, text: str) -> str:
    """Cut what the memory check has made too long (`shorten`), or take out the style that it brought in (`plain`)."""
    script = Script.of(text)
    if not script.spoken:
        return context.note(stage, text, _ONLY_ACTIONS)
    messages = context.messages(f"ttm_{stage}", text=script.speech, view=context.view)
    new = await context.rewrite(stage, script.speech, messages)
    return context.note(stage, text if new.fault else script.with_speech(new.text), new.fault)


async def _answer_in_style(context: _Context) -> str | Failure:
    """With no text to rewrite, answer with the nearest utterances as earlier turns."""
    manner, too_few = context.services.library.manner(context.persona), _too_few(context)
    places = [] if too_few else await _nearest(context, [context.view.answered])
    examples = [Example(str(p), context.view.title, manner.utterances[p].answers, manner.texts[p]) for p in places]
    text = await write_draft(
        context.services, context.caller, context.persona, examples[::-1], context.state, context.view
    )
    return text if isinstance(text, Failure) else context.note("style", text, too_few, [e.text for e in examples])


async def _restyle(context: _Context, text: str) -> str:
    """Rewrite in the character's manner: in one call if the mode is `simple`, and else in one for each sentence."""
    script = Script.of(text)
    if reason := _too_few(context) or (None if script.spoken else _ONLY_ACTIONS):
        return context.note("style", text, reason)
    if context.settings.mode == "simple":
        new, shown = await _matched(context, "style", script.speech)
        return context.note("style", text if new.fault else script.with_speech(new.text), new.fault, shown)
    parts = [sentence.strip() for sentence in script.spoken]
    done: list[tuple[_Rewrite, list[str]]] = []
    if context.settings.mode == "parallel":
        done += await asyncio.gather(*(_matched(context, f"style:{n}", part) for n, part in enumerate(parts, 1)))
    else:
        for number, part in enumerate(parts, 1):
            done.append(await _matched(context, f"style:{number}", part, " ".join(new.text for new, _ in done)))
    faults = [f"sentence {number} {new.fault}" for number, (new, _) in enumerate(done, 1) if new.fault]
    sources = list(dict.fromkeys(utterance for _, shown in done for utterance in shown))
    return context.note(
        "style", script.with_sentences([new.text for new, _ in done]), "; ".join(faults) or None, sources
    )


async def _matched(context: _Context, purpose: str, text: str, so_far: str = "") -> tuple[_Rewrite, list[str]]:
    if not any(character.isalpha() for character in text):
        return _Rewrite(text), []
    manner, builder = context.services.library.manner(context.persona), context.services.builder
    places = await _nearest(context, [text, f"{so_far} {text}"] if so_far else [text])
    words = ", ".join(word for group in zip(*manner.words.values(), strict=False) for word in group)
    values = {
        "text": text,
        "so_far": " ".join(so_far.split()[-builder.budget // 16 :]),
        "habits": builder.clip(" ".join(context.persona.habits), builder.budget // 8),
        "words": builder.clip(words, builder.budget // 16),
    }
    room = context.room("ttm_style", utterances=(), **values)
    shown = context.excerpts([manner.texts[place] for place in places], text, room)
    return await context.rewrite(purpose, text, context.messages("ttm_style", utterances=shown, **values)), shown


async def _nearest(context: _Context, queries: Sequence[str]) -> list[int]:
    """Take the best utterances for each query in turn."""
    manner = context.services.library.manner(context.persona)
    rankings = [await manner.ranked(context.services.recall, query) for query in queries]
    return list(dict.fromkeys(chain.from_iterable(zip(*rankings, strict=True))))[: context.settings.utterances]


def _too_few(context: _Context) -> str | None:
    has, needs = len(context.services.library.manner(context.persona)), context.settings.min_utterances
    return f"skipped: the character has {has} of the {needs} utterances needed" if has < needs else None


_OPENERS = {"draft": _draft, "memory": _answer_from_memory, "style": _answer_in_style}
_REWRITERS: dict[str, Callable[[_Context, str], Awaitable[str]]] = {
    "memory": _check,
    "shorten": partial(_reword, "shorten"),
    "plain": partial(_reword, "plain"),
    "style": _restyle,
}
