import hashlib
import shutil

import pytest
import tiktoken
from hypothesis import given
from hypothesis import strategies as st

from agents.models.hub import fetch
from agents.models.tokens import load_tokenizer
from agents.persona import Example, Persona
from agents.prompts import Prompts
from agents.prompts.builder import MESSAGE_TOKENS, PromptBuilder
from agents.view import Line, View
from sim import simulate

_GPT2 = "https://openaipublic.blob.core.windows.net/gpt-2/encodings/main/"


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    """tiktoken's `gpt2` encoding, from the same files on Hugging Face, so that tests need only one hub."""
    cache, folder = tmp_path_factory.mktemp("tiktoken"), fetch("openai-community/gpt2", "merges.txt", ["vocab.json"])
    for ours, theirs in (("merges.txt", "vocab.bpe"), ("vocab.json", "encoder.json")):
        shutil.copy(folder / ours, cache / hashlib.sha1((_GPT2 + theirs).encode()).hexdigest())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TIKTOKEN_CACHE_DIR", str(cache))
        yield tiktoken.get_encoding("gpt2")


def size(encoding, messages):
    return sum(len(encoding.encode_ordinary(message["content"])) + MESSAGE_TOKENS for message in messages)


texts = st.builds(lambda text, times: text * times, st.text(min_size=1, max_size=30), st.integers(1, 200))


@given(st.integers(200, 1500), texts, st.lists(texts, max_size=30), st.lists(texts, max_size=4))
def test_any_thread_fits_any_budget(gpt2, budget, title, said, written):
    lines = tuple(Line("A", text) for text in said)
    examples = [Example(str(number), text, text, text) for number, text in enumerate(written)]
    builder = PromptBuilder(Prompts.load({}), load_tokenizer("gpt2"), budget)
    view = View(title, title, lines, lines[0] if lines else None)
    assert size(gpt2, builder.build(Persona("a0", "corpus", habits=(title,)), examples, view, "calm")) <= budget


def test_prompts_stay_within_the_budget_as_threads_grow(gpt2, scenario, server, tmp_path):
    server.answer = lambda body: f"Long {body['seed']} 評論 " * 60
    changes = {"model.tokenizer": "gpt2", "model.prompt_tokens": 400, "forum.ticks": 15}
    simulate(scenario, out=tmp_path / "run", overrides=changes)
    assert 350 < max(size(gpt2, body["messages"]) for body in server.requests) <= 400
