"""Gives each agent the adapter that was trained on its author."""

import logging
from dataclasses import replace
from pathlib import Path

from agents.models.local.weights import fetch_weights, require_training, weights_hash
from agents.persona import Persona
from agents.settings.model import ModelSettings
from agents.training.adapters import CONFIG, WEIGHTS, AdapterSet, Learnt
from storage.corpus import Corpus
from storage.errors import InputError
from storage.files import content_hash

log = logging.getLogger("threadsim")


def with_adapters(personas: tuple[Persona, ...], path: Path, model: ModelSettings, corpus: Corpus) -> list[Persona]:
    """Return the personas, each with its adapter from a set if it has one.

    Raises:
        InputError: The set is of another base model or of other users, or it is damaged.
    """
    adapters = AdapterSet.read(path)
    _check_base(adapters, model)
    _check_weights(adapters)
    authors = dict(corpus.samples.select("sample_id", "author_id").iter_rows())
    users = {authors[id_]: user for user in adapters.users for id_ in user.sample_ids if id_ in authors}
    missing = sum(persona.source_author_id not in users for persona in personas)
    if missing == len(personas):
        raise InputError(
            f"adapters: {path} was trained on none of this population's authors. "
            "Use the `corpus` and the `population` that it was trained with."
        )
    if missing:
        log.warning("%s has no adapter for %s of the %s personas.", path, f"{missing:,}", f"{len(personas):,}")
    return [_adapted(persona, adapters, users.get(persona.source_author_id)) for persona in personas]


def base_model(model: ModelSettings) -> str:
    """Return the repository or folder of a model's weights. Behind a server's own name, `tokenizer` tells it."""
    named = model.provider != "local" and ("/" in model.tokenizer or Path(model.tokenizer).is_dir())
    return model.tokenizer if named else model.name


def _adapted(persona: Persona, adapters: AdapterSet, user: Learnt | None) -> Persona:
    return replace(persona, adapter=adapters.adapter(user), name=user.told or persona.name) if user else persona


def _check_base(adapters: AdapterSet, model: ModelSettings) -> None:
    if model.provider == "local":
        require_training()
        if weights_hash(fetch_weights(model.name)) == adapters.base_weights:
            return
        mend = "Name that model, with the same weights, or train again."
    elif adapters.base_model in (model.name, base_model(model)):
        return
    else:
        mend = f"If that is the server's name for the same model, set `model.tokenizer: {adapters.base_model}`."
    raise InputError(
        f"adapters: {adapters.path} was trained on the base model '{adapters.base_model}', "
        f"and cannot be used with '{model.name}'. {mend}"
    )


def _check_weights(adapters: AdapterSet) -> None:
    for adapter in {adapters.adapter(user) for user in adapters.users}:
        weights = adapter.folder / WEIGHTS
        whole = weights.is_file() and (adapter.folder / CONFIG).is_file()
        if not (whole and adapter.name.endswith(content_hash(weights))):
            raise InputError(
                f"adapters: a file in {adapter.folder} is missing, or has changed since it was trained. "
                "Delete that folder, and run the same `train` command again."
            )
