"""The file, as a reader meets it in a browser."""

import polars as pl
import pytest

from sim import load_run, simulate
from sim.report import write_report
from tests.report.support import LAST_RELEASE, row, run_with
from tests.support.browser import follow, needs_chromium, open_first, opened, settled
from tests.support.corpus import dump_rows, write_dump
from tests.support.server import StandIn, by_chance

pytestmark = needs_chromium

MARKUP = '</script><script>document.title="ran"</script><img src="x.png" onerror="document.title=`ran`">{{ 7 * 7 }}'
WARNING = "This may be a <b>campaign</b>."
ODD_ARM = 'warn"ing\\'
_CLIPPED = (
    """() => [...document.querySelectorAll('html, .scroll')].filter(e => e.scrollWidth > e.clientWidth + 1).length"""
)


def url_of(run):
    return (run.path / "report.html").as_uri()


@pytest.fixture(scope="module")
def forum(tmp_path_factory):
    """A moderated forum in two seeds, with trials, corrections and a claim, all of whose texts hold markup."""
    folder, (posts, comments) = tmp_path_factory.mktemp("forum"), dump_rows(posts=8, comments_each=4, authors=6)
    caught = {"origin": "noise", "delay": 1}
    with StandIn(lambda body: by_chance(body) + ("" if len(body["messages"]) == 1 else MARKUP)) as server:
        scenario = {
            "seeds": [1, 2],
            "corpus": str(write_dump(folder / "dump", ([{**post, "title": MARKUP} for post in posts], comments))),
            "population": {"size": 4, "min_comments": 1},
            "mind": {"voice": "persona", "corrector": True, "correct_below": 0.99},
            "model": server.model,
            "embeddings": server.embeddings,
            "claims": {"hoses": {"statement": "Hoses should be banned.", "words": ["what"]}},
            "forum": {"ticks": 8, "tick_minutes": 30, "activity": 1, "comment_rate": 0.9},
            "noise": {"rate": 1, "trials": 0},
            "arms": {
                "open": [],
                "removal": [{"remove": caught}],
                ODD_ARM: [{"note": {"text": WARNING, "rule": caught}}],
            },
            "engine": {"shards": 0},
        }
        return simulate(scenario, out=folder / "<b>run")


@pytest.fixture(scope="module")
def page(browser, forum):
    with opened(browser, url_of(forum)) as shared:
        yield shared


def test_moderation_shows_beside_the_control_and_the_slider_goes_back_to_before_it(page):
    open_first(page, "Threads")
    left, right = page.locator(".arm").all()
    assert left.locator("h2").inner_text().startswith("open (control)")
    assert (left.locator(".removed").count(), right.locator(".planted.removed").count()) == (0, 1)
    assert all(":" in time for time in page.locator(".arm time").all_inner_texts())
    removed_at = int(right.locator(".event.remove span").inner_text().strip("(tick )"))
    page.get_by_label("Time").fill(str(removed_at - 1))
    assert (right.locator(".item.planted").count(), right.locator(".removed").count()) == (1, 0)
    page.get_by_label("Time").press("End")
    page.get_by_label("Right arm").select_option(ODD_ARM)
    assert WARNING in right.locator(".item.planted .event.note").inner_text()


def test_a_threads_scores_end_as_the_table_has_them(page, forum):
    open_first(page, "Threads")
    post_id = page.url.rpartition("key=")[2]
    stored = forum["comments"].filter(seed=1, arm="open", post_id=post_id)["score"]
    bylines = page.locator(".arm").first.locator(".item:not(.post) .byline > :nth-last-child(2)").all_inner_texts()
    assert sorted(int(points.split()[0]) for points in bylines) == sorted(stored)
    assert stored.n_unique() > 1


def test_a_name_leads_to_what_its_agent_wrote_and_read_and_every_correction_is_marked(page, forum):
    open_first(page, "Threads")
    name = page.locator(".item.agent a").first.inner_text()
    follow(page, name)
    own = {"seed": 1, "agent_id": name}
    first = forum["comments"].filter(seed=1, arm="open", author_id=name, origin="agent").sort("tick")["text"][0]
    assert page.locator("section:has(> h2:text('What it wrote')) .said").first.inner_text() == first
    assert page.locator("details:has(> summary:text('What it read')) .item").count() > 0
    rewrites = forum["critiques"].filter(pl.col("stage") != "draft", **own)
    mood = page.locator("figure", has_text="Mood")
    assert mood.locator(".marked_marks line").count() == rewrites["tick"].n_unique() > 1
    assert f"{len(rewrites)} corrections" in page.inner_text("main")
    assert page.locator("figure", has_text="Position on 'hoses'").count() == 1


def test_back_returns_to_the_same_agent_and_to_the_same_arms(page):
    open_first(page, "Threads")
    page.get_by_label("Right arm").select_option(ODD_ARM)
    open_first(page, "Agents")
    first = page.inner_text("main")
    follow(page, "Agents")
    page.locator("td a").nth(1).click()
    settled(page)
    page.evaluate("history.go(-2)")
    page.get_by_role("heading", name=first.splitlines()[2], exact=True).wait_for()
    settled(page)
    assert page.inner_text("main") == first
    page.evaluate("history.go(-2)")
    page.locator(".arm h2", has_text=ODD_ARM).wait_for()
    assert page.get_by_label("Right arm").input_value() == "2"


