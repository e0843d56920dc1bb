"""Ways to start runs and to compare them."""

import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
import yaml
from polars.testing import assert_frame_equal

ROOT = Path(__file__).parents[2]
SHARED_DATA = Path(os.environ.get("THREADSIM_TEST_DATA") or ROOT.parent / "shared" / "data")
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

needs_real_data = pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="the real data is not beside the checkout")


def command_line(*arguments):
    return [sys.executable, "-m", "sim", *map(str, arguments)]


def environment(**more):
    return {**os.environ, "PYTHONPATH": str(ROOT), **more}


def threadsim(*arguments, cwd=None, env=None, **options):
    """Run the command in a process of its own."""
    return subprocess.run(
        command_line(*arguments), cwd=cwd, env=environment(**env or {}), capture_output=True, text=True, **options
    )


def saved(scenario, folder):
    path = folder / "scenario.yaml"
    path.write_text(yaml.safe_dump(scenario))
    return path


def assert_same_tables(one, other, tables=None):
    for table in tables or one.tables:
        assert_frame_equal(*(run[table].drop("latency", strict=False) for run in (one, other)))


def assert_sound_trees(comments):
    """Every comment's parent exists, in the same thread, and is older."""
    replies = comments.filter(pl.col("parent_id").is_not_null())
    pairs = replies.join(comments, left_on=["seed", "arm", "parent_id"], right_on=["seed", "arm", "comment_id"])
    assert len(pairs) == len(replies) > 0
    assert (pairs["post_id"] == pairs["post_id_right"]).all()
    assert (pairs["depth"] == pairs["depth_right"] + 1).all()
    simulated = pairs.filter(pl.col("origin") != "corpus")
    assert (simulated["created_at"] > simulated["created_at_right"]).all()
