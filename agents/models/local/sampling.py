"""What the local model does alike with and without adapters."""

import os

TOP_K = 40  # Nucleus sampling over the whole vocabulary would cost more than a small model's own step.
REPETITION_PENALTY = 1.1
_MOST_THREADS = 8


def threads(sharers: int = 1) -> int:
    """Return how many threads a model may use, where several share the machine's cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(os.environ.get("THREADSIM_THREADS", max(1, min(_MOST_THREADS, cores // sharers))))
