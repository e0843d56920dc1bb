"""What a scenario may not do unasked: send a key where it does not belong, or run a package's plugins.

A key goes to its own provider and to an address that the user set herself, and `OPENAI_API_KEY` also to this machine.
Any other pair needs her word, which is kept in her own folder, where no scenario reaches. A model's server that
answers without a key is sent none, so nothing is asked.
"""

import logging
import os
import re
import sys
import urllib.request
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from http.client import HTTPException
from typing import Any, TypeAlias, TypeVar
from urllib.error import HTTPError
from urllib.parse import urlsplit

from pydantic import BaseModel

from agents.settings.instruments import EmbeddingSettings
from agents.settings.model import OPENAI_KEY, OPENAI_URL, ModelSettings
from sim.engine.settings import SharedKeys
from storage.errors import InputError
from storage.files import config_dir

AnyModel: TypeAlias = ModelSettings | EmbeddingSettings
Model = TypeVar("Model", ModelSettings, EmbeddingSettings)

_QDRANT_KEY = "QDRANT_API_KEY"
_AZURE_SIGN_IN = "AZURE_TOKEN_CREDENTIALS"
_AZURE_KEY, _AZURE_TOKENS = "AZURE_OPENAI_API_KEY", ("AZURE_OPENAI_AD_TOKEN", _AZURE_SIGN_IN)
_AZURE_IDENTITY = ("AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET")
_ADDRESSING = ("OPENAI_BASE_URL", "OPENAI_API_VERSION", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "AZURE_OPENAI_ENDPOINT")
_AZURE = r"https://[\w.-]+\.(openai\.azure\.(com|us)|(cognitiveservices|services\.ai)\.azure\.com)"
_OWN_HOSTS = {
    OPENAI_KEY: r"https://([\w-]+\.)?api\.openai\.com|https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?",
    "ANTHROPIC_API_KEY": r"https://api\.anthropic\.com",
    "GEMINI_API_KEY": r"https://generativelanguage\.googleapis\.com",
    "OPENROUTER_API_KEY": r"https://openrouter\.ai",
    **dict.fromkeys((_AZURE_KEY, *_AZURE_TOKENS), _AZURE),
}
_USERS_ADDRESSES = ("OPENAI_BASE_URL", "AZURE_OPENAI_ENDPOINT", "RAY_ADDRESS")
_LIST = "trusted.txt"
_given: ContextVar[bool] = ContextVar("trust", default=False)
_no_calls: ContextVar[bool] = ContextVar("no_calls", default=False)

log = logging.getLogger("threadsim")


def trusting(trust: bool) -> AbstractContextManager[None]:
    """With `trust`, answer yes to every question in the block."""
    return _meanwhile(_given, trust or _given.get())


def calling_no_model(holds: bool = True) -> AbstractContextManager[None]:
    """Mark a replay or a dry run, which sends nothing to a model's server, and so asks nothing about one."""
    return _meanwhile(_no_calls, holds)


@contextmanager
def _meanwhile(variable: ContextVar[bool], value: bool) -> Iterator[None]:
    before = variable.set(value)
    try:
        yield
    finally:
        variable.reset(before)


def _is_allowed(deed: str) -> bool:
    """Tell whether the user has ever allowed a deed."""
    file = config_dir() / _LIST
    return file.is_file() and deed in file.read_text("utf-8").splitlines()


def _allow(deed: str) -> None:
    """Remember that the user allows a deed."""
    if not _is_allowed(deed):
        with (config_dir() / _LIST).open("a", encoding="utf-8") as stream:
            print(deed, file=stream)
        log.info("From now on, a scenario may %s. To take that back, edit %s.", deed, config_dir() / _LIST)


def require(deed: str) -> None:
    """Get the user's word for a deed, such as "send X to Y": from memory, `--trust` or a question; or else refuse."""
    if not (_is_allowed(deed) or _given.get() or _agrees(deed)):
        raise InputError(
            f"This scenario would {deed}. If you mean it to, add --trust (in Python, trust=True). That is remembered."
        )
    _allow(deed)


