"""A set of adapters: one method's PEFT folders, and a record of what they were trained on."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

from agents.models import Adapter
from agents.models.local.weights import fetch_weights, require_training, weights_hash
from agents.persona import Persona
from agents.settings.model import ModelSettings
from storage.corpus import Corpus
from storage.errors import InputError
from storage.files import content_hash, read_manifest, write_manifest

FORMAT_VERSION = 1
MANIFEST = "adapters.json"
CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"

log = logging.getLogger("threadsim")


@dataclass(frozen=True)
class Learnt:
    """What an adapter has learnt of one user. Samples identify the user, since pseudonyms differ between machines."""

    name: str
    folder: str
    sample_ids: Sequence[str]
    told: str | None = None
    """The name by which a shared adapter knows the user."""


@dataclass(frozen=True)
class AdapterSet:
    """The folder that a scenario names under `adapters`."""

    path: Path
    base_model: str
    base_weights: str
    users: Sequence[Learnt]

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a set, and refuse a folder that is not a whole one."""
        if not (path / MANIFEST).is_file():
            inside = sorted(str(file.parent) for file in path.glob(f"*/{MANIFEST}"))
            mend = f"Name one of: {', '.join(inside)}." if inside else "Name one method's folder, such as DIR/sft."
            raise InputError(f"adapters: {path} is not a set of adapters that `train` has finished. {mend}")
        manifest = read_manifest(path / MANIFEST, newest=FORMAT_VERSION)
        try:
            users = [Learnt(**user) for user in manifest["users"]]
            return cls(path, manifest["base_model"], manifest["base_weights"], users)
        except (KeyError, TypeError):
            raise InputError(f"{path / MANIFEST} is damaged. Run the same `train` command again.") from None

    def write(self) -> None:
        """Record the set, whose PEFT folders must be in place."""
        base = {"base_model": self.base_model, "base_weights": self.base_weights}
        users = [asdict(user) for user in self.users]
        write_manifest(self.path / MANIFEST, {"format_version": FORMAT_VERSION, **base, "users": users})

    @property
    def sample_ids(self) -> set[str]:
        """All samples that any of its adapters was trained on."""
        return {sample_id for user in self.users for sample_id in user.sample_ids}

    def adapter(self, user: Learnt) -> Adapter:
        """Return a user's adapter."""
        return Adapter(user.name, self.path / user.folder)


def refuse_trained_on(path: Path, sample_ids: Iterable[str]) -> None:
    """Raise an `InputError` if any adapter of a set was trained on any of the samples."""
    if seen := sorted(AdapterSet.read(path).sample_ids.intersection(sample_ids)):
        raise InputError(
            f"adapters: {path} was trained on {len(seen):,} of the samples that this audit would test it on, such as "
            f"{seen[0]}. Audit on the corpus and split that it was trained with, or train again on this one."
        )


def warn_of_foresight(path: Path, past_ids: Iterable[str]) -> None:
    """Warn if a set was trained on samples from beyond a forum's past."""
    if later := AdapterSet.read(path).sample_ids.difference(past_ids):
        log.warning(
            "%s was trained on %s comments from after forum.start, so its agents know some of what is to come. "
            "To avoid that, train with this forum's scenario.",
            path,
            f"{len(later):,}",
        )


def with_adapters(personas: tuple[Persona, ...], path: Path, model: ModelSettings, corpus: Corpus) -> list[Persona]:
    """Give each persona its adapter, if it has one. Refuse a damaged set, or one of another model or other users."""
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
    own = ((persona, users.get(persona.source_author_id)) for persona in personas)
    return [replace(p, adapter=adapters.adapter(user), name=user.told or p.name) if user else p for p, user in own]


def base_model(model: ModelSettings) -> str:
    """Return the repository or folder of a model's weights. Behind a server's own name, `tokenizer` tells it."""
    named = model.provider != "local" and ("/" in model.tokenizer or Path(model.tokenizer).is_dir())
    return model.tokenizer if named else model.name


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
