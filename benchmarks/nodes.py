"""Runs one forum alone, on three Ray nodes with addresses of their own, and as a Ray job, and compares the tables.

The nodes are network namespaces with no route out, so it needs Linux, root and `ip`; the job needs `ray[default]`.
Each node has a stand-in model on its own loopback, which shows that all of them worked.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import yaml

from benchmarks.measure import ONE_CALL_MIND, verdict
from benchmarks.server import MODEL, stand_in
from benchmarks.texts import write_dump
from sim import load_run
from sim.engine.ray_start import private_home, set_switches

NODES = {f"threadsim-{os.getpid()}-{number}": f"10.213.0.{number + 1}" for number in range(3)}
HEAD, *WORKERS = NODES
RAY = str(Path(sys.executable).with_name("ray"))


@contextmanager
def namespaces() -> Iterator[None]:
    """Join the nodes by a bridge that lies in the head's namespace."""

    def ip(node: str, line: str) -> None:
        subprocess.run(["ip", "-n", node, *line.split()], check=True)

    with ExitStack() as stack:
        for node in NODES:
            subprocess.run(["ip", "netns", "add", node], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", node])
            ip(node, "link set lo up")
        ip(HEAD, "link add eth0 type bridge")
        for number, node in enumerate(WORKERS):
            ip(HEAD, f"link add port{number} type veth peer name eth0 netns {node}")
            ip(HEAD, f"link set port{number} master eth0 up")
        for node, address in NODES.items():
            ip(node, f"address add {address}/24 dev eth0")
            ip(node, "link set eth0 up")
        yield


@contextmanager
def started(node: str, line: list[str], ready: str, log: Path) -> Iterator[re.Match[str]]:
    """Keep a program running on a node, from when its output shows that it is ready."""
    with log.open("w") as output:
        process = psutil.Popen(["ip", "netns", "exec", node, *line], stdout=output, stderr=output)
    try:
        while not (found := re.search(ready, log.read_text(), re.DOTALL)):
            if process.poll() is not None:
                raise subprocess.SubprocessError(log.read_text())
            time.sleep(0.5)
        yield found
    finally:
        for own in (*process.children(recursive=True), process) if process.poll() is None else ():
            with suppress(psutil.NoSuchProcess):
                own.kill()


def main(home: Path, stack: ExitStack) -> bool:
    """Print each node's share of the calls, and whether the three runs have the same tables."""
    port = "0"
    for node in NODES:
        line = [sys.executable, "-m", "benchmarks.nodes", port]
        port = stack.enter_context(started(node, line, r"port (\d+)", home / f"{node}.calls"))[1]
    common = [RAY, "start", "--block", "--num-cpus=1", "--object-store-memory=200000000"]
    line = [*common, f"--node-ip-address={NODES[HEAD]}", "--head", "--port=0", f"--temp-dir={home / 'ray'}"]
    head = stack.enter_context(started(HEAD, line, r"--address='([\d.:]+)'.*--block", home / "head.log"))[1]
    for node in WORKERS:
        line = [*common, f"--node-ip-address={NODES[node]}", f"--address={head}"]
        stack.enter_context(started(node, line, "--block", home / f"{node}.log"))

    write_dump(home / "corpus")
    model = {"provider": "openai", "name": MODEL, "base_url": f"http://127.0.0.1:{port}/v1", "tokenizer": "estimate"}
    scenario = {"corpus": str(home / "corpus"), "population": {"size": 100}, "mind": ONE_CALL_MIND, "model": model}
    scenario["seeds"] = [1, 2, 3]
    (home / "study").mkdir()
    (home / "study" / "s.yaml").write_text(yaml.safe_dump(scenario | {"forum": {"ticks": 4, "activity": 0.5}}))
    run = [sys.executable, "-m", "sim.run", "s.yaml", "--set"]
    lines = {
        "alone": [*run, "engine.shards=0"],
        "cluster": [*run, f"engine={{shards: 3, address: '{head}'}}"],
        "job": [
            RAY,
            "job",
            "submit",
            "--address=http://127.0.0.1:8265",
            "--working-dir=.",
            "--",
            *run,
            "engine.shards=3",
        ],
    }
    for name, line in lines.items():
        subprocess.run(["ip", "netns", "exec", HEAD, *line, "--out", home / name], cwd=home / "study", check=True)
    time.sleep(2)
    calls = [int((home / f"{node}.calls").read_text().split()[-1]) for node in NODES]
    alone, *others = (load_run(home / name) for name in lines)
    tables = [table for table in alone.tables if table != "calls"]
    same = all(other[table].equals(alone[table]) for other in others for table in tables)
    return verdict(f"the nodes made {calls} calls, and the tables are the same", same and all(calls))


def _serve(port: int) -> None:
    with stand_in(port=port) as server:
        print("port", server.url.split(":")[2].split("/")[0], flush=True)
        calls = 0
        while True:
            calls += len(server.served())
            print("calls", calls, flush=True)
            time.sleep(1)


if __name__ == "__main__":
    if sys.argv[1:]:
        _serve(int(sys.argv[1]))
    set_switches(own_ray=False)
    os.environ |= {"RAY_AUTH_MODE": "token", "PYTHONUNBUFFERED": "1"}
    with ExitStack() as opened:
        folder = Path(opened.enter_context(tempfile.TemporaryDirectory(prefix="ts-", ignore_cleanup_errors=True)))
        opened.enter_context(private_home(folder))
        opened.enter_context(namespaces())
        sys.exit(not main(folder, opened))
