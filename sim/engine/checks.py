"""Checks, at next to no cost and before Ray starts, that a run's models can be used."""

import logging
from collections.abc import Iterable
from typing import Any

from agents.instruments.polarity import Polarity
from agents.models.served.openai import check_access, listed
from agents.retrieval.embeddings import fetch_embedder, fetch_static
from agents.settings.instruments import EmbeddingSettings
from agents.settings.model import ModelSettings
from sim.engine.jobs import ServicesSpec
from sim.engine.keys import AnyModel
from sim.engine.tasks import run_to_end
from storage.errors import InputError

_OLLAMA_CONTEXT = 4096

log = logging.getLogger("threadsim")


def check_models(specs: Iterable[ServicesSpec]) -> None:
    """Download the local models that the specs name, and ask each server whether it has its model."""
    checked: list[tuple[AnyModel, list[str]]] = []
    for spec in specs:
        Polarity(spec.polarity).check()
        if spec.embeddings.static and _searches(spec):
            fetch_static(spec.embeddings.static)
        for key, settings in _wanted(spec).items():
            trained = (persona.adapter for persona in spec.cast.originals) if key == "model" else ()
            adapters = sorted({adapter.name for adapter in trained if adapter})
            if (settings, adapters) not in checked:
                _check(key, settings, adapters)
                checked.append((settings, adapters))


def _searches(spec: ServicesSpec) -> bool:
    return spec.mind.voice == "rag" or spec.mind.critic != "none"


def _wanted(spec: ServicesSpec) -> dict[str, AnyModel]:
    writer = spec.models["writer"]
    wanted: dict[str, AnyModel] = {"model": writer}
    wanted |= {f"roles.{role}": model for role, model in spec.models.items() if model != writer}
    if spec.mind.voice == "ttm" or (_searches(spec) and not spec.embeddings.static):
        wanted["embeddings"] = spec.embeddings
    return wanted


def _check(key: str, settings: AnyModel, adapters: list[str]) -> None:
    if settings.provider == "openai":
        for base_url in settings.base_url if isinstance(settings, ModelSettings) else [settings.base_url]:
            served = run_to_end(check_access(key, settings, base_url))
            if about := listed(settings.name, served):
                _check_adapters(base_url, adapters, served)
                if isinstance(settings, ModelSettings):
                    _check_context(key, settings, about)
    elif isinstance(settings, EmbeddingSettings):
        fetch_embedder(settings.name)
    elif settings.provider == "local":
        from agents.models.local.weights import converted

        converted(settings)


def _check_adapters(base_url: str, adapters: list[str], served: dict[str, dict[str, Any]]) -> None:
    if missing := [name for name in adapters if name not in served]:
        raise InputError(
            f"adapters: {base_url} does not serve the adapter '{missing[0]}'. Start it with each adapter under the "
            "name that adapters.json gives it; for vLLM, with the arguments in vllm.txt beside that file."
        )


def _check_context(key: str, settings: ModelSettings, about: dict[str, Any]) -> None:
    """Warn of a context that the longest prompts will not fit: vLLM and llama.cpp state theirs, and Ollama hides it."""
    needed, meta = settings.prompt_budget + settings.answer_budget, about.get("meta")
    context = about.get("max_model_len") or (meta.get("n_ctx") if isinstance(meta, dict) else None)
    if isinstance(context, int) and context < needed:
        log.warning(
            f"{key}: prompt_tokens and max_tokens come to {needed:,}, and the server's context holds {context:,}. "
            "The longest prompts may end as `overflow`."
        )
    elif about.get("owned_by") == "library" and needed > _OLLAMA_CONTEXT:
        log.warning(
            f"{key}: prompt_tokens and max_tokens come to {needed:,}. Ollama cuts what its context does not hold, "
            "without saying so. Make sure that its OLLAMA_CONTEXT_LENGTH is at least that."
        )
