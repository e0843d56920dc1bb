"""How soon the live page opens on a run of a million comments, and how much memory its server takes.

    python -m benchmarks.live [COMMENTS]

The rows are synthetic: they are written straight into the parts of a small run, and then into its finished tables.
"""

import json
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import psutil
from playwright.sync_api import Browser, sync_playwright

from benchmarks.measure import scratch_folder, verdict
from sim import simulate
from sim.report.contents import shell
from storage.parts import Part, part_files, write_plan
from storage.schemas.forum import COMMENTS, EXPOSURES, POSTS, VOTES
from storage.schemas.mind import STATES
from storage.schemas.run import CALLS

ARMS, AGENTS, IN_A_PART, IN_A_THREAD, READ_FOR_EACH = ("control", "treated"), 10_000, 500, 100, 5
TABLES = (POSTS, COMMENTS, VOTES, EXPOSURES, STATES, CALLS)
PAGES = ("threads", "threads?key=p3", "agents", "agents?key=a7", "tables?key=comments&start=500", "methods")


def part(arm: str, tick: int) -> dict[str, pl.DataFrame]:
    """Return one tick's rows: each comment has a call, a state, a vote and five readings."""
    n = pl.col("n")
    rows = pl.DataFrame({"n": range(tick * IN_A_PART, (tick + 1) * IN_A_PART)}).with_columns(
        variant=pl.lit("base"),
        seed=1,
        arm=pl.lit(arm),
        tick=tick,
        post_id=pl.format("p{}", n // IN_A_THREAD),
        comment_id=pl.format("c{}", n),
        parent_id=pl.when(n % IN_A_THREAD > 0).then(pl.format("c{}", n - 1)),
        agent_id=pl.format("a{}", n % AGENTS),
        author_id=pl.format("a{}", n % AGENTS),
        created_at=datetime(2025, 1, 1, tzinfo=UTC) + pl.duration(seconds=n),
        title=pl.format("Thread {}", n // IN_A_THREAD),
        text=pl.concat_str([n.hash(word).cast(pl.String) for word in range(10)], separator=" "),
        origin=pl.lit("agent"),
        polarity_score=n.sin(),
        affect=5 + n.cos(),
        value=1,
        via=pl.lit("thread"),
        call_id=pl.format("{}{}", n.hash(1), n.hash(len(arm) + ord(arm[0]))),
        model=pl.lit("stand-in"),
        purpose=pl.lit("draft"),
        outcome=pl.lit("ok"),
        prompt_tokens=400,
        completion_tokens=50,
    )
    own = {POSTS: rows.gather_every(IN_A_THREAD), EXPOSURES: pl.concat([rows] * READ_FOR_EACH)}
    return {table.name: table.conform(own.get(table, rows)) for table in TABLES}


def large_run(folder: Path, comments: int) -> Iterator[str]:
    """Make the folder that of a run under way, and then that of the same run finished. Yield after each."""
    forum = {"text": False, "ticks": 2}
    small = {"seeds": [1], "population": {"source": "big_five", "size": AGENTS}, "arms": dict.fromkeys(ARMS)}
    info = simulate({**small, "forum": forum, "engine": {"shards": 0}}, out=folder).info
    ticks = comments // IN_A_PART // len(ARMS)
    for arm in ARMS:
        write_plan(folder, arm, 2 * ticks, 0, "", 1)
        for tick in range(ticks):
            Part.of(arm, tick, part(arm, tick)).write(folder)
    (folder / "run.json").write_text(json.dumps({**info, "status": "running"}))
    yield "under way"
    for table in TABLES:
        pl.scan_parquet(part_files(folder, table.name)).sink_parquet(folder / f"{table.name}.parquet")
    (folder / "run.json").write_text(json.dumps(info))
    yield "finished"


def browse(browser: Browser, folder: Path) -> tuple[float, float]:
    """Return the seconds until a new server's first page is drawn, and the server's peak megabytes after all pages."""
    line = [sys.executable, "-m", "sim", "watch", str(folder)]
    with psutil.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            url, page, seconds = re.findall(r"http://\S+", server.stdout.readline())[0], browser.new_page(), []
            page.set_default_timeout(600_000)
            for address in ("results", *PAGES):
                began = time.monotonic()
                page.goto(f"{url}#{address}")
                page.wait_for_function("address => document.body.dataset.shows === address", arg=address)
                page.wait_for_function("() => !document.querySelector('.columns .picture:empty:not(details *)')")
                seconds.append(time.monotonic() - began)
                page.get_by_text("still catching up").wait_for(state="detached")
                whole = time.monotonic() - began
                peak = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[0]) / 1000
                print(f"  {address}: {seconds[-1]:.2f} s, whole after {whole:.2f} s; {peak:.0f} MB", flush=True)
            page.close()
            return seconds[0], peak
        finally:
            server.kill()


def main(comments: int = 1_000_000) -> bool:
    """Measure both states of the run, and return whether the targets were met."""
    shell()  # The chart library is bundled once for each installation.
    with scratch_folder() as scratch, sync_playwright() as playwright:
        browser, met = playwright.chromium.launch(executable_path=shutil.which("chromium")), True
        for state in large_run(folder := scratch / "run", comments):
            print(f"{comments:,} comments, {state}:")
            seconds, megabytes = browse(browser, folder)
            met &= verdict(f"opens in under 2 s ({seconds:.2f})", seconds < 2)
            met &= verdict(f"stays under 500 MB ({megabytes:.0f})", megabytes < 500)
    return met


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
