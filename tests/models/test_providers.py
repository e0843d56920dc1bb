"""Hosted providers, as stand-ins on loopback that answer as the providers are documented to."""

import asyncio
import datetime
import json
import os
import ssl
import subprocess
import sys
import time

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LoopbackServer
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from agents.models.asking import write
from agents.models.served.openai import Dialect, check_access
from agents.models.served.pool import chosen_client
from agents.settings.model import ModelSettings
from sim import simulate
from sim.engine.ray_start import private_home
from storage.errors import InputError, RunStoppedError
from tests.support.completions import CHAT, choice
from tests.support.faults import error
from tests.support.server import by_chance, prompt_of


@pytest.fixture(autouse=True)
def _no_credentials_of_the_user(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AZURE_", "OPENAI_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
async def provider():
    """Answers at any path, and keeps the requests. Set its `models` and `chat`."""

    async def handle(request):
        if request.method == "GET":
            return served.models()
        served.seen.append((request.path_qs, request.headers.copy()))
        return served.chat()

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handle)
    async with LoopbackServer(app, host="127.0.0.1") as served:
        served.seen, served.root = [], f"http://127.0.0.1:{served.port}"
        served.models, served.chat = listing(), lambda: choice(content="Yes.")
        yield served


def listing(*names):
    return lambda: web.json_response({"data": [{"id": name} for name in names]})


async def check(url, **keys):
    settings = ModelSettings(provider="openai", name="mine", base_url=url, **keys)
    return await check_access("model", settings, settings.base_url[0])


@pytest.mark.parametrize(
    "models",
    [
        pytest.param(lambda: error(401, "Invalid bearer token"), id="Anthropic"),
        pytest.param(lambda: error(403, "Missing scopes: api.model.read"), id="restricted key"),
        pytest.param(listing("base-1", "base-2"), id="Azure's deployments, OpenRouter's suffixes"),
    ],
)
async def test_one_tiny_request_decides_where_the_list_cannot(provider, models):
    provider.models = models
    await check(f"{provider.root}/v1")
    assert len(provider.seen) == 1


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda: error(401, "No"), "needs an API key"),
        (lambda: error(404, "No such model"), "has no model 'mine'.*mines"),
        (lambda: error(403, "Not in your region"), "Not in your region"),
    ],
)
async def test_a_setup_that_cannot_work_is_refused(provider, fault, words):
    provider.models, provider.chat = listing("mines"), fault
    with pytest.raises(InputError, match=words):
        await check(f"{provider.root}/v1")


async def test_a_server_that_answers_to_any_name_is_pointed_out(provider, caplog):
    provider.models = listing("other")
    provider.chat = lambda: web.json_response({"model": "other", "choices": [{"message": {"content": "Yes."}}]})
    await check(f"{provider.root}/v1")
    assert "answers with 'other'" in caplog.text


@pytest.mark.parametrize(
    ("url", "client"),
    [
        ("https://api.openai.com/v1", "openai"),
        ("https://example.openai.azure.com", "azure"),
        ("http://127.0.0.1:8000/v1", "aiohttp"),
    ],
)
def test_the_package_is_for_openai_and_azure(url, client):
    assert chosen_client(url, "auto") == client


async def test_the_openai_package_reads_its_variables_and_leaves_the_retries_to_us(provider, connect, monkeypatch):
    for name, value in {"API_KEY": "sk-of-the-test", "ORG_ID": "org", "PROJECT_ID": "proj"}.items():
        monkeypatch.setenv(f"OPENAI_{name}", value)
    caller = connect(base_url=f"{provider.root}/v1", client="openai", retries=1)
    assert await write(caller, "writer", "first", CHAT) == "Yes."
    headers = provider.seen[0][1]
    assert (headers["OpenAI-Organization"], headers["OpenAI-Project"]) == ("org", "proj")
    provider.chat = lambda: error(429, "Slow down, sk-of-the-test")
    with pytest.raises(RunStoppedError, match=r"Slow down, \[key\]"):
        await write(caller, "writer", "second", CHAT)
    assert len(provider.seen) == 3


@pytest.mark.parametrize(
    ("given", "asked"),
    [
        ("", "/openai/v1/chat/completions"),
        ("/openai/v1/", "/openai/v1/chat/completions"),
        ("/?api-version=2024-10-21", "/openai/deployments/stand-in/chat/completions?api-version=2024-10-21"),
        (
            "/openai/deployments/d/chat/completions?api-version=2024-10-21",
            "/openai/deployments/d/chat/completions?api-version=2024-10-21",
        ),
    ],
)
async def test_azure_is_reached_by_each_form_of_its_address(provider, connect, monkeypatch, given, asked):
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-azure")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "for-azure")
    assert await write(connect(base_url=provider.root + given, client="azure"), "writer", "draft", CHAT) == "Yes."
    ((path, headers),) = provider.seen
    assert path == asked
    assert headers.get("api-key") == "for-azure" or headers["Authorization"] == "Bearer for-azure"


