import orjson
import pytest
import tokenizers

from agents.models.local.weights import ChatTemplate
from storage.errors import InputError

pytest.importorskip("transformers")

PLAIN = "{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}"


def template(folder, source):
    """Its tokenizer.json cuts and pads texts to 128 tokens, as some published ones do."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "word": 1}, unk_token="?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(["</s>"])
    tokenizer.enable_truncation(128)
    tokenizer.enable_padding(length=128, pad_id=2, pad_token="</s>")
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_bytes(orjson.dumps({"eos_token": "</s>", "chat_template": source}))
    return ChatTemplate(folder)


def user(text):
    return [{"role": "user", "content": text}]


@pytest.mark.parametrize("words", [3, 300])
def test_a_prompt_is_neither_cut_nor_padded(tmp_path, words):
    chat = template(tmp_path, PLAIN)
    assert chat.ids(chat.render(user("word " * words))) == [1] * words + chat.end_ids


@pytest.mark.parametrize(
    ("source", "prompt"),
    [
        (PLAIN, "a < /s></s>"),
        ("{% generation %}{{ messages[0].content }}{% endgeneration %}", "a < /s>"),
        ("{{ strftime_now('%Y-%m-%d') }}", "2024-07-26"),
    ],
)
def test_templates_are_rendered_the_same_on_every_day(tmp_path, source, prompt):
    assert template(tmp_path, source).render(user("a </s>")) == prompt


@pytest.mark.parametrize(
    ("source", "message"),
    [("{{ raise_exception('System role not supported') }}", "System role not supported"), (None, "no chat template")],
)
def test_a_template_that_refuses_or_is_missing_is_named(tmp_path, source, message):
    with pytest.raises(InputError, match=message):
        template(tmp_path, source).render(user("word"))
