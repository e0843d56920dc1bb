"""The raw, evaluation, test and clean sets, and their form as chats for fine-tuning."""

import math
from collections.abc import Iterator, Mapping

import orjson
import polars as pl

from agents.draws import digest
from agents.models.chat import Message
from agents.persona.cast import Cast
from agents.persona.traits import assigned
from agents.view import View
from sim.engine.messages import ServicesSpec
from sim.scenario.studies import DialogueSettings
from sim.studies.dialogue.conversation import instruction
from storage.tables import Row

CHAT_FORMAT_VERSION = 1

_KEYS = ("variant", "seed", "arm", "dialogue_id", "topic", "set")


def names_of(cast: Cast, agents: tuple[str, str]) -> tuple[str, str]:
    """Return what the two call each other."""
    return cast[agents[0]].name or "Alex", cast[agents[1]].name or "Sam"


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
    agents, texts = (dialogue["opener_id"], dialogue["partner_id"]), dialogue["texts"]
    names = names_of(spec.cast, agents)
    for side, agent in enumerate(agents[: len(texts)]):
        persona = spec.cast[agent]
        note = instruction(spec.prompts, settings, names[1 - side], opening=not side)
        task = spec.prompts.render("dialogue", view=View(dialogue["topic"], notes=(note,)), mood=None)
        role = spec.prompts.render("persona", persona=persona)
        messages = [Message(role="system", content=f"{role}\n{task}" if side else role)]
        messages += [] if side else [Message(role="user", content=task)]
        messages += [Message(role="assistant" if n % 2 == side else "user", content=t) for n, t in enumerate(texts)]
        yield {
            "format_version": CHAT_FORMAT_VERSION,
            **{key: dialogue[key] for key in _KEYS},
            "agent_id": agent,
            "traits": [f"{level} {trait}" for trait, level in assigned(persona.traits).items()],
            "messages": messages if messages[-1]["role"] == "assistant" else messages[:-1],
        }