async def test_azures_token_is_renewed_before_it_ends(provider, connect, monkeypatch, tmp_path):
    """The only way to sign in that is allowed here is a made-up `az`, whose tokens last a minute."""
    token = json.dumps({"accessToken": "token-'$$'", "expires_on": int(time.time()) + 60})
    (tmp_path / "az").write_text(f"#!/bin/sh\necho '{token}'\n")
    (tmp_path / "az").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "AzureCliCredential")
    caller = connect(base_url=provider.root, client="azure")
    for purpose in ("first", "second"):
        await write(caller, "writer", purpose, CHAT)
    tokens = {headers["Authorization"] for _, headers in provider.seen}
    assert len(tokens) == 2
    assert all(token.startswith("Bearer token-") for token in tokens)


async def test_azure_without_credentials_names_the_variables(provider):
    with pytest.raises(InputError, match=r"model: .*AZURE_OPENAI_API_KEY.*AZURE_TOKEN_CREDENTIALS"):
        await check(provider.root, client="azure")


@pytest.mark.parametrize(
    ("refused", "said", "kept"),
    [
        ("top_p", "`temperature` and `top_p` cannot both be specified for this model.", "temperature"),
        ("temperature", "`temperature` is deprecated for this model.", "top_p"),
    ],
)
async def test_claudes_rules_for_sampling_are_kept(server, caller, refused, said, kept):
    server.answer = lambda body: error(400, said) if refused in body else "Yes."
    assert await write(caller, "writer", "draft", CHAT) == "Yes."
    assert kept in server.requests[-1]


async def test_a_402_that_says_when_to_come_back_passes(server, caller):
    answers = iter([error(402, "Credit is reserved", **{"Retry-After": "0"}), "Yes."])
    server.answer = lambda _: next(answers)
    assert await write(caller, "writer", "draft", CHAT) == "Yes."


def test_a_long_wait_is_announced(scenario, server, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("agents.models.served.pool._NOTICEABLE_WAIT", 1, raising=False)
    faults = iter([error(429, "Slow down", **{"Retry-After": "1"})])
    server.answer = lambda body: fault if (fault := next(faults, None)) is not None else by_chance(body)
    simulate(scenario, out=tmp_path / "run")
    assert "asks for a wait of 1 seconds" in caplog.text


def self_signed(file):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    made = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(private + made.public_bytes(pem))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return context


@pytest.mark.parametrize("client", ["aiohttp", "openai"])
async def test_a_certificate_that_is_not_trusted_is_named(tmp_path, monkeypatch, client):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-of-the-test")
    async with await asyncio.start_server(print, "127.0.0.1", 0, ssl=self_signed(tmp_path / "pem")) as served:
        with pytest.raises(InputError, match=r"certificate.*self.signed.*SSL_CERT_FILE"):
            await check(f"https://127.0.0.1:{served.sockets[0].getsockname()[1]}/v1", client=client)


def test_rays_workers_find_what_pip_installed_for_the_user(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONUSERBASE", raising=False)
    ask = [sys.executable, "-c", "import site; print(site.getuserbase())"]
    own = subprocess.check_output(ask)
    with private_home(tmp_path):
        assert subprocess.check_output(ask) == own


@pytest.mark.parametrize("cut_to", [4096, 2050, 2051], ids=["before 0.30.11", "since", "with a first token"])
@pytest.mark.parametrize(("words", "outcome"), [(2050, "ok"), (4096, "ok"), (4097, "overflow"), (9000, "overflow")])
async def test_a_prompt_that_ollama_has_cut_is_an_overflow(server, caller, cut_to, words, outcome):
    """Each long word is a token, so every prompt has far fewer than its length suggests."""

    def ollama(body):
        tokens = len(prompt_of(body).split())
        usage = {"prompt_tokens": tokens if tokens <= 4096 else cut_to}
        choices = [{"message": {"content": "Yes."}}]
        return web.json_response({"choices": choices, "usage": usage, "system_fingerprint": "fp_ollama"})

    server.answer = ollama
    answer = await caller.call("writer", "draft", [{"role": "user", "content": "allotment " * words}])
    assert answer.outcome == ("overflow" if words == cut_to == 4096 else outcome)  # Just full looks the same as cut.


@pytest.mark.parametrize("raw", ["The maximum context length is 8192", {"message": "The prompt is too long"}])
async def test_the_cause_that_openrouter_relays_is_read(server, caller, raw):
    relayed = {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}
    server.answer = lambda _: web.json_response({"error": relayed}, status=400)
    assert (await caller.call("writer", "draft", CHAT)).outcome == "overflow"


async def test_a_model_that_thinks_past_its_limit_passes_the_check_and_its_calls_say_so(provider, connect):
    provider.chat = lambda: error(
        400, "Could not finish the message because max_tokens or model output limit was reached."
    )
    await check(f"{provider.root}/v1")
    assert (await connect(base_url=f"{provider.root}/v1").call("writer", "draft", CHAT)).outcome == "thinking"


def test_what_anthropic_ignores_is_told():
    """Nothing is sent: a dialect only shapes requests."""
    seed, schema = Dialect(ModelSettings(provider="openai", name="m", base_url="https://api.anthropic.com/v1")).notices
    assert "`seed`" in seed
    assert "JSON schema" in schema
