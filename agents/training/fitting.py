"""The job that trains one adapter."""

import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from agents.models.local.adapted import load_base
from agents.models.local.template import ChatTemplate
from agents.models.local.weights import fetch_weights
from agents.training.adapters import CONFIG, WEIGHTS
from agents.training.course import Checkpoint, Course, Files, Fitted, Lesson, Stepped, Tell, read_files, write_files
from agents.training.trainers import CURVES, make_trainer
from storage.errors import RunStoppedError
from storage.scratch import scratch_folder

CHECKPOINT_SECONDS = 30.0
_LONGEST_COMMENT = 512


def fit(course: Course, checkpoint: Files | None, sharers: int, tell: Tell) -> Fitted:
    """Train an adapter.

    Args:
        course: What to train, and on what.
        checkpoint: The last one that this course handed over, if it was interrupted.
        sharers: How many jobs share this machine's cores.
        tell: The line to the driver.
    """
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
    curve = [entry[CURVES[course.method]] for entry in trainer.state.log_history if CURVES[course.method] in entry]
    return Fitted(files, trainer.state.global_step, before, after, curve)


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
        self._tell(Checkpoint(read_files(folder)))
        shutil.rmtree(folder)
        self._saved_at = time.monotonic()
