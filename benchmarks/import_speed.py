"""Times `threadsim import` on a synthetic Pushshift dump, and measures its peak memory.

    python benchmarks/import_speed.py [--comments 2000000]

The lines have the fields and the size of a real dump's, and the texts have real comments' lengths. The second part
keeps one subreddit's 20,000 comments out of a tenth of the lines, and then out of all of them. Times are those of the
whole command, with Python's start and the writing of the corpus.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import zstandard

THREAD = 20
WANTED = 20_000
_UNREAD = {f"unread_field_{number:02}": (None, False, 0, "t5_2qh33", [])[number % 5] for number in range(40)}


class Cost(NamedTuple):
    """What one import took."""

    seconds: float
    cpu_seconds: float
    megabytes: float


def thread(number: int, subreddit: str, prose: str, draw: random.Random) -> Iterator[dict[str, Any]]:
    """Yield a post and its comments."""

    def item(name: str) -> dict[str, Any]:
        author = f"user_{int(400_000 * draw.random() ** 3)}"
        created = 1_700_000_000 + number * 20 + draw.randrange(3600)
        return {"id": name, "author": author, "created_utc": created, "score": 1, **_UNREAD, "subreddit": subreddit}

    def text() -> str:
        start, chance = draw.randrange(len(prose) - 10_000), draw.random()
        opening = "u/user_7 " if chance < 0.01 else "&gt; " if chance < 0.06 else ""
        return opening + prose[start : start + min(int(draw.lognormvariate(4.8, 1.1)) + 2, 10_000)]

    post_id = f"{number:06x}"
    yield {**item(post_id), "title": text()[:80], "selftext": text(), "is_self": True}
    parents = [f"t3_{post_id}"]
    for position in range(THREAD):
        name = f"{number * THREAD + position:07x}"
        parent = parents[0] if draw.random() < 0.25 else draw.choice(parents)
        yield {**item(name), "link_id": parents[0], "parent_id": parent, "body": text()}
        parents.append(f"t1_{name}")


def write_dumps(folder: Path, comments: int) -> list[Path]:
    """Write ten files of equal size. The wanted subreddit's threads are spread over the first."""
    draw = random.Random(0)
    words = ["".join(draw.choices("etaoinshrdlucmfwyp", k=draw.randint(1, 9))) for _ in range(30_000)]
    prose = " ".join(draw.choices(words, [1 / rank for rank in range(1, len(words) + 1)], k=3_000_000))
    threads = comments // THREAD // 10
    every = max(threads * THREAD // WANTED, 1)
    paths = [folder / f"RC_{part}.zst" for part in range(10)]
    for part, path in enumerate(paths):
        with zstandard.open(path, "wb", zstandard.ZstdCompressor(level=1)) as file:
            for number in range(part * threads, (part + 1) * threads):
                subreddit = "wanted" if part == 0 and number % every == 0 else f"other{number % 500}"
                lines = (orjson.dumps(item) + b"\n" for item in thread(number, subreddit, prose, draw))
                file.write(b"".join(lines))
    return paths


def joined(paths: list[Path], path: Path) -> Path:
    """Make one dump of several. zstd files may simply follow one another."""
    with path.open("wb") as file:
        for part in paths:
            file.write(part.read_bytes())
    return path


def measure(dump: Path, *flags: str) -> Cost:
    """Import in a process of its own."""
    command = [sys.executable, "-m", "sim", "import", str(dump), "--out", str(dump.parent / "corpus"), *flags]
    environment = {**os.environ, "THREADSIM_PSEUDONYM_KEY": "benchmark"}
    started = time.perf_counter()
    with subprocess.Popen(command, env=environment, cwd=Path(__file__).parents[1], stdout=sys.stderr) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The import failed.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak / 1e6)


def main() -> None:
    """Print one row for each import."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--comments", type=int, default=2_000_000)
    comments = parser.parse_args().comments
    with tempfile.TemporaryDirectory() as scratch:
        parts = write_dumps(Path(scratch), comments)
        whole = joined(parts, Path(scratch, "RC_all.zst"))
        rows = [
            ("Keep all", comments, measure(whole)),
            ("Keep one subreddit", comments // 10, measure(parts[0], "--subreddit", "wanted")),
            ("Keep one subreddit", comments, measure(whole, "--subreddit", "wanted")),
        ]
    print("| Import | Comments read | Seconds | CPU seconds | Comments a second | Peak memory (MB) |")
    print("|---|---|---|---|---|---|")
    for name, read, (seconds, cpu, megabytes) in rows:
        print(f"| {name} | {read:,} | {seconds:.1f} | {cpu:.1f} | {read / seconds:,.0f} | {megabytes:,.0f} |")


if __name__ == "__main__":
    main()
