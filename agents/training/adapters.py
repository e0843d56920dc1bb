"""A set of adapters: one method's PEFT folders, and a record of what they were trained on."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from agents.models.adapter import Adapter
from storage.errors import InputError
from storage.files import read_manifest, write_manifest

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
        """Read a set.

        Raises:
            InputError: The folder is not a whole set.
        """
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
