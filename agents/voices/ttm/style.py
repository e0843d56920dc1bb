"""The stage that settles how it is said, from the character's own utterances."""

import asyncio
from collections.abc import Sequence
from itertools import chain

from agents.models.asking import Failure
from agents.persona import Example
from agents.voices import prompted
from agents.voices.ttm.actions import Script
from agents.voices.ttm.content import ONLY_ACTIONS
from agents.voices.ttm.context import Rewrite, TtmContext

_Restyled = tuple[Rewrite, list[str]]


async def answer_in_style(context: TtmContext) -> str | Failure:
    """With no text to rewrite, answer with the nearest utterances as earlier turns."""
    manner, too_few = context.services.library.manner(context.persona), _too_few(context)
    places = [] if too_few else await _nearest(context, [context.view.answered])
    examples = [
        Example(str(p), context.view.title, manner.utterances[p].answers, manner.shelf.texts[p]) for p in places
    ]
    text = await prompted.draft(
        context.services, context.caller, context.persona, examples[::-1], context.memory, context.view
    )
    return text if isinstance(text, Failure) else context.note("style", text, too_few, [e.text for e in examples])


async def restyle(context: TtmContext, text: str) -> str:
    """Rewrite in the character's manner: in one call if the mode is `simple`, and else in one for each sentence."""
    script = Script.of(text)
    if reason := _too_few(context) or (None if script.spoken else ONLY_ACTIONS):
        return context.note("style", text, reason)
    if context.settings.mode == "simple":
        new, shown = await _matched(context, "style", script.speech)
        return context.note("style", text if new.fault else script.with_speech(new.text), new.fault, shown)
    parts = [sentence.strip() for sentence in script.spoken]
    done = await (_side_by_side if context.settings.mode == "parallel" else _one_after_another)(context, parts)
    faults = [f"sentence {number} {new.fault}" for number, (new, _) in enumerate(done, 1) if new.fault]
    sources = list(dict.fromkeys(utterance for _, shown in done for utterance in shown))
    return context.note(
        "style", script.with_sentences([new.text for new, _ in done]), "; ".join(faults) or None, sources
    )


async def _side_by_side(context: TtmContext, parts: Sequence[str]) -> list[_Restyled]:
    return await asyncio.gather(*(_matched(context, f"style:{number}", part) for number, part in enumerate(parts, 1)))


async def _one_after_another(context: TtmContext, parts: Sequence[str]) -> list[_Restyled]:
    done: list[_Restyled] = []
    for number, part in enumerate(parts, 1):
        done.append(await _matched(context, f"style:{number}", part, " ".join(new.text for new, _ in done)))
    return done


async def _matched(context: TtmContext, purpose: str, text: str, so_far: str = "") -> _Restyled:
    if not any(character.isalpha() for character in text):
        return Rewrite(text), []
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
    shown = context.excerpts([manner.shelf.texts[place] for place in places], text, room)
    return await context.rewrite(purpose, text, context.messages("ttm_style", utterances=shown, **values)), shown


async def _nearest(context: TtmContext, queries: Sequence[str]) -> list[int]:
    """Take the best utterances for each query in turn."""
    shelf = context.services.library.manner(context.persona).shelf
    rankings = [await shelf.ranked(context.services.recall, query) for query in queries]
    return list(dict.fromkeys(chain.from_iterable(zip(*rankings, strict=True))))[: context.settings.utterances]


def _too_few(context: TtmContext) -> str | None:
    has, needs = len(context.services.library.manner(context.persona).shelf), context.settings.min_utterances
    return f"skipped: the character has {has} of the {needs} utterances needed" if has < needs else None
