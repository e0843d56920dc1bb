"""Where personas come from: a module for each source, and here the population that mixes several."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from agents.persona import Persona
from agents.persona.cast import Cast, agent_id
from agents.settings.population import MixPart, PersonaSource, PopulationSettings
from storage.errors import InputError


def cast_mix(settings: PopulationSettings, cast_source: Callable[[PopulationSettings], Cast]) -> Cast:
    """Cast each part at its size, and number the agents through: a corpus's first, and then the parts in order."""
    parts = sorted(settings.mix, key=lambda part: part.source != "corpus")

    def cast(part: MixPart, size: int | None) -> Cast:
        own = {key: getattr(part, key) for key in PersonaSource.model_fields}
        return cast_source(settings.model_copy(update={**own, "mix": (), "size": size}))

    whole = {n: cast(part, part.size) for n, part in enumerate(parts) if not part.share}
    if not (whole or settings.size):
        whole = {n: cast(part, None) for n, part in enumerate(parts)}
    sizes = _sizes(parts, [len(whole.get(n, ())) for n in range(len(parts))], settings.size)
    casts = [whole[n] if len(whole.get(n, ())) == size else cast(parts[n], size) for n, size in enumerate(sizes)]
    # A corpus's activity is in comments a day, and the others' is relative to the usual agent.
    usual = float(casts[0].activity.mean()) if parts[0].source == "corpus" else 1
    personas: list[Persona] = []
    for part, own_cast in zip(parts, casts, strict=True):
        personas += _renumbered(own_cast, len(personas), part.label, 1 if part.source == "corpus" else usual)
    return Cast(personas, seed=settings.seed)


def _sizes(parts: Sequence[MixPart], natural: Sequence[int], total: int | None) -> list[int]:
    shares = sum(part.share or 0 for part in parts)
    if all(part.share for part in parts):
        total = total or sum(natural)
        wanted = [total * (part.share or 0) / shares for part in parts]
    else:
        fixed = sum(part.size or 0 for part in parts)
        free = sum(natural) - fixed
        if total and not free and abs(total * (1 - shares) - fixed) >= 1:
            raise InputError("population.size: is not what the sizes and shares of `mix` add up to. Leave it out.")
        size = total or sum(natural) / (1 - shares)
        rest = size * (1 - shares) - fixed
        wanted = [
            p.size or (size * p.share if p.share else rest * n / free) for p, n in zip(parts, natural, strict=True)
        ]
    ends = [round(sum(wanted[:count]) + 1e-9) for count in range(len(parts) + 1)]
    sizes = [ends[n + 1] - ends[n] for n in range(len(parts))]
    for part, count in zip(parts, sizes, strict=True):
        if count < 1:
            raise InputError(f"population.mix: '{part.label}' would have no agent. Raise its share or population.size.")
    return sizes


def _renumbered(cast: Cast, first: int, label: str, activity: float) -> list[Persona]:
    return [
        replace(
            persona,
            agent_id=agent_id(first + number),
            reuses=persona.reuses and agent_id(first + int(persona.reuses[1:])),
            traits=(*persona.traits, f"part={label}"),
            activity=persona.activity * activity,
        )
        for number, persona in enumerate(cast[agent_id(number)] for number in range(len(cast)))
    ]
