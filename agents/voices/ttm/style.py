"""The stage that settles how it is said, from the character's own utterances."""

import asyncio
from collections.abc import Sequence
from itertools import chain

from agents.character.actions import Script
from agents.models.asking import Failure
from agents.persona import Example
from agents.voices import prompted
from agents.voices.ttm.content import ONLY_ACTIONS
from agents.voices.ttm.desk import Desk, Rewrite

_Restyled = tuple[Rewrite, list[str]]


async def answer_in_style(desk: Desk) -> str | Failure:
    """With no text to rewrite, answer with the nearest utterances as earlier turns."""
    manner, too_few = desk.kit.library.manner(desk.persona), _too_few(desk)
    places = [] if too_few else await _nearest(desk, [desk.view.answered])
    examples = [Example(str(p), desk.view.title, manner.utterances[p].answers, manner.shelf.texts[p]) for p in places]
    text = await prompted.draft(desk.kit, desk.caller, desk.persona, examples[::-1], desk.memory, desk.view)
    return text if isinstance(text, Failure) else desk.note("style", text, too_few, [e.text for e in examples])


async def restyle(desk: Desk, text: str) -> str:
    """Rewrite in the character's manner: in one call if the mode is `simple`, and else in one for each sentence."""
    script = Script.of(text)
    if reason := _too_few(desk) or (None if script.spoken else ONLY_ACTIONS):
        return desk.note("style", text, reason)
    if desk.settings.mode == "simple":
        new, shown = await _matched(desk, "style", script.speech)
        return desk.note("style", text if new.fault else script.with_speech(new.text), new.fault, shown)
    parts = [sentence.strip() for sentence in script.spoken]
    done = await (_side_by_side if desk.settings.mode == "parallel" else _one_after_another)(desk, parts)
    faults = [f"sentence {number} {new.fault}" for number, (new, _) in enumerate(done, 1) if new.fault]
    sources = list(dict.fromkeys(utterance for _, shown in done for utterance in shown))
    return desk.note("style", script.with_sentences([new.text for new, _ in done]), "; ".join(faults) or None, sources)


async def _side_by_side(desk: Desk, parts: Sequence[str]) -> list[_Restyled]:
    return await asyncio.gather(*(_matched(desk, f"style:{number}", part) for number, part in enumerate(parts, 1)))


async def _one_after_another(desk: Desk, parts: Sequence[str]) -> list[_Restyled]:
    done: list[_Restyled] = []
    for number, part in enumerate(parts, 1):
        done.append(await _matched(desk, f"style:{number}", part, " ".join(new.text for new, _ in done)))
    return done


async def _matched(desk: Desk, purpose: str, text: str, so_far: str = "") -> _Restyled:
    if not any(character.isalpha() for character in text):
        return Rewrite(text), []
    manner, builder = desk.kit.library.manner(desk.persona), desk.kit.builder
    places = await _nearest(desk, [text, f"{so_far} {text}"] if so_far else [text])
    words = ", ".join(word for group in zip(*manner.words.values(), strict=False) for word in group)
    values = {
        "text": text,
        "so_far": " ".join(so_far.split()[-builder.budget // 16 :]),
        "habits": builder.clip(" ".join(desk.persona.habits), builder.budget // 8),
        "words": builder.clip(words, builder.budget // 16),
    }
    room = desk.room("ttm_style", utterances=(), **values)
    shown = desk.excerpts([manner.shelf.texts[place] for place in places], text, room)
    return await desk.rewrite(purpose, text, desk.messages("ttm_style", utterances=shown, **values)), shown


async def _nearest(desk: Desk, queries: Sequence[str]) -> list[int]:
    """Take the best utterances for each query in turn."""
    shelf = desk.kit.library.manner(desk.persona).shelf
    rankings = [await shelf.ranked(desk.kit.recall, query) for query in queries]
    return list(dict.fromkeys(chain.from_iterable(zip(*rankings, strict=True))))[: desk.settings.utterances]


def _too_few(desk: Desk) -> str | None:
    has, needs = len(desk.kit.library.manner(desk.persona).shelf), desk.settings.min_utterances
    return f"skipped: the character has {has} of the {needs} utterances needed" if has < needs else None
