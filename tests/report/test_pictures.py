"""The pictures of beliefs and codes, against the tables that they are drawn from."""

from collections import Counter

import polars as pl
import pytest

from sim import simulate
from sim.report.blocks import Address
from sim.report.contents import VIEWS
from sim.report.reader import PageReader
from tests.report.support import row, run_with


def blocks_of(run, view, kind):
    def walk(blocks):
        for block in filter(None, blocks):
            yield from [block] if block.get("kind", block["type"]) == kind else walk(block.get("blocks", ()))

    return list(walk(VIEWS[view].page(PageReader(run), Address(view))))


@pytest.fixture(scope="module")
def rumour(tmp_path_factory):
    planted = {"at": 1, "plant_post": {"title": "It is closing", "claim": "library", "side": "for"}}
    scenario = {
        "population": {"source": "big_five", "size": 40},
        "claims": {"library": {"statement": "The library will close.", "start": "unaware", "pass_on": 0.8}},
        "forum": {"text": False, "ticks": 10, "activity": 0.4, "comment_rate": 0.7},
        "arms": {"quiet": [], "rumour": [planted]},
        "engine": {"shards": 0},
    }
    return simulate(scenario, out=tmp_path_factory.mktemp("rumour") / "run")


def test_the_spread_of_beliefs_adds_up_to_all_agents_and_ends_at_the_share_who_believe(rumour):
    _, spread = blocks_of(rumour, "beliefs", "shares")
    points = pl.DataFrame(spread["points"])
    assert set(points.group_by("x").agg(pl.sum("value"))["value"]) == {40}
    believing = points.filter(pl.col("label").str.ends_with("for"), x=9)["value"].sum()
    share = rumour["metrics"].filter(pl.col("group_by").is_null(), metric="believes_library", arm="rumour")["value"][0]
    assert believing == pytest.approx(40 * share) and believing > 0


def test_a_cascade_has_a_line_to_each_believer_that_runs_forward_in_time(rumour):
    (cascade,) = (chart for chart in blocks_of(rumour, "beliefs", "graph") if "spread" in chart["title"])
    assert Counter(link[2] for link in cascade["links"]) == Counter(rumour["believers"]["tick"])
    assert all(link[0] <= link[2] for link in cascade["links"])


def test_an_agent_has_one_spot_in_every_arms_network_and_the_colour_of_its_position(rumour):
    quiet, told = (chart for chart in blocks_of(rumour, "beliefs", "graph") if "answered" in chart["title"])
    assert [(dot["x"], dot["y"]) for dot in quiet["points"]] == [(dot["x"], dot["y"]) for dot in told["points"]]
    assert {dot["label"] for dot in quiet["points"]} == {"has not met it"} != {dot["label"] for dot in told["points"]}


def test_an_effect_by_round_is_a_line_and_agents_stand_beside_people(tmp_path):
    rounds = [row("opinion_shift", 2.0 * n, group_by="round", group=str(n)) for n in (1, 2, 3)]
    effects = [
        row(f"{who}_effect", value, group_by="issue", group="tax") for who, value in (("human", 8), ("agent", 20))
    ]
    run = run_with(tmp_path, [*rounds, *effects])
    (line,), (beside,) = blocks_of(run, "results", "lines"), blocks_of(run, "results", "intervals")
    assert [(point["x"], point["value"]) for point in line["points"]] == [(1, 2), (2, 4), (3, 6)]
    assert [(point["series"], point["value"]) for point in beside["points"]] == [("people", 8), ("agents", 20)]


def test_codes_that_were_added_later_show_with_their_correction_and_their_texts(tmp_path):
    comment = run_with(tmp_path, [row("comments", 1)])["comments"].filter(origin="agent").head(1)
    codes = comment.with_columns(code=pl.lit("rude"), label=pl.lit("yes"), instrument=pl.lit("words"))
    shares = [row("code_rude", 0.3, variant="base"), row("corrected_code_rude", 0.2, variant="base")]
    run = run_with(tmp_path, [row("comments", 1)], tables={"added_codes": codes, "code_metrics": shares})
    (chart,), (quote,) = blocks_of(run, "codes", "intervals"), blocks_of(run, "codes", "quote")
    assert [(point["series"], point["value"]) for point in chart["points"]] == [("as coded", 30), ("corrected", 20)]
    assert quote["text"] == comment["text"][0]
