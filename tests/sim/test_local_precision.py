import pytest

from agents.models import Request
from agents.settings.model import ModelSettings
from tests.support.tiny_model import write_tiny_model

pytest.importorskip("ctranslate2")


def generator(name):
    from agents.models.local.generator import Generator

    return Generator(ModelSettings(name=str(name)))


def test_only_a_model_that_writes_nonsense_in_8_bits_is_run_in_32(small_model, tmp_path):
    assert generator(small_model)._model.compute_type.startswith("int8")
    assert generator(write_tiny_model(tmp_path / "random"))._model.compute_type == "float32"


@pytest.mark.parametrize(("gpus", "has_cublas", "expected"), [(0, True, "cpu"), (1, False, "cpu"), (1, True, "cuda")])
def test_a_gpu_is_used_only_with_the_library_that_it_needs(monkeypatch, caplog, gpus, has_cublas, expected):
    from agents.models.local import generator

    def load(name):
        if not has_cublas:
            raise OSError(name)

    monkeypatch.setattr(generator.ctranslate2, "get_cuda_device_count", lambda: gpus)
    monkeypatch.setattr(generator.ctypes, "CDLL", load)
    assert generator.device.__wrapped__() == expected
    assert ("libcublas.so.12" in caplog.text) != has_cublas


def test_questions_that_share_their_context_keep_their_own_answers(small_model):
    model, context = generator(small_model), "Ada keeps bees on the plot by the gate, and sells the honey in May."
    asked = [f"{context} Do you {verb} with it? Answer yes or no." for verb in ("agree", "disagree")]
    requests = [Request([{"role": "user", "content": text}], 1, 0, 1, 0, options=("yes", "no")) for text in asked]
    model._counts = lambda _: False  # In 8 bits, rounding alone moves a likelihood by some hundredths.
    prompts = [model.prompt(request) for request in requests]
    alone = [model.answer([prompt])[0].weights[0] for prompt in prompts]
    assert [answer.weights[0] for answer in model.answer(prompts[::-1])] == pytest.approx(alone[::-1], abs=1e-3)
    assert alone[0] != pytest.approx(alone[1], abs=1e-3)
