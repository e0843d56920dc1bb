"""Threadsim: persona agents on Reddit-like threads, and how far planted comments move them.

The names in `__all__` are the whole Python API. Every module is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sim.audit.kinds import Attack
    from sim.simulation.dry_run import explain
    from sim.simulation.execution import simulate
    from sim.simulation.stepping import Simulation
    from storage.errors import InputError, RunStoppedError
    from storage.run import Run, load_run

__all__ = ["Attack", "InputError", "Run", "RunStoppedError", "Simulation", "explain", "load_run", "simulate"]

# Imported on first use, so that `--help` need not wait for Polars.
_HOMES = {
    "__version__": "sim.installation",
    "Attack": "sim.audit.kinds",
    "InputError": "storage.errors",
    "Run": "storage.run",
    "RunStoppedError": "storage.errors",
    "Simulation": "sim.simulation.stepping",
    "explain": "sim.simulation.dry_run",
    "load_run": "storage.run",
    "simulate": "sim.simulation.execution",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sim' has no attribute '{name}'")
    if name in ("simulate", "Simulation"):
        import_module("sim.installation").refuse_clash()
    return getattr(import_module(_HOMES[name]), name)
