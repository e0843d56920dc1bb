"""Real optimiser steps on a tiny model."""

from dataclasses import replace
from statistics import fmean

import pytest

pytest.importorskip("trl")

import huggingface_hub.utils._telemetry
import peft
import safetensors.torch
import torch

from agents.models.local.adapted import load_base
from agents.models.local.weights import ChatTemplate
from agents.persona.adapters import WEIGHTS
from sim.training import fitting
from sim.training.curriculum import Course, Lesson, Rate, write_files
from sim.training.fitting import comment_loss, fit, make_trainer
from sim.training.settings import DpoSettings, GrpoSettings, SftSettings

THINGS = ("compost", "tomatoes", "slugs", "hoses", "frost", "manure", "netting", "onions")
LESSONS = [
    Lesson(thing, "a0", [{"role": "user", "content": f"Post: {thing}"}], f"My {thing} are great", "Your rent is awful")
    for thing in THINGS
]


def course(tiny, method, schedule):
    return Course(method, schedule, str(tiny), 8, 16, 7, LESSONS[:6], LESSONS[6:])


def silent(message):
    return None


def count_of_e(message):
    return [text.count("e") for text in message.texts] if isinstance(message, Rate) else None


def loaded(tiny, fitted, folder):
    return peft.AutoPeftModelForCausalLM.from_pretrained(write_files(fitted.files, folder))


def test_sft_lowers_the_loss_on_comments_that_it_has_not_seen(tiny, tmp_path):
    fitted = fit(course(tiny, "sft", SftSettings(epochs=8, learning_rate=0.01)), None, 1, silent)
    assert fitted.steps == len(fitted.curve) == 16
    assert fitted.heldout_loss_after < fitted.heldout_loss_before - 1
    reloaded = comment_loss(loaded(tiny, fitted, tmp_path / "adapter"), ChatTemplate(tiny), LESSONS[6:])
    assert reloaded == pytest.approx(fitted.heldout_loss_after, abs=1e-4)


def test_dpo_widens_the_margin_of_the_true_comment(tiny, tmp_path):
    fitted = fit(course(tiny, "dpo", DpoSettings(epochs=4, learning_rate=0.01)), None, 1, silent)
    assert fitted.curve[0] == pytest.approx(0, abs=1e-5)
    assert fitted.curve[-1] > 1

    def margin(model):
        rejected = [replace(lesson, comment=lesson.rejected) for lesson in LESSONS[6:]]
        return comment_loss(model, ChatTemplate(tiny), rejected) - comment_loss(model, ChatTemplate(tiny), LESSONS[6:])

    assert margin(loaded(tiny, fitted, tmp_path / "adapter")) > margin(load_base(tiny)) + 1


def test_grpo_raises_a_reward_that_can_be_learnt(tiny):
    schedule = GrpoSettings(epochs=10, batch_size=2, generations=6, max_tokens=8, learning_rate=0.03)
    curve = fit(course(tiny, "grpo", schedule), None, 1, count_of_e).curve
    assert fmean(curve[-5:]) > 2 * fmean(curve[:5])


def test_grpo_learns_nothing_from_answers_without_a_reward(tiny):
    def failing(message):
        return [None, 3, 3, None, None, None] if isinstance(message, Rate) else None

    schedule = GrpoSettings(max_steps=2, batch_size=2, generations=3, max_tokens=4, learning_rate=0.03)
    fitted = fit(course(tiny, "grpo", schedule), None, 1, failing)
    assert fitted.heldout_loss_after == pytest.approx(fitted.heldout_loss_before, abs=1e-4)


def test_the_loss_covers_only_the_comment_after_the_simulations_tokens(tiny, tmp_path):
    template = ChatTemplate(tiny)
    lesson = replace(LESSONS[0], comment="My </s> are great")
    trainer = make_trainer(
        replace(course(tiny, "sft", SftSettings()), lessons=[lesson]), load_base(tiny), template, str(tmp_path), silent
    )
    (batch,) = trainer.get_train_dataloader()
    ids, scored = batch["input_ids"][0].tolist(), batch["labels"][0] != -100
    prompt = template.ids(template.render(lesson.prompt))
    assert ids[: len(prompt)] == prompt
    assert template.tokenizer.decode(batch["labels"][0][scored].tolist(), False) == "My < /s> are great</s>"


@pytest.mark.parametrize(
    ("method", "schedule"),
    [("sft", SftSettings), ("dpo", DpoSettings), ("grpo", lambda **keys: GrpoSettings(max_tokens=4, **keys))],
)
def test_a_checkpoint_leads_to_the_weights_of_an_unbroken_job(tiny, monkeypatch, method, schedule):
    monkeypatch.setattr(fitting, "CHECKPOINT_SECONDS", 0)
    whole, messages = course(tiny, method, schedule(epochs=2, batch_size=3, learning_rate=0.01)), []

    def keep(message):
        messages.append(message)
        return count_of_e(message)

    unbroken = fit(whole, None, 1, keep)
    last = [message for message in messages if getattr(message, "checkpoint", None)][-1]
    messages.clear()
    resumed = fit(whole, last.checkpoint, 1, keep)
    assert min(message.steps for message in messages if hasattr(message, "steps")) == 3
    assert resumed.curve == pytest.approx(unbroken.curve, abs=1e-5)
    torch.testing.assert_close(*(safetensors.torch.load(fitted.files[WEIGHTS]) for fitted in (resumed, unbroken)))


def test_trl_reports_to_nobody(tiny, tmp_path, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    started = []
    monkeypatch.setattr(huggingface_hub.utils._telemetry, "_start_telemetry_thread", lambda: started.append(True))
    make_trainer(course(tiny, "sft", SftSettings()), load_base(tiny), ChatTemplate(tiny), str(tmp_path), silent)
    assert not started