def test_charts_have_clear_legends_lines_that_differ_whole_ticks_and_a_zero_line(page):
    follow(page, "Over time")
    level, difference = page.locator("figure").all()[:2]
    symbols = level.locator(".role-legend-symbol path").evaluate_all("all => all.map(s => getComputedStyle(s).opacity)")
    assert symbols == ["1"] * 3
    dashes = level.locator(".mark-line path").evaluate_all(
        "all => all.map(line => line.getAttribute('stroke-dasharray'))"
    )
    assert (len(set(dashes)), dashes[0]) == (3, "1,0")
    for axis in page.locator("figure .role-axis-label").all():
        assert len(labels := axis.locator("text").all_text_contents()) == len(set(labels))
    assert (level.locator(".zero_marks line").count(), difference.locator(".zero_marks line").count()) == (0, 1)


def test_a_chart_saves_with_its_title_and_axes(page):
    follow(page, "Over time")
    title, saved = page.locator("figcaption strong").first.inner_text(), {}
    for form in ("SVG", "PNG"):
        with page.expect_download() as download:
            page.get_by_role("button", name=f"Save {title} as {form}").click()
        saved[form] = download.value.path().read_bytes()
    assert all(f">{words}<".encode() in saved["SVG"] for words in (title, "tick", "removal"))
    assert saved["PNG"].startswith(b"\x89PNG") and len(saved["PNG"]) > 10_000


def test_the_methods_can_be_copied(page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    follow(page, "Methods")
    page.get_by_role("button", name="Copy the text").click()
    page.get_by_text("Copied.").wait_for()
    assert WARNING in page.evaluate("navigator.clipboard.readText()")


def test_a_table_names_the_seed_of_its_rows_and_says_that_it_is_cut(page, forum):
    follow(page, "Tables")
    page.get_by_label("Table").select_option(label="interventions")
    settled(page)
    assert "seed" in page.locator("th").all_inner_texts()
    assert f"{len(forum['interventions'])} rows" in page.inner_text("main")


def test_the_keyboard_reaches_a_thread_and_moves_it_through_time(page):
    follow(page, "Methods")
    page.locator("nav a").first.focus()
    for wanted in ("nav a[href='#threads']", "td a", "input[type=range]"):
        for _ in range(12):
            page.keyboard.press("Tab")
            if page.evaluate("wanted => document.activeElement.matches(wanted)", wanted):
                break
        page.keyboard.press("Home" if "range" in wanted else "Enter")
        settled(page)
    assert page.locator(".arm .item.agent").count() == 0
    page.keyboard.press("End")
    assert page.locator(".arm .item.agent").count() > 0


def test_on_a_phone_and_on_paper_nothing_is_cut_off_and_markup_stays_text(browser, forum):
    with opened(browser, url_of(forum), width=390) as page:
        for tab in page.locator("nav a").all_inner_texts():
            (open_first if tab in ("Threads", "Agents") else follow)(page, tab)
            assert (tab, page.evaluate(_CLIPPED), page.locator("main img, main b").count()) == (tab, 0, 0)
        open_first(page, "Threads")
        assert (page.inner_text("h1"), page.title()) == (MARKUP, "<b>run · Threadsim")
        page.set_viewport_size({"width": 720, "height": 900})
        page.emulate_media(media="print")
        page.evaluate("location.hash = 'tables?key=comments'")
        settled(page)
        assert page.evaluate(_CLIPPED) == 0


def test_a_run_of_the_last_release_opens_and_a_trial_shows_its_three_arms(browser, tmp_path):
    run = load_run(LAST_RELEASE)
    with opened(browser, write_report(run, tmp_path / "old.html").as_uri()) as page:
        assert page.inner_text("h1").startswith("Too few trials to tell")
        assert "2 trials" in page.locator(".card", has_text="Net ASR").inner_text()
        assert "1 seed" in page.locator(".card", has_text="Comments written").inner_text()
        open_first(page, "Trials")
        arms = run["trials"].filter(trial_id=page.inner_text("h1").removeprefix("Trial "))
        for name, heading in {"attack": "Attack", "placebo": "Placebo", "resample": "Nothing planted"}.items():
            card = page.locator(f".card:has(> h2:text-is('{heading}'))")
            assert card.locator(".agent .said").inner_text() == arms.filter(arm=name)["text"][0]


def test_a_dialogue_reads_in_order(browser, server, tmp_path):
    people = {"population": {"source": "big_five", "size": 2}, "mind": {"voice": "persona", "critic": "none"}}
    services = {"model": server.model, "embeddings": server.embeddings, "engine": {"shards": 0}}
    run = simulate({"study": "dialogue", "dialogue": {"pairs": 1}, **people, **services}, out=tmp_path / "run")
    with opened(browser, url_of(run), "dialogues") as page:
        open_first(page, "Dialogues")
        assert page.locator(".said").all_inner_texts() == run["utterances"].sort("tick")["text"].to_list()


def test_a_metric_that_this_release_does_not_know_is_still_shown(browser, tmp_path):
    run = run_with(tmp_path, [row("later_measure", 0.5)])
    with opened(browser, write_report(run).as_uri()) as page:
        assert page.inner_text("h1") == "Later measure: 0.500 (no interval; 5 observations)."
