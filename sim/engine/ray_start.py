"""Connects to Ray, or starts one that talks to nothing beyond loopback and leaves nothing behind."""

import logging
import os
import secrets
import signal
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import psutil

from storage.errors import InputError
from storage.files import cache_dir

_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}
_OBJECT_STORE_BYTES = 512 * 2**20


@contextmanager
def connected(address: str | None) -> Iterator[Path | None]:
    """Make Ray usable for a while. A Ray that the program had already started is used, and left running.

    Yields:
        A scratch folder that all workers can see, if this is a Ray of the run's own.
    """
    address = address or os.environ.get("RAY_ADDRESS")
    # Ray reads these once, on import. The last one binds it to loopback.
    for name, value in (_ALWAYS if address else {**_ALWAYS, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}).items():
        os.environ.setdefault(name, value)
    import ray

    if ray.is_initialized():
        yield None
    elif address:
        with _cluster(address):
            yield None
    else:
        with _embedded() as scratch:
            yield scratch


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"engine.address: cannot join the Ray cluster at {address}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _embedded() -> Iterator[Path]:
    import ray

    # Ray's sockets lie in this folder, and a socket's path is limited to about 100 bytes.
    parent = "/tmp" if len(tempfile.gettempdir()) > 20 and os.name == "posix" else None
    with ExitStack() as stack:
        home = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="ts-", dir=parent, ignore_cleanup_errors=True))
        )
        stack.callback(_stop, set(psutil.Process().children()))
        with private_home(home), _interrupts_held():
            ray.init(
                "local",
                include_dashboard=False,
                logging_level=logging.ERROR,
                num_cpus=0,
                object_store_memory=_OBJECT_STORE_BYTES,
                _temp_dir=str(home),
            )
        yield home


@contextmanager
def private_home(home: Path) -> Iterator[None]:
    """Give the Ray processes that start meanwhile a home of their own, but the user's real caches."""
    # Without this file in its home, Ray asks the cloud providers' metadata addresses where it runs.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    (home / ".ray").mkdir(mode=0o700)
    (home / ".ray" / "auth_token").write_text(_token())
    with _environment({**_real_caches(), "HOME": str(home)}):
        yield


@cache
def _token() -> str:
    """Return one token for all of this process's Rays, since Ray reads it only once."""
    return secrets.token_hex(32)


def _real_caches() -> dict[str, str]:
    caches = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
    return {"XDG_CACHE_HOME": caches, "THREADSIM_CACHE": str(cache_dir())}


def _stop(others: set[psutil.Process]) -> None:
    import ray

    with _interrupts_held():
        started = [child for child in psutil.Process().children() if child not in others]
        ours = started + [p for child in started if child.is_running() for p in child.children(recursive=True)]
        ray.shutdown()
        for process in ours:
            try:
                process.kill()
            except psutil.NoSuchProcess:
                continue
        psutil.wait_procs(ours, timeout=0.5)


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Put off Ctrl-C until the block ends: Ray that is half started or half stopped leaves processes."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[int] = []
    before = signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
        if held:
            raise KeyboardInterrupt
