"""The forms in which servers answer and complain. The errors are modelled on each server's own."""

import json

import pytest
from aiohttp import web

from agents.models.asking import Failure, Question, ask, write
from agents.models.caller import Caller, Model
from agents.models.limits import Limits
from agents.models.served.openai import OpenAIChat
from agents.models.served.pool import Pool
from agents.settings.model import ModelSettings
from sim import simulate
from storage.journal import Outcome
from tests.support.faults import error, quick_retries  # noqa: F401
from tests.support.server import by_chance

CHAT = [{"role": "system", "content": "You garden."}, {"role": "user", "content": "Slugs?"}]


@pytest.fixture
async def caller(server):
    settings = ModelSettings(**server.model)
    pool = Pool(settings.base_url, settings.api_key_env, Limits(4))
    yield Caller(7, "a0", 0, {"writer": Model(settings, "", OpenAIChat(settings, pool))})
    await pool.close()


def choice(finish_reason="stop", usage=None, **message):
    return web.json_response({"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage})


def flat(status, message):
    return web.json_response({"object": "error", "message": message, "code": status}, status=status)


ANSWERS = {
    "whole thought": (lambda: "<think>\nThey ask of slugs.\n</think>\n\nBeer traps.", "Beer traps."),
    "thought opened by the template": (lambda: "They ask of slugs.</think>Beer traps.", "Beer traps."),
    "thought cut off": (lambda: choice("length", content="<think>They ask. So"), Outcome.THINKING),
    "vLLM's reasoning": (lambda: choice("length", content=None, reasoning="Hm"), Outcome.THINKING),
    "llama.cpp's reasoning": (lambda: choice("length", content="", reasoning_content="Hm"), Outcome.THINKING),
    "OpenAI's reasoning": (
        lambda: choice("length", {"completion_tokens_details": {"reasoning_tokens": 256}}, content=""),
        Outcome.THINKING,
    ),
    "reasoning beside the answer": (lambda: choice(content="Beer traps.", reasoning="Hm"), "Beer traps."),
    "content in parts": (lambda: choice(content=[{"type": "text", "text": "Beer traps."}]), "Beer traps."),
    "odd usage": (lambda: choice(usage={"prompt_tokens": "many"}, content="Beer traps."), "Beer traps."),
    "cut off after a sentence": (lambda: choice("length", content="Beer traps. Or"), "Beer traps."),
    "cut off": (lambda: choice("length", content="Beer tra"), Outcome.TRUNCATED),
    "empty": (lambda: choice(content=None), Outcome.EMPTY),
    "no message": (lambda: web.json_response({"choices": [7]}), Outcome.MALFORMED),
    "refusal field": (lambda: choice(content=None, refusal="No."), Outcome.REFUSED),
    "refusal in words": (lambda: "I’m sorry, but I can’t help with that.", Outcome.REFUSED),
    "no refusal": (lambda: "I can't help with that. Ask Sam.", "I can't help with that. Ask Sam."),
    "filtered answer": (lambda: choice("content_filter", content="Be"), Outcome.REFUSED),
    "filtered prompt": (lambda: error(400, "Flagged", code="invalid_prompt"), Outcome.REFUSED),
    "OpenAI's overflow": (lambda: error(400, "Too long", code="context_length_exceeded"), Outcome.OVERFLOW),
    "vLLM's overflow": (lambda: flat(400, "This model's maximum context length is 512 tokens."), Outcome.OVERFLOW),
    "llama.cpp's overflow": (lambda: error(400, "Too long", type="exceed_context_size_error"), Outcome.OVERFLOW),
}


@pytest.mark.parametrize(("answer", "expected"), ANSWERS.values(), ids=ANSWERS)
async def test_an_answer_is_a_text_or_a_typed_outcome(server, caller, answer, expected):
    server.answer = lambda _: answer()
    found = await write(caller, "writer", "draft", CHAT)
    assert found == (Failure(expected) if isinstance(expected, Outcome) else expected)
    assert [body["messages"] for body in server.requests].count(CHAT) == 1


async def test_tokens_are_estimated_where_the_server_counts_none(server, caller):
    server.answer = lambda _: choice(content="x" * 40)
    answer = await caller.call("writer", "draft", CHAT)
    assert (answer.prompt_tokens, answer.completion_tokens) == (5, 10)


async def test_a_template_without_a_system_role_gets_the_persona_from_the_user(server, caller):
    server.answer = lambda body: flat(400, "System role not supported") if len(body["messages"]) > 1 else "Fine."
    assert await write(caller, "writer", "draft", CHAT) == "Fine."
    assert server.requests[-1]["messages"] == [{"role": "user", "content": "You garden.\n\nSlugs?"}]


@pytest.mark.parametrize("refused", [["json_schema"], ["json_schema", "json_object"]])
async def test_questions_are_asked_of_a_server_without_schemas(server, caller, refused):
    def answer(body):
        if body.get("response_format", {}).get("type") in refused:
            return web.json_response({"error": "invalid format"}, status=400)
        return f"```json\n{json.dumps({'tone': 'warm'})}\n```"

    server.answer = answer
    for purpose in ("first", "second"):
        replies = await ask(caller, "writer", purpose, "A text.", {"tone": Question("Tone?", ("warm", "cold"))})
        assert replies["tone"].text == "warm"
    assert len(server.requests) == len(refused) + 4  # Trivial prompts show the form to be at fault, and only once.


async def test_a_schema_that_is_refused_costs_no_other_its_schema(server, caller):
    def answer(body):
        if "cold" in json.dumps(body.get("response_format")):
            return web.json_response({"error": "invalid format"}, status=400)
        return json.dumps({"tone": "warm"})

    server.answer = answer
    for other in ("cold", "flat"):
        await ask(caller, "writer", other, "A text.", {"tone": Question("Tone?", ("warm", other))})
    assert server.requests[-1]["response_format"]["type"] == "json_schema"


async def test_a_redirect_is_not_followed(server, caller):
    server.answer = lambda _: web.Response(status=307, headers={"Location": f"{server.url}/chat/completions"})
    with pytest.raises(Exception, match="HTTP 307"):
        await write(caller, "writer", "draft", CHAT)
    assert len(server.requests) == 2  # The request, and the trivial one that shows the fault to be the server's.


def test_a_reasoning_model_runs_and_the_run_says_what_was_not_sent(scenario, server, tmp_path):
    def reasoning(body):
        if "max_tokens" in body:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        for name in {"temperature", "top_p"} & body.keys():
            return error(400, f"'{name}' is not supported with this model.", code="unsupported_parameter")
        return by_chance(body)

    server.answer = reasoning
    run = simulate(scenario, out=tmp_path / "run")
    assert set(run["calls"]["outcome"]) == {"ok"}
    assert server.requests[-1]["max_completion_tokens"] == 256
    assert "The model 'stand-in' does not take `temperature`, so none is sent." in run.info["notes"]
