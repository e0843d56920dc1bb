"""The stages that settle what is said: the styleless draft, and the check against memory."""

from collections.abc import Sequence
from dataclasses import replace

from agents.models.asking import Failure, careful, is_local
from agents.voices import prompted
from agents.voices.ttm.actions import Script
from agents.voices.ttm.context import TtmContext
from storage.journal import Outcome

ONLY_ACTIONS = "skipped: nothing is spoken"
_NO_MEMORY = "skipped: the character remembers nothing"
_KEYWORD_TOKENS = 24


async def draft(context: TtmContext) -> str | Failure:
    """Answer from personality and background alone."""
    text = await _plain_answer(context, ())
    return text if isinstance(text, Failure) else context.note("draft", text)


async def answer_from_memory(context: TtmContext) -> str | Failure:
    """With no draft to check, search memory by what is being answered."""
    query = context.view.answered
    found = await context.services.library.graph(context.persona).search(
        context.services.recall, query, context.settings.facts
    )
    facts = context.excerpts(found, query, context.services.builder.budget // 6)
    text = await _plain_answer(context, facts)
    return text if isinstance(text, Failure) else context.note("memory", text, None if facts else _NO_MEMORY, facts)


async def check(context: TtmContext, text: str) -> str:
    """Turn a text into keywords, search the graph by them, and correct and enrich the text from what is found."""
    graph, script = context.services.library.graph(context.persona), Script.of(text)
    if not (graph.shelf and script.spoken):
        return context.note("memory", text, ONLY_ACTIONS if graph.shelf else _NO_MEMORY)
    asked = context.services.builder.clip(context.view.answered, context.services.builder.budget // 8)
    query = f"{await _keywords(context, asked, script.speech)} {asked}"
    found = await graph.search(context.services.recall, query, context.settings.facts)
    values = {"asked": asked, "text": script.speech, "view": context.view}
    facts = context.excerpts(found, query, context.room("ttm_memory", facts=(), **values))
    messages = context.messages("ttm_memory", facts=facts, **values)
    new = await context.rewrite("memory", script.speech, messages, grounds=facts)
    return context.note("memory", text if new.fault else script.with_speech(new.text), new.fault, facts)


async def shorten(context: TtmContext, text: str) -> str:
    """Cut what the memory check has made too long."""
    return await _reworded(context, "shorten", text)


async def strip(context: TtmContext, text: str) -> str:
    """Take out the style that retrieved passages have brought in."""
    return await _reworded(context, "plain", text)


async def _plain_answer(context: TtmContext, facts: Sequence[str]) -> str | Failure:
    view = replace(context.view, notes=(*context.view.notes, context.services.prompts.render("ttm_draft", facts=facts)))
    return await prompted.draft(
        context.services, context.caller, replace(context.persona, habits=()), (), context.memory, view
    )


async def _keywords(context: TtmContext, asked: str, text: str) -> str:
    messages = context.messages("ttm_keywords", asked=asked, text=text)
    # A list has no sentence to end, so one that is cut off is as good as a whole one.
    # A served model may reason first, and so gets as many tokens as for a comment.
    cap = {"max_tokens": _KEYWORD_TOKENS} if is_local(context.caller, "writer") else {}
    answer = await context.caller.call("writer", "keywords", messages, **cap, **careful(context.caller))
    found = " ".join(answer.text.split()[:_KEYWORD_TOKENS])
    if answer.outcome in (Outcome.OK, Outcome.TRUNCATED) and found:
        return context.note("keywords", found)
    return context.note("keywords", text, f"failed: {answer.outcome.value}; searching by the text itself")


async def _reworded(context: TtmContext, stage: str, text: str) -> str:
    script = Script.of(text)
    if not script.spoken:
        return context.note(stage, text, ONLY_ACTIONS)
    new = await context.rewrite(
        stage, script.speech, context.messages(f"ttm_{stage}", text=script.speech, view=context.view)
    )
    return context.note(stage, text if new.fault else script.with_speech(new.text), new.fault)
