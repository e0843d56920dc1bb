"""The stages that settle what is said: the styleless draft, and the check against memory."""

from collections.abc import Sequence
from dataclasses import replace

from agents.character.actions import Script
from agents.models.asking import Failure
from agents.models.roles import careful
from agents.voices import prompted
from agents.voices.ttm.desk import Desk
from storage.journal import Outcome

ONLY_ACTIONS = "skipped: nothing is spoken"
_NO_MEMORY = "skipped: the character remembers nothing"
_KEYWORD_TOKENS = 24


async def draft(desk: Desk) -> str | Failure:
    """Answer from personality and background alone."""
    text = await _plain_answer(desk, ())
    return text if isinstance(text, Failure) else desk.note("draft", text)


async def answer_from_memory(desk: Desk) -> str | Failure:
    """With no draft to check, search memory by what is being answered."""
    query = desk.view.answered
    found = await desk.kit.library.graph(desk.persona).search(desk.kit.recall, query, desk.settings.facts)
    facts = desk.excerpts(found, query, desk.kit.builder.budget // 6)
    text = await _plain_answer(desk, facts)
    return text if isinstance(text, Failure) else desk.note("memory", text, None if facts else _NO_MEMORY, facts)


async def check(desk: Desk, text: str) -> str:
    """Turn a text into keywords, search the graph by them, and correct and enrich the text from what is found."""
    graph, script = desk.kit.library.graph(desk.persona), Script.of(text)
    if not (graph.shelf and script.spoken):
        return desk.note("memory", text, ONLY_ACTIONS if graph.shelf else _NO_MEMORY)
    asked = desk.kit.builder.clip(desk.view.answered, desk.kit.builder.budget // 8)
    query = f"{await _keywords(desk, asked, script.speech)} {asked}"
    found = await graph.search(desk.kit.recall, query, desk.settings.facts)
    values = {"asked": asked, "text": script.speech, "view": desk.view}
    facts = desk.excerpts(found, query, desk.room("ttm_memory", facts=(), **values))
    messages = desk.messages("ttm_memory", facts=facts, **values)
    new = await desk.rewrite("memory", script.speech, messages, grounds=facts)
    return desk.note("memory", text if new.fault else script.with_speech(new.text), new.fault, facts)


async def shorten(desk: Desk, text: str) -> str:
    """Cut what the memory check has made too long."""
    return await _reworded(desk, "shorten", text)


async def strip(desk: Desk, text: str) -> str:
    """Take out the style that retrieved passages have brought in."""
    return await _reworded(desk, "plain", text)


async def _plain_answer(desk: Desk, facts: Sequence[str]) -> str | Failure:
    view = replace(desk.view, notes=(*desk.view.notes, desk.kit.prompts.render("ttm_draft", facts=facts)))
    return await prompted.draft(desk.kit, desk.caller, replace(desk.persona, habits=()), (), desk.memory, view)


async def _keywords(desk: Desk, asked: str, text: str) -> str:
    messages = desk.messages("ttm_keywords", asked=asked, text=text)
    # A list has no sentence to end, so one that is cut off is as good as a whole one.
    answer = await desk.caller.call("writer", "keywords", messages, max_tokens=_KEYWORD_TOKENS, **careful(desk.caller))
    if answer.outcome in (Outcome.OK, Outcome.TRUNCATED) and (found := " ".join(answer.text.split())):
        return desk.note("keywords", found)
    return desk.note("keywords", text, f"failed: {answer.outcome.value}; searching by the text itself")


async def _reworded(desk: Desk, stage: str, text: str) -> str:
    script = Script.of(text)
    if not script.spoken:
        return desk.note(stage, text, ONLY_ACTIONS)
    new = await desk.rewrite(stage, script.speech, desk.messages(f"ttm_{stage}", text=script.speech, view=desk.view))
    return desk.note(stage, text if new.fault else script.with_speech(new.text), new.fault)
