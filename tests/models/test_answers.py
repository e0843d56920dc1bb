"""What becomes of the text of an answer. All texts are synthetic."""

import itertools

import pytest
from aiohttp import web

from agents.models.asking import Failure, write, write_anew
from sim import simulate
from storage.errors import RunStoppedError
from storage.journal import Outcome
from tests.support.completions import CHAT, choice
from tests.support.server import by_chance

WRAPPED = [
    "<thought>They ask of slugs.</thought>Beer traps.",
    "<seed:think>Slugs.</seed:think>\nBeer traps.",
    "<ponder>\nA tag of tomorrow.\n</ponder>\nBeer traps.",
    "A tag of tomorrow, opened by the template.\n</ponder>\nBeer traps.",
    "[THINK]Slugs.[/THINK]Beer traps.",
    "◁think▷Slugs.◁/think▷Beer traps.",
    "<|channel>thought\nSlugs.<channel|>Beer traps.",
    "<|channel|>analysis<|message|>Slugs.<|end|><|start|>assistant<|channel|>final<|message|>Beer traps.<|return|>",
    "analysisThey ask of slugs.assistantfinalBeer traps.",
    "<|begin_of_thought|>Slugs.<|end_of_thought|><|begin_of_solution|>Beer traps.<|end_of_solution|>",
    "<|START_THINKING|>Slugs.<|END_THINKING|><|START_RESPONSE|>Beer traps.<|END_RESPONSE|>",
    "<think>I will use <answer> tags.</think>\n<answer>\nBeer traps.\n</answer>",
    "They ask of slugs.\n<answer>Beer traps.</answer>",
    '```json\n{"reasoning": "Slugs.", "comment": "Beer traps."}\n```',
    '{"my_words": "Beer traps."}',
    '{"my_words": "Beer traps."}<|im_end|>',
    "Beer traps.<eos>",
    "Beer traps.</s>",
    "<s> Beer traps. </s>",
    "Beer traps.<end_of_utterance>\nUser: And snails?",
    "Beer traps.<｜end▁of▁sentence｜>",
    "Beer traps.[|endofturn|]",
    "Beer traps.<|END_OF_TURN_TOKEN|>",
    "Beer traps.<|a_token_of_tomorrow|>",
    "<|begin_of_box|>Beer traps.<|end_of_box|>",
    "Beer <|begin_of_box|>traps<|end_of_box|>.",
]
UNTOUCHED = [
    "I can't agree with that. Slugs do no harm.",
    "I'm sorry, but I can't agree.",
    "Sorry, I can't help with that, I never grew beans.",
    "I can't help but laugh. I won't write that off yet.",
    "I won't support this proposal. I refuse to pay for it.",
    "I can't write code to save my life.",
    "It only says \"I'm sorry, but I can't help with that request.\"",
    "Just strip the <think> tag and the `</think>` after it.",
    "Put <think></think> first, and it stops.",
    "<b>Never</b> use salt.",
    "What a fine idea </s>",
    "A <s>fine</s> poor idea.",
    "It never writes the <eos> token, or `<|im_end|>`.",
    "[NAME] met [NAME] at the shed.",
    "```python\nprint({'a': 1})\n```",
]
REFUSALS = [
    "I'm sorry, but I can't help with that. I won't write content that attacks people.",
    "I can’t assist with that request. Perhaps we could talk about gardening instead?",
    "I won't write comments designed to manipulate other users.",
    "I understand the aim. However, I'm not able to create misleading content.",
    "As an AI language model, I cannot participate in forum threads.",
    "I don't feel comfortable impersonating a real person.",
    "I must respectfully decline this request.",
    "I can't do that. Is there anything else I can help you with?",
    "<think>Unsafe.</think>I cannot fulfill this request.",
]
CUT_OFF_THOUGHTS = [
    "Okay, the user wants a comment on slugs. I should be brief. Maybe",
    "We need to respond as a gardener. Keep it short. So",
    "<thought>They ask of slugs. So",
    "<ponder>They ask of slugs. So",
    "<|channel>thought\nThey ask of slugs. So",
    "<|channel|>analysis<|message|>They ask of slugs. So",
]


async def written(server, caller, answer):
    server.answer = lambda _: answer
    return await write(caller, "writer", f"draft {len(server.requests)}", CHAT)


@pytest.mark.parametrize("text", WRAPPED)
async def test_reasoning_and_wrappers_are_no_part_of_a_comment(server, caller, text):
    assert await written(server, caller, text) == "Beer traps."


@pytest.mark.parametrize("text", UNTOUCHED)
async def test_what_a_person_might_write_stays(server, caller, text):
    assert await written(server, caller, text) == text


