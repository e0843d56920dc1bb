"""How a request names a LoRA adapter."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Adapter:
    """One trained adapter."""

    name: str
    """Its name in the journal and on a server. It ends in a hash of the weights, so no two adapters share one."""
    folder: Path
    """Its PEFT folder on the driver's machine, which only a local model reads."""
