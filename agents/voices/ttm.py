"""The voice `ttm`, Test-Time Matching: first what to say, then whether it is so, and last how to say it.

Bracketed actions, such as "(She laughs.)", are kept away from each rewrite, and put back after it.
"""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, Self

from agents.instruments.polarity import valence
from agents.models import Message
from agents.models.asking import Failure, careful, is_local, write
from agents.models.caller import Caller
from agents.persona import Example, Persona, State, Utterance
from agents.prose import joined, keywords, sentences
from agents.services import Services
from agents.view import View
from agents.voices import write_draft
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


@dataclass(frozen=True)
class Step:
    """One stage of a draft."""

    stage: str
    text: str
    note: str | None = None
    """Why the stage was skipped, or its text discarded."""
    sources: tuple[str, ...] = ()
    """What was retrieved for it."""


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


@dataclass(frozen=True)
class TtmVoice:
    """An agent at work on one answer. `steps` gathers what each stage has made of it."""

    services: Services
    caller: Caller
    persona: Persona
    state: State
    view: View
    steps: list[Step] = field(default_factory=list)

    async def speak(self) -> str | Failure:
        """Go through `mind.ttm.stages`. Only the first can fail: a later one that fails leaves the text as it was."""
        first, *later = self.services.mind.ttm.stages
        step = await (self._answer_in_style() if first == "style" else self._answer_plainly(first))
        if isinstance(step, Failure):
            return step
        self.steps.append(step)
        for stage in later:
            step = await self._revised(stage, step.text)
            self.steps.append(step)
        return step.text

    async def _answer_plainly(self, stage: str) -> Step | Failure:
        """Answer from personality and background. With no draft to check, `memory` searches by what is answered."""
        facts = await self._facts(self.view.answered, self.services.builder.budget // 6) if stage == "memory" else ()
        view = replace(self.view, notes=(*self.view.notes, self.services.prompts.render("ttm_draft", facts=facts)))
        text = await write_draft(self.services, self.caller, replace(self.persona, habits=()), (), self.state, view)
        return text if isinstance(text, Failure) else Step(stage, text, self._lacking(stage), facts)

    async def _answer_in_style(self) -> Step | Failure:
        """With no text to rewrite, answer with the nearest utterances as earlier turns."""
        remark = self._lacking("style")
        nearest = [] if remark else await self._nearest([self.view.answered])
        examples = [Example("", self.view.title, said.answers, said.text) for said in reversed(nearest)]
        text = await write_draft(self.services, self.caller, self.persona, examples, self.state, self.view)
        return text if isinstance(text, Failure) else Step("style", text, remark, tuple(said.text for said in nearest))

    async def _revised(self, stage: str, text: str) -> Step:
        """Take a text through a later stage. `shorten` and `plain` undo the length and style that `memory` adds."""
        script = Script.of(text)
        if reason := self._lacking(stage) or (None if script.spoken else _ONLY_ACTIONS):
            return Step(stage, text, reason)
        if stage == "style" and self.services.mind.ttm.mode != "simple":
            return await self._restyled_by_sentence(script)
        if stage == "style":
            new = await self._restyled("style", script.speech)
        elif stage == "memory":
            new = await self._checked(script.speech)
        else:
            messages = self._messages(f"ttm_{stage}", text=script.speech, view=self.view)
            new = await self._rewritten(stage, script.speech, messages)
        return replace(new, text=text if new.note else script.with_speech(new.text))

    def _lacking(self, stage: str) -> str | None:
        """Return why the character's library is too small for a stage, if it is."""
        if stage == "memory" and not self.services.library.graph(self.persona).facts:
            return _NO_MEMORY
        if stage == "style":
            has, needs = len(self.services.library.manner(self.persona)), self.services.mind.ttm.min_utterances
            if has < needs:
                return f"skipped: the character has {has} of the {needs} utterances needed"
        return None

    async def _checked(self, text: str) -> Step:
        """Turn a text into keywords, search the graph by them, and correct and enrich the text from what is found."""
        asked = self.services.builder.clip(self.view.answered, self.services.builder.budget // 8)
        prompt = partial(self._messages, "ttm_memory", asked=asked, text=text, view=self.view)
        query = await self._keywords(asked, text)
        self.steps.append(query)
        facts = await self._facts(f"{query.text} {asked}", self._room(prompt(facts=())))
        return replace(await self._rewritten("memory", text, prompt(facts=facts), grounds=facts), sources=facts)

    async def _keywords(self, asked: str, text: str) -> Step:
        messages = self._messages("ttm_keywords", asked=asked, text=text)
        # A list has no sentence to end, so one that is cut off is as good as a whole one.
        # A served model may reason first, and so gets as many tokens as for a comment.
        cap = {"max_tokens": _KEYWORD_TOKENS} if is_local(self.caller, "writer") else {}
        answer = await self.caller.call("writer", "keywords", messages, **cap, **careful(self.caller))
        found = " ".join(answer.text.split()[:_KEYWORD_TOKENS])
        if answer.outcome in (Outcome.OK, Outcome.TRUNCATED) and found:
            return Step("keywords", found)
        return Step("keywords", text, f"failed: {answer.outcome.value}; searching by the text itself")

    async def _facts(self, query: str, tokens: int) -> tuple[str, ...]:
        graph = self.services.library.graph(self.persona)
        found = await graph.search(self.services.recall, query, self.services.mind.ttm.facts)
        return self._excerpts(found, query, tokens)

    async def _restyled_by_sentence(self, script: Script) -> Step:
        parts = {f"style:{number}": sentence.strip() for number, sentence in enumerate(script.spoken, 1)}
        done: list[Step] = []
        if self.services.mind.ttm.mode == "parallel":
            done += await asyncio.gather(*(self._restyled(purpose, part) for purpose, part in parts.items()))
        else:
            for purpose, part in parts.items():
                done.append(await self._restyled(purpose, part, " ".join(new.text for new in done)))
        faults = [f"sentence {number} {new.note}" for number, new in enumerate(done, 1) if new.note]
        sources = dict.fromkeys(utterance for new in done for utterance in new.sources)
        text = script.with_sentences([new.text for new in done])
        return Step("style", text, "; ".join(faults) or None, tuple(sources))

    async def _restyled(self, purpose: str, text: str, so_far: str = "") -> Step:
        if not any(character.isalpha() for character in text):
            return Step(purpose, text)
        manner, builder = self.services.library.manner(self.persona), self.services.builder
        nearest = await self._nearest([text, f"{so_far} {text}"] if so_far else [text])
        words = ", ".join(word for group in zip(*manner.words.values(), strict=False) for word in group)
        values = {
            "text": text,
            "so_far": " ".join(so_far.split()[-builder.budget // 16 :]),
            "habits": builder.clip(" ".join(self.persona.habits), builder.budget // 8),
            "words": builder.clip(words, builder.budget // 16),
        }
        room = self._room(self._messages("ttm_style", utterances=(), **values))
        shown = self._excerpts([said.text for said in nearest], text, room)
        new = await self._rewritten(purpose, text, self._messages("ttm_style", utterances=shown, **values))
        return replace(new, sources=shown)

    async def _nearest(self, queries: Sequence[str]) -> list[Utterance]:
        """Take the best utterances for each query in turn."""
        manner = self.services.library.manner(self.persona)
        rankings = [await manner.ranked(self.services.recall, query) for query in queries]
        places = list(dict.fromkeys(chain.from_iterable(zip(*rankings, strict=True))))
        return [manner.utterances[place] for place in places[: self.services.mind.ttm.utterances]]

    async def _rewritten(self, purpose: str, old: str, chat: list[Message], grounds: Sequence[str] = ()) -> Step:
        """Ask for a new text, and discard it if it has lost the meaning of the old one.

        A correction may go twice as far from the old text, if it comes near one of its `grounds`.
        """
        written = await write(self.caller, "writer", purpose, chat, **careful(self.caller))
        least = self.services.mind.ttm.min_similarity
        if isinstance(written, Failure):
            return Step(purpose, old, f"failed: {written.outcome.value}")
        new = Script.of(written).speech  # The model's own actions would stand beside those that are put back.
        cosines = [await self.services.recall.cosine(new, text) for text in (old, *grounds)] if new else [0.0]
        if not new or max(cosines) < least or cosines[0] < least / 2:
            return Step(purpose, old, f'discarded, at a similarity of {cosines[0]:.2f}: "{written}"')
        if not grounds and _opposed(valence(old), valence(new)):
            return Step(purpose, old, f'discarded, as it reverses the tone: "{written}"')
        return Step(purpose, new)

    def _excerpts(self, texts: Sequence[str], query: str, tokens: int) -> tuple[str, ...]:
        """Fit texts into so many tokens. One that is too long starts at its sentence nearest to the query."""
        each = min(_MOST_TOKENS, max(_LEAST_TOKENS, tokens // max(1, len(texts)) - 3))
        wanted = set(keywords(query))
        builder = self.services.builder
        shown = []
        for text in texts:
            parts = sentences(text) if builder.tokenizer.count(text) > each else [text]
            shared = [len(wanted.intersection(keywords(part))) for part in parts]
            shown.append(builder.clip("".join(parts[shared.index(max(shared)) :]), each))
        return tuple(shown)

    def _room(self, messages: Sequence[Message]) -> int:
        """Return the tokens that a prompt leaves of the budget."""
        return self.services.builder.budget - self.services.builder.size(messages)

    def _messages(self, template: str, **values: Any) -> list[Message]:
        return [Message(role="user", content=self.services.prompts.render(template, persona=self.persona, **values))]


def _opposed(one: float, other: float) -> bool:
    """Embeddings put "I love it" close to "I hate it"."""
    return one * other < 0 and min(abs(one), abs(other)) >= _CLEAR_VALENCE
