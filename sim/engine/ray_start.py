"""Connects to Ray, or starts one that talks to nothing beyond loopback and leaves nothing behind."""

import logging
import os
import secrets
import site
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from sim.engine.tasks import interrupts_held, own_handlers_kept
from storage.errors import InputError, RunStoppedError
from storage.files import cache_dir, scratch_folder

_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}
_OBJECT_STORE_BYTES = 512 * 2**20
_TOKEN = secrets.token_hex(32)
"""One for all of this process's Rays, since Ray reads it only once."""


@contextmanager
def connected(address: str | None, cores: int = 0) -> Iterator[Path | None]:
    """Make Ray usable for a while. A Ray that the program had already started is used, and left running.

    A Ray of the run's own yields a scratch folder that all its workers can see.
    """
    address = cluster_at(address)
    set_switches(own_ray=not address)
    import ray

    if ray.is_initialized():
        yield None
    elif address:
        _join(address)
        try:
            yield None
        finally:
            ray.shutdown()
    else:
        with _embedded(cores) as scratch:
            yield scratch


def cluster_at(address: str | None) -> str | None:
    """Return the address of the cluster that the scenario or the environment names, if one does."""
    address = address or os.environ.get("RAY_ADDRESS")
    return None if address == "local" else address  # Ray's word for one of the program's own.


def set_switches(*, own_ray: bool) -> None:
    """Set the variables that Ray reads once, on import. A Ray of the run's own is bound to loopback."""
    for name, value in ({**_ALWAYS, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"} if own_ray else _ALWAYS).items():
        os.environ.setdefault(name, value)


def _join(address: str) -> None:
    import ray

    if address != "auto":
        _check_address(address)
    try:
        with own_handlers_kept():
            ray.init(address, logging_level=logging.ERROR)
    except Exception as error:  # Ray's timeouts have no class of their own.
        raise InputError(f"engine.address: cannot join the Ray cluster at {address}: {error}") from None


def _check_address(address: str) -> None:
    """Refuse at once an address that Ray would keep trying for minutes."""
    host, _, port = address.rpartition(":")
    if "/" in address or not (host and port.isdigit() and int(port) < 2**16):
        raise InputError(
            f"engine.address (or RAY_ADDRESS): '{address}' should be `auto` or the head's host and port, such as "
            "head:6379. From outside a cluster, start the run with `ray job submit`."
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except OSError:
        raise InputError(f"engine.address (or RAY_ADDRESS): no Ray cluster answers at {address}.") from None


@contextmanager
def _embedded(cores: int) -> Iterator[Path]:
    import ray

    # Ray's sockets lie in this folder, and a socket's path is limited to about 100 bytes.
    parent = "/tmp" if len(tempfile.gettempdir()) > 20 and os.name == "posix" else None
    with ExitStack() as stack:
        home = stack.enter_context(scratch_folder(parent, "ts-"))
        stack.callback(_stop, set(psutil.Process().children()))
        # Ray that is half started or half stopped leaves processes.
        with private_home(home), interrupts_held():
            try:
                ray.init(
                    "local",
                    include_dashboard=False,
                    logging_level=logging.ERROR,
                    num_cpus=cores,
                    object_store_memory=_OBJECT_STORE_BYTES,
                    _temp_dir=str(home),
                )
            except Exception as error:  # Ray's timeouts have no class of their own.
                raise RunStoppedError(
                    f"Ray did not start: {error}\nIf the machine was busy, run the same command again. "
                    "With `--set engine.shards=0` it runs without Ray."
                ) from None
        yield home


@contextmanager
def private_home(home: Path) -> Iterator[None]:
    """Give the Ray processes that start meanwhile a home of their own, but the user's real caches and packages."""
    # Without this file in its home, Ray asks the cloud providers' metadata addresses where it runs.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    (home / ".ray").mkdir(mode=0o700)
    (token := home / ".ray" / "auth_token").touch(mode=0o600)
    token.write_text(_TOKEN)
    variables = {
        "HOME": str(home),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
        "THREADSIM_CACHE": str(cache_dir()),
        "PYTHONUSERBASE": site.getuserbase(),  # Where `pip install --user` has put Threadsim and Ray themselves.
        "AZURE_CONFIG_DIR": os.environ.get("AZURE_CONFIG_DIR") or str(Path.home() / ".azure"),
        "RAY_worker_niceness": "0",  # At Ray's own priority, any other busy program starves the actors.
    }
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def _stop(others: set[psutil.Process]) -> None:
    import ray

    with interrupts_held():
        started = [child for child in psutil.Process().children() if child not in others]
        ours = started + [p for child in started if child.is_running() for p in child.children(recursive=True)]
        ray.shutdown()
        for process in ours:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(ours, timeout=0.5)
