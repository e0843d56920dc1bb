"""A real chat model with random weights, small enough to train in a moment."""

import json

from tests.support.corpus import dump_rows

_CHAT = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}<s>assistant\n\n"
_PROMPT_WORDS = "You are a person who comments on a forum. Give only your comment, in your own voice. Post: Answer the"


def write_tiny_model(folder, seed=0):
    import torch
    import transformers
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    learning = trainers.BpeTrainer(
        vocab_size=400,
        special_tokens=["<s>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([row["body"] for row in dump_rows()[1]] + [_PROMPT_WORDS] * 50, learning)
    config = transformers.LlamaConfig(
        vocab_size=tokenizer.get_vocab_size(),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=2,
        bos_token_id=0,
        eos_token_id=1,
        initializer_range=0.2,
    )
    torch.manual_seed(seed)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    marks = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<s>"}
    described = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": _CHAT, **marks}
    (folder / "tokenizer_config.json").write_text(json.dumps(described))
    return folder