def _agrees(deed: str) -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    print(f"This scenario would {deed}. Allow that, now and later? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def hosts_in(overrides: Mapping[str, Any]) -> Iterator[str]:
    """Yield the hosts that the user names with `--set`."""
    for key, value in overrides.items():
        for item in value if isinstance(value, list | tuple) else [value]:
            if isinstance(item, Mapping):
                yield from hosts_in(item)
            elif re.fullmatch(r"(?!claims\.)(.+\.)?(base_url|qdrant_url|address)", str(key)):
                yield _host(str(item))


def check_keys(scenarios: Iterable[SharedKeys], typed: frozenset[str]) -> None:
    """Get the user's word for each key that would go where it does not belong. `typed` are the hosts of `--set`."""
    pairs = {(variable, _host(url)): (url, optional) for own in scenarios for variable, url, optional in _uses(own)}
    for (variable, host), (url, optional) in pairs.items():
        if _may_go(variable, url):
            continue
        if host in typed:
            _allow(_deed(variable, url))
        elif optional and not _given.get() and not _demands_a_key(url):
            log.info("%s is not sent to %s, which asks for no key. --trust would send it.", variable, host)
        else:
            require(_deed(variable, url))


def without_forbidden_key(model: Model) -> Model:
    """Return a model whose key may go to all its servers, or else the same model without a key."""
    if all(_may_go(variable, url) for variable, url in _keys_of(model)):
        return model
    # No variable has this name, and a server's refusal then quotes the mend.
    return model.model_copy(update={"api_key_env": f"{model.api_key_env}, and allow that with --trust"})


def variables_for(models: Iterable[AnyModel]) -> dict[str, str]:
    """Return what an actor needs of this environment: the services' addresses, and the keys of these models alone."""
    names = {_QDRANT_KEY, *_ADDRESSING, *(variable for model in models for variable, _ in _keys_of(model))}
    if _AZURE_SIGN_IN in names and os.environ.get(_AZURE_SIGN_IN):
        names.update(_AZURE_IDENTITY)
    return {name: os.environ.get(name, "") for name in names}


def _uses(scenario: SharedKeys) -> Iterator[tuple[str, str, bool]]:
    """Yield each variable with an address that it would go to, and whether the work can go on without it."""
    engine, models = scenario.engine, [model for _, model in models_in(scenario)]
    for model in () if _no_calls.get() else models:
        optional = model.client in ("auto", "aiohttp")
        yield from ((variable, url, optional and not _at_azure(model, url)) for variable, url in _keys_of(model))
    if engine.qdrant_url:
        yield _QDRANT_KEY, engine.qdrant_url, False
    if engine.address and engine.address not in ("auto", "local"):  # A cluster's nodes are handed the keys.
        variables = [_QDRANT_KEY, *(variable for model in models for variable, _ in _keys_of(model))]
        yield from ((variable, engine.address, False) for variable in variables)


def _keys_of(model: AnyModel) -> Iterator[tuple[str, str]]:
    if model.provider != "openai":
        return
    for url in model.base_url if isinstance(model, ModelSettings) else [model.base_url]:
        variables = [model.api_key_env]
        if _at_azure(model, url):
            variables = [_AZURE_KEY if model.api_key_env == OPENAI_KEY else model.api_key_env, *_AZURE_TOKENS]
        in_its_place = {"azure": "AZURE_OPENAI_ENDPOINT", "aiohttp": ""}.get(model.client, "OPENAI_BASE_URL")
        address = os.environ.get(in_its_place) if url == OPENAI_URL else None
        yield from ((variable, address or url) for variable in variables)


def _at_azure(model: AnyModel, url: str) -> bool:
    return model.client == "azure" or (model.client == "auto" and bool(re.match(_AZURE, _host(url))))


def _may_go(variable: str, url: str) -> bool:
    return (
        not os.environ.get(variable)
        or bool(re.fullmatch(_OWN_HOSTS.get(variable, ""), _host(url)))
        or _host(url) in {_host(os.environ.get(name, "")) for name in _USERS_ADDRESSES}
        or _is_allowed(_deed(variable, url))
    )


def _deed(variable: str, url: str) -> str:
    return f"send {variable} to {_host(url)}"


def _host(url: str) -> str:
    """Return an address without its path, in characters that a terminal shows as they are."""
    parts = urlsplit(url if "://" in url else f"http://{url}")
    return ascii(f"{parts.scheme}://{parts.netloc}".lower())[1:-1]


def _demands_a_key(url: str) -> bool:
    """Send a server an empty request without a key, and tell whether that is why it refuses."""
    request = urllib.request.Request(f"{url}/chat/completions", b"{}", {"Content-Type": "application/json"})
    with suppress(OSError, ValueError, HTTPException):  # One that does not answer is reported with the models' check.
        try:
            urllib.request.urlopen(request, timeout=10).close()
        except HTTPError as refusal:
            refusal.close()
            return refusal.code in (401, 403)
    return False


def models_in(scenario: SharedKeys) -> list[tuple[str, AnyModel]]:
    """Return every model that a scenario names, with its dotted key. The entries of a list have the same key."""
    found: list[tuple[str, AnyModel]] = []

    def note(key: str, model: AnyModel) -> AnyModel:
        found.append((key, model))
        return model

    with_models_changed(scenario, "", note)
    return found


def with_models_changed(value: Any, key: str, change: Callable[[str, AnyModel], AnyModel]) -> Any:
    """Return a part of a scenario with each model changed; the very same object, if none is."""
    if isinstance(value, ModelSettings | EmbeddingSettings):
        return change(key.lstrip("."), value)
    if isinstance(value, tuple):
        items = tuple(with_models_changed(item, key, change) for item in value)
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items
    if not isinstance(value, BaseModel | dict):
        return value
    parts = dict(value)
    changed = {n: new for n, old in parts.items() if (new := with_models_changed(old, f"{key}.{n}", change)) is not old}
    if not changed:
        return value
    return value.model_copy(update=changed) if isinstance(value, BaseModel) else parts | changed