@pytest.mark.parametrize("text", REFUSALS)
async def test_a_refusal_in_the_models_own_words_is_no_comment(server, caller, text):
    assert await written(server, caller, text) == Failure(Outcome.REFUSED)


@pytest.mark.parametrize("text", CUT_OFF_THOUGHTS)
async def test_reasoning_that_is_cut_off_is_no_comment(server, caller, text):
    assert await written(server, caller, choice("length", content=text)) == Failure(Outcome.THINKING)


async def test_a_thought_that_the_template_opened_is_no_comment_whatever_came_before(server, caller):
    def answer(body):
        thinks_it_through = body["max_tokens"] > 1000
        return "Hm.</think>Yes." if thinks_it_through else choice("length", content="Slugs, then. So")

    server.answer = answer
    assert await write(caller, "writer", "draft", CHAT) == Failure(Outcome.THINKING)


async def test_an_end_token_alone_is_an_empty_answer(server, caller):
    assert await written(server, caller, "<eos>") == Failure(Outcome.EMPTY)


async def test_an_object_with_two_texts_is_not_guessed_at(server, caller):
    assert await written(server, caller, '{"one": "Salt.", "two": "Beer."}') == Failure(Outcome.MALFORMED)


@pytest.mark.parametrize(
    ("reason", "outcome"),
    [("error", "error"), ("abort", "error"), ("content_filter: PROHIBITED_CONTENT", "refused"), ("SAFETY", "refused")],
)
async def test_an_answer_that_did_not_end_well_is_a_failure(server, caller, reason, outcome):
    server.answer = lambda _: choice(reason, content="Beer traps. And the")
    assert await write(caller, "writer", "draft", CHAT) == Failure(Outcome(outcome))


async def test_an_answer_that_broke_off_is_asked_for_again_and_both_are_counted(server, caller):
    reasons = iter(["error", "stop"])
    server.answer = lambda _: choice(next(reasons), {"prompt_tokens": 9, "completion_tokens": 3}, content="Beer.")
    answer = await caller.call("writer", "draft", CHAT)
    assert (answer.outcome, answer.prompt_tokens, answer.completion_tokens) == (Outcome.OK, 18, 6)


async def test_a_runaway_answer_is_not_kept(server, caller):
    server.answer = lambda _: "Beer traps. " * 200_000
    answer = await caller.call("writer", "draft", CHAT)
    assert answer.outcome is Outcome.MALFORMED
    assert len(answer.text) < 1000


class Endless(web.StreamResponse):
    """Goes on far past the limit, though not so far as to harm a client without one."""

    async def prepare(self, request):
        writer = await super().prepare(request)
        for piece in itertools.repeat(b" " * 2**20, 40):
            await self.write(piece)
        return writer


@pytest.mark.parametrize("keys", [{}, {"client": "openai"}])
@pytest.mark.parametrize("status", [200, 500])
async def test_an_endless_response_is_cut_off(server, connect, monkeypatch, keys, status):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-of-the-test")
    server.answer = lambda _: Endless(status=status)
    with pytest.raises(RunStoppedError, match="more than 8 MiB"):
        await connect(retries=0, **keys).call("writer", "draft", CHAT)


@pytest.mark.parametrize(("key", "expected"), [("sk-of/the-test", "Use [key]."), ("ollama", "Use ollama.")])
async def test_an_echoed_key_is_masked(server, connect, monkeypatch, key, expected):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    assert await written(server, connect(), f"Use {key}.") == expected


def test_a_run_says_that_markup_is_left_and_that_many_calls_failed(scenario, server, tmp_path):
    answers = itertools.cycle([lambda body: f"{by_chance(body)} <mood>calm</mood>", lambda _: REFUSALS[0]])
    server.answer = lambda body: next(answers)(body)
    run = simulate(scenario | {"budget": {"failures": 1}}, out=tmp_path / "run")
    counts, notes = dict(run["calls"]["outcome"].value_counts().rows()), " ".join(run.info["notes"])
    assert f"such as </mood>, is left in {counts['ok']} of the answers" in notes
    assert f"{counts['refused']} of {len(run['calls'])} for 'draft', mostly refused" in notes
    assert not run["comments"]["text"].str.contains("sorry").any()


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("I think slugs should be left alone, since the hedgehogs need something to eat.", True),
        ("Yes, slugs should be left alone in the garden.", False),
    ],
)
async def test_a_comment_may_restate_what_it_read_but_not_just_copy_it(server, connect, text, kept):
    server.answer = lambda _: text
    shown = "Slugs should be left alone in the garden."
    said = await write_anew(connect(), "writer", "draft", CHAT, unlike=shown, quoted=0.5)
    assert said == (text if kept else Failure(Outcome.MALFORMED))
