"""All chance in a run. A draw depends on where it is made, and never on what was drawn before it."""

import struct
from hashlib import blake2b
from random import Random


def digest(*place: str | int) -> int:
    """Return 63 bits that depend only on the arguments."""
    return int.from_bytes(blake2b(repr(place).encode(), digest_size=8).digest()) >> 1


def draws(seed: int, agent_id: str, tick: int, purpose: str) -> Random:
    """Return the random stream of one agent's one purpose in one tick."""
    return Random(digest(seed, agent_id, tick, purpose))


def uniforms(count: int, seed: int, agent_id: str, tick: int, purpose: str) -> list[float]:
    """Return up to 16 numbers from 0 to 1. Where their count is known, that is far quicker than a stream."""
    bits = blake2b(f"{seed} {agent_id} {tick} {purpose}".encode()).digest()
    return [number / 2**32 for number in struct.unpack_from(f"<{count}I", bits)]
