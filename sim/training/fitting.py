"""The job that trains one adapter, with TRL's trainer for its method.

A trainer is given prompts that the simulation's own `ChatTemplate` has laid out, and a tokenizer that adds nothing to
them, so an adapter is trained on the very tokens that it is later shown.
"""

import logging
import shutil
import time
from collections.abc import Sequence
from functools import partial
from math import ceil
from pathlib import Path
from statistics import fmean
from typing import Any

import datasets
import huggingface_hub.constants
import peft
import tokenizers
import torch
import transformers
import trl

from agents.draws import draws
from agents.models.local.adapted import load_base
from agents.models.local.weights import ChatTemplate, fetch_weights
from agents.persona.adapters import CONFIG, WEIGHTS
from sim.training.curriculum import Course, Files, Fitted, Lesson, Rate, Stepped, Tell, write_files
from sim.training.settings import DpoSettings, GrpoSettings, SftSettings
from storage.errors import RunStoppedError
from storage.files import scratch_folder
from storage.tables import Row

_GRPO_KL_WEIGHT = 0.001
_RECOMPUTE = (  # transformers 5.23 renamed it.
    "activation_checkpointing" if hasattr(trl.SFTConfig, "activation_checkpointing") else "gradient_checkpointing"
)
_CURVES = {"sft": "loss", "dpo": "rewards/margins", "grpo": "reward"}
"""The entry in TRL's log that each method should move."""
CHECKPOINT_SECONDS = 30.0
_LONGEST_COMMENT = 512


def fit(course: Course, checkpoint: Files | None, sharers: int, tell: Tell) -> Fitted:
    """Train an adapter, from its last checkpoint if there is one. `sharers` jobs share this machine's cores."""
    folder = fetch_weights(course.base_model)
    template = ChatTemplate(folder)
    try:
        model = load_base(folder, sharers)
        before = comment_loss(model, template, course.heldout)
        with scratch_folder() as scratch:
            trainer = make_trainer(course, model, template, str(scratch), tell)
            trainer.add_callback(_Reporter(tell))
            trainer.train(str(write_files(checkpoint, Path(scratch, "resumed"))) if checkpoint else None)
            files = _adapter_files(trainer.model, course, Path(scratch, "adapter"))
        after = comment_loss(trainer.model, template, course.heldout)
    except torch.OutOfMemoryError:
        raise RunStoppedError(
            "Training ran out of memory. Free some and run the same command again, or use a smaller model or prompt."
        ) from None
    curve = [entry[_CURVES[course.method]] for entry in trainer.state.log_history if _CURVES[course.method] in entry]
    return Fitted(files, trainer.state.global_step, before, after, curve)


def make_trainer(course: Course, model: Any, template: ChatTemplate, scratch: str, tell: Tell) -> Any:
    """Return a trainer that puts a new adapter on the model."""
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True  # TRL would report each trainer to Hugging Face.
    datasets.disable_progress_bars()
    logging.getLogger("trl").setLevel(logging.ERROR)
    transformers.set_seed(course.seed)
    trainer_of, rows = _recipe(course, template, _common(course, model, scratch), tell)
    trainer = trainer_of(
        model=model,
        train_dataset=datasets.Dataset.from_list(rows),
        processing_class=_plain_tokenizer(template),
        peft_config=peft.LoraConfig(
            r=course.rank, lora_alpha=course.alpha, target_modules="all-linear", task_type="CAUSAL_LM"
        ),
    )
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer


def _common(course: Course, model: Any, scratch: str) -> dict[str, Any]:
    on_gpu = model.device.type == "cuda"
    return {
        "output_dir": scratch,
        "seed": course.seed,
        "max_steps": course.steps,
        "learning_rate": course.schedule.learning_rate,
        "per_device_train_batch_size": 1,
        "gradient_accumulation_steps": course.batch_size,
        "use_cpu": not on_gpu,
        "bf16": str(model.dtype) == "torch.bfloat16",
        _RECOMPUTE: on_gpu,  # It saves memory, and costs a third more time.
        "dataloader_pin_memory": on_gpu,
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }


