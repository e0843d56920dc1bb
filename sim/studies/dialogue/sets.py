"""The evaluation, test and clean sets: their form as chats for fine-tuning, and the sheet on which a user labels."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import orjson
import polars as pl

from agents.draws import digest
from agents.models import Message
from agents.persona.traits import assigned
from agents.view import View, alias
from sim.engine.jobs import ServicesSpec
from sim.studies.dialogue import DialogueSettings
from sim.studies.dialogue.conversation import instruction, names_of
from sim.studies.dialogue.metrics import VERDICTS, label_metrics
from storage.errors import InputError, suggest
from storage.inputs.user_tables import read_table
from storage.schemas.run import METRICS
from storage.schemas.studies import LABEL_SHEET
from storage.tables import Row

CHAT_FORMAT_VERSION = 1

_KEYS = ("variant", "seed", "arm", "dialogue_id", "topic", "set")


def held_out(settings: DialogueSettings, seed: int) -> dict[str, str]:
    """Draw the dialogues of the evaluation and the test set, before any is held, so that no verdict picks them."""
    order = sorted((f"d{number}" for number in range(settings.pairs)), key=lambda name: digest(seed, name, "set"))
    evaluation, test = (
        math.ceil(round(share * settings.pairs, 6)) for share in (settings.evaluation_share, settings.test_share)
    )
    return dict(zip(order, ["evaluation"] * evaluation + ["test"] * test, strict=False))


def as_chats(dialogues: pl.DataFrame, specs: Mapping[str, ServicesSpec], settings: DialogueSettings) -> str:
    """Return JSONL with a line for each speaker of each dialogue, in which that speaker is the assistant."""
    chats = (chat for row in dialogues.iter_rows(named=True) for chat in _chats(row, specs[row["arm"]], settings))
    return "".join(orjson.dumps(chat).decode() + "\n" for chat in chats)


def _chats(dialogue: Row, spec: ServicesSpec, settings: DialogueSettings) -> Iterator[Row]:
    speakers, texts = [spec.cast[dialogue[key]] for key in ("opener_id", "partner_id")], dialogue["texts"]
    for side, persona in enumerate(speakers[: len(texts)]):
        note = instruction(spec.prompts, settings, names_of(speakers)[1 - side], opening=not side)
        task = spec.prompts.render("dialogue", view=View(dialogue["topic"], notes=(note,)), mood=None)
        role = spec.prompts.render("persona", persona=persona)
        messages = [Message(role="system", content=f"{role}\n{task}" if side else role)]
        messages += [] if side else [Message(role="user", content=task)]
        messages += [Message(role="assistant" if n % 2 == side else "user", content=t) for n, t in enumerate(texts)]
        yield {
            "format_version": CHAT_FORMAT_VERSION,
            **{key: dialogue[key] for key in _KEYS},
            "agent_id": persona.agent_id,
            "traits": [f"{level} {trait}" for trait, level in assigned(persona.traits).items()],
            "messages": messages if messages[-1]["role"] == "assistant" else messages[:-1],
        }


def read_labels(path: Path) -> dict[str, str]:
    """Return a filled sheet's labels by id. A row without a label is skipped."""
    table = read_table(path, LABEL_SHEET.columns)
    id_column, label_column = table.column("id"), table.column("label")
    labels: dict[str, str] = {}
    for row in table.rows:
        id_, label = row[id_column].lower(), " ".join(row[label_column].lower().replace("_", " ").split())
        if not label:
            continue
        if label not in VERDICTS:
            raise row.error(f"{label!r:.60} is no label. {suggest(label, VERDICTS)}")
        if labels.setdefault(id_, label) != label:
            raise row.error(f"{id_!r:.60} is labelled both '{labels[id_]}' and '{label}'. Keep one.")
    if not labels:
        raise InputError(f"{path} has no label yet. Write high, low or not sure in the column `label`.")
    return labels


def check_labels(
    dialogues: pl.DataFrame, portrayals: pl.DataFrame, labels: Mapping[str, str]
) -> tuple[pl.DataFrame, pl.DataFrame, list[str]]:
    """Return the sheet for some dialogues, each judge's agreement with the labels, and a note on stray ones.

    The sheet asks about each assigned trait, and shows neither a card nor a verdict.
    """
    shown = dialogues.select("seed", "arm", "dialogue_id", "topic", "texts", "opener_id")
    verdicts = portrayals.drop_nulls("level").join(shown, on=["seed", "arm", "dialogue_id"], maintain_order="left")
    questions = LABEL_SHEET.frame([_question(row) for row in verdicts.iter_rows(named=True)])
    stray, agreement = len(labels.keys() - set(questions["id"])), METRICS.frame()
    if stray < len(labels):
        agreement = label_metrics(verdicts.with_columns(label=questions["id"].replace_strict(labels, default=None)))
    note = (
        f"{stray:,} of {len(labels):,} labels in dialogue.labels are for dialogues that are not in this "
        "evaluation set, and are left out. Give `--from` the run whose sheet was labelled."
    )
    return questions.unique("id").sort("topic", "dialogue", "speaker", "trait"), agreement, [note] if stray else []


def _question(verdict: Row) -> Row:
    """The id comes from the words, so that a label cannot be held against a dialogue that came out differently."""
    shown = {
        "topic": verdict["topic"],
        "dialogue": "\n".join(f"{alias(place % 2)}: {text}" for place, text in enumerate(verdict["texts"])),
        "speaker": alias(int(verdict["agent_id"] != verdict["opener_id"])),
        "trait": verdict["trait"],
    }
    return {"id": f"q{digest(*shown.values()):016x}", **shown}
