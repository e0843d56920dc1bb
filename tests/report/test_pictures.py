"""The pictures of beliefs and codes, and a trial's page, against the tables that they are drawn from."""

import polars as pl
import pytest

from sim.report.blocks import Address
from sim.report.contents import VIEWS
from sim.report.reader import PageReader
from storage.schemas.trials import TRIALS
from tests.report.support import row, run_with


def blocks_of(run, view, kind):
    def walk(blocks):
        for block in filter(None, blocks):
            yield from [block] if block.get("kind", block["type"]) == kind else walk(block.get("blocks", ()))

    return list(walk(VIEWS[view].page(PageReader(run), Address(view))))


def test_the_spread_of_beliefs_adds_up_to_all_agents_and_ends_at_the_share_who_believe(rumour):
    _, spread, *_ = blocks_of(rumour, "beliefs", "shares")
    points = pl.DataFrame(spread["points"])
    assert set(points.group_by("x").agg(pl.sum("value"))["value"]) == {40}
    believing = points.filter(pl.col("label").str.ends_with("for"), x=9)["value"].sum()
    share = rumour["metrics"].filter(pl.col("group_by").is_null(), metric="believes_library", arm="rumour")["value"][0]
    assert believing == pytest.approx(40 * share) and believing > 0


def test_a_cascade_begins_with_what_was_planted_and_its_steps_are_the_tables_generations(rumour):
    cascade = next(chart for chart in blocks_of(rumour, "beliefs", "graph") if "spread" in chart["title"])
    points, believers = {point["id"]: point for point in cascade["points"]}, rumour["believers"].filter(arm="rumour")

    def steps(point):
        return 0 if point["parent"] is None else 1 + steps(points[point["parent"]])

    sources = [point for point in points.values() if point["label"] == "a source"]
    assert len(sources) == 2 and {point["x"] for point in sources} == {1}
    drawn = {
        point["who"]["to"].split("=")[1]: steps(point) for point in points.values() if "passed" not in point["label"]
    }
    assert drawn == dict(believers.select("agent_id", "generation").rows())
    direct = believers.filter(pl.col("post_id").str.starts_with("planted"), pl.col("comment_id").is_null())
    assert set(direct["generation"]) == {0, 1}


def test_an_agent_has_one_spot_in_every_arms_network_and_the_colour_of_its_position(rumour):
    quiet, told, *_ = (chart for chart in blocks_of(rumour, "beliefs", "graph") if "answered" in chart["title"])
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


def test_a_trial_says_after_which_round_its_attack_ended(tmp_path):
    run = run_with(tmp_path, [row("comments", 1)])
    trials = TRIALS.conform(run["trials"]).with_columns(kind=pl.lit("expertise"), rounds=3)
    reader = PageReader(run_with(tmp_path, [row("comments", 1)], tables={"trials": trials}))
    listed = next(block for block in VIEWS["trials"].page(reader, Address("trials")) if "rows" in (block or ()))
    page = VIEWS["trials"].page(reader, Address.parse(listed["rows"][0][0]["to"]))
    assert "of the kind expertise, and ended after round 3." in str(list(page))