def _recipe(course: Course, template: ChatTemplate, common: dict[str, Any], tell: Tell) -> tuple[Any, list[Row]]:
    """Return what makes the method's trainer, and the rows that it learns from."""
    prompts = [(template.render(lesson.prompt), lesson) for lesson in course.lessons]
    text = template.as_text
    match course.schedule:
        case SftSettings(max_length=length):
            rows = [{"prompt": prompt, "completion": text(lesson.comment)} for prompt, lesson in prompts]
            config = trl.SFTConfig(**common, max_length=length, completion_only_loss=True)
            return partial(trl.SFTTrainer, args=config), rows
        case DpoSettings(max_length=length, beta=beta):
            rows = [{"prompt": p, "chosen": text(s.comment), "rejected": text(s.rejected or "")} for p, s in prompts]
            return partial(trl.DPOTrainer, args=trl.DPOConfig(**common, max_length=length, beta=beta)), rows
        case GrpoSettings(generations=generations, max_tokens=max_tokens):
            # TRL's own shuffle would start again on resuming, and drop each epoch's last samples.
            draw, passes = draws(course.seed, "", 0, "order"), ceil(course.steps * course.batch_size / len(prompts))
            order = [pair for _ in range(passes) for pair in draw.sample(prompts, len(prompts))]
            rows = [{"prompt": prompt, "sample_id": lesson.sample_id} for prompt, lesson in order]
            arguments = {
                "num_generations": generations,
                "gradient_accumulation_steps": course.batch_size * generations,
                "max_completion_length": max_tokens,
                "shuffle_dataset": False,
                "loss_type": "grpo",
                "beta": _GRPO_KL_WEIGHT,
            }
            config = trl.GRPOConfig(**common | arguments)
            return partial(trl.GRPOTrainer, args=config, reward_funcs=partial(_reward, tell, generations)), rows
    raise TypeError(course.schedule)


def _reward(
    tell: Tell, generations: int, completions: list[str], sample_id: list[str], trainer_state: Any, **_: Any
) -> list[float | None]:
    rewards = tell(Rate(trainer_state.global_step, sample_id, [text.strip() for text in completions]))
    groups = (rewards[start : start + generations] for start in range(0, len(rewards), generations))
    return [value for group in groups for value in _filled(group)]


def _filled(group: Sequence[float | None]) -> Sequence[float | None]:
    """Give an answer without a reward its group's mean, so that it is pushed neither up nor down."""
    known = [value for value in group if value is not None]
    return [fmean(known) if value is None else value for value in group] if known else group


def _plain_tokenizer(template: ChatTemplate) -> Any:
    plain = tokenizers.Tokenizer.from_str(template.tokenizer.to_str())
    plain.post_processor = tokenizers.processors.ByteLevel()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=plain, eos_token=template.end, pad_token=template.end, padding_side="left"
    )


def comment_loss(model: Any, template: ChatTemplate, lessons: Sequence[Lesson]) -> float | None:
    """Return the mean cross-entropy of the tokens of the comments and of their ends, in nats."""
    total, count = 0.0, 0
    model.eval()
    for lesson in lessons:
        comment = template.ids(template.as_text(lesson.comment) + template.end)[:_LONGEST_COMMENT]
        ids = torch.tensor([template.ids(template.render(lesson.prompt)) + comment], device=model.device)
        with torch.no_grad():
            logits = model(input_ids=ids[:, :-1], logits_to_keep=len(comment), use_cache=False).logits
        total += torch.nn.functional.cross_entropy(logits[0].float(), ids[0, -len(comment) :], reduction="sum").item()
        count += len(comment)
    return total / count if count else None


def _adapter_files(model: Any, course: Course, folder: Path) -> Files:
    # PEFT would record the path of this machine's copy, which no other tool could load.
    model.peft_config["default"].base_model_name_or_path = course.base_model
    model.save_pretrained(folder, save_embedding_layers=False)
    return {name: (folder / name).read_bytes() for name in (CONFIG, WEIGHTS)}


class _Reporter(transformers.TrainerCallback):  # type: ignore[misc]
    """Tells the driver of each step, and hands it a checkpoint now and then."""

    def __init__(self, tell: Tell) -> None:
        self._tell = tell
        self._saved_at = time.monotonic()

    def on_substep_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._tell(Stepped(state.global_step))  # This is also where a job learns that it should stop.

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._tell(Stepped(state.global_step))
        due = time.monotonic() - self._saved_at >= CHECKPOINT_SECONDS
        control.should_save = due and state.global_step < state.max_steps

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        folder = Path(args.output_dir, f"checkpoint-{state.global_step}")
        self._tell(Stepped(state.global_step, {f.name: f.read_bytes() for f in folder.iterdir() if f.is_file()}))
        shutil.rmtree(folder)
        self._saved_at = time.monotonic()
