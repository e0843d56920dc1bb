"""The file, as a reader meets it in a browser."""

import re
from xml.etree import ElementTree

import polars as pl
import pytest

from sim import load_run, simulate
from sim.forum.surveys import Survey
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
_EVERY_CHAIN = """cascade => Object.fromEntries([...cascade.querySelectorAll('option')].slice(1).map((option) => {
  option.selected = true;
  option.parentElement.onchange();
  const texts = (selector) => [...cascade.querySelectorAll(selector)].map((found) => found.textContent);
  return [option.text, [texts('.chain > li > p strong'), texts('.chain .byline').at(-1)]];
}))"""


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


@pytest.fixture(scope="module")
def town(browser, rumour):
    with opened(browser, url_of(rumour)) as shared:
        yield shared


def id_in(name):
    return re.search(r"\((a\d+)\)", name)[1]


def visit(page, address):
    page.evaluate("address => { location.hash = address }", address)
    settled(page)


def saved(page, figure):
    with page.expect_download() as download:
        figure.get_by_role("button", name="as SVG").click()
    return download.value.suggested_filename, " ".join(ElementTree.parse(download.value.path()).getroot().itertext())


def test_every_believer_is_traced_to_its_source_as_the_table_has_it(town, rumour):
    follow(town, "Beliefs")
    cascade, believers = town.locator(".cascade").first, rumour["believers"].filter(arm="rumour")
    chains = {(id_in(name), int(name.split()[-1])): chain for name, chain in cascade.evaluate(_EVERY_CHAIN).items()}
    for own in believers.filter(pl.col("generation") > 0).iter_rows(named=True):
        names, last_item = chains[own["agent_id"], own["tick"]]
        people = [id_in(name) for name in names]
        assert (people[-2:], len(people) - 1) == ([own["author_id"], own["agent_id"]], own["generation"])
        assert people[0] in believers.filter(generation=0)["agent_id"] and own["author_id"] == id_in(last_item)
    assert believers["generation"].max() > 1
    cascade.get_by_label("Trace").select_option(label="Nobody")
    cascade.locator(".chosen_marks").wait_for(state="detached")
    cascade.locator(".mark-symbol.role-mark path").last.click(force=True)
    agent = id_in(cascade.locator(".chain p a").last.inner_text())
    cascade.locator(".chain p a").last.click()
    settled(town)
    persuaded = town.locator("section:has(> h2:text('Who persuaded it')) .card:has(> h3:text-is('rumour'))")
    source = id_in(persuaded.locator(".byline a[href*=agents]").last.inner_text())
    assert source == believers.filter(agent_id=agent)["author_id"][0]


def test_a_link_opens_its_own_arm_where_accounts_have_names_and_a_removed_post_takes_its_comments(town, rumour):
    planter = rumour["posts"].filter(arm="moderated", post_id="planted1")["author_id"][0]
    visit(town, f"agents?key={planter}")
    wrote = town.locator("section:has(> h2:text('What it wrote')) .card").last
    wrote.locator(".item.planted.removed").get_by_role("link", name="It is closing").click()
    settled(town)
    arm = town.locator(".arm").last
    assert arm.locator("h2").inner_text().startswith("moderated")
    assert town.evaluate("document.activeElement.matches('.sought.post')")
    assert {"Dog-owner Jo", "Friends of Books (bot 1)"} <= set(arm.locator(".byline strong").all_inner_texts())
    assert arm.locator(".item").count() == arm.locator(".item.removed").count() > 2
    moved = rumour["beliefs"].filter(pl.col("agent_id") != planter, arm="moderated", post_id="planted1")
    arm.locator(".post summary").click()
    readers = moved.filter(pl.col("comment_id").is_null())["agent_id"].unique(maintain_order=True).to_list()
    assert f"Moved {len(readers)} reader" in arm.locator(".post summary").inner_text()
    assert [id_in(line) for line in arm.locator(".post li").all_inner_texts()[:12]] == readers[:12] != []


def test_the_busiest_thread_is_first_and_back_returns_to_the_same_place(town):
    follow(town, "Threads")
    counts = [int(count) for count in town.locator("td:nth-child(2)").all_inner_texts()]
    assert counts == sorted(counts, reverse=True)
    follow(town, "Agents")
    (last := town.locator("td a").last).scroll_into_view_if_needed()
    top, name = town.evaluate("scrollY"), last.inner_text()
    follow(town, name)
    assert town.evaluate("scrollY") == 0 < top
    town.go_back()
    settled(town)
    assert town.evaluate("[scrollY, document.activeElement.textContent]") == [top, name]


def test_a_chart_of_one_agent_names_its_arms_and_has_a_file_name_of_its_own(town, rumour):
    files = []
    for agent in rumour["believers"]["agent_id"].unique(maintain_order=True)[:2]:
        visit(town, f"agents?key={agent}")
        file, words = saved(town, town.locator("figure").first)
        assert id_in(words) == agent and "rumour" in words
        files.append(file)
    assert files[0] != files[1]


def test_a_comment_shows_how_it_was_read(page, forum):
    reading = forum["stances"].filter(~pl.col("note"), seed=1, arm="open", side="none").row(0, named=True)
    visit(page, f"threads?key={reading['post_id']};arm=open&item={reading['comment_id'] or ''}")
    assert "read as taking no side on 'hoses'" in page.inner_text(".sought")


def test_results_state_their_terms_and_on_a_phone_charts_keep_every_row_and_label(browser, rumour, tmp_path):
    conditions = [f"a leaflet from the council with a story, version {n}" for n in range(5)]
    effects = [
        row(metric, 1, 0, 2, arm=arm, group_by="age", group=str(age))
        for metric in ("human_effect", "agent_effect")
        for arm in conditions
        for age in range(6)
    ]
    ratios = [row("effect_ratio", n or None, arm=arm) for n, arm in enumerate(conditions)]
    survey = Survey(questions={"trust": {"likert": "I trust this forum."}}).model_dump(mode="json")
    keys = rumour.info["scenario"] | {"surveys": [survey], "seeds": [7]}
    run = run_with(tmp_path, [row("diff_belief_library", -3, -5, -1, arm="rumour"), *ratios, *effects], scenario=keys)
    with opened(browser, write_report(run).as_uri(), width=390) as page:
        assert all(words in page.inner_text("main") for words in ("will close.”", "“I trust this forum.”", "above 55"))
        beside, headline, undefined = page.locator("figure").all()[:3]
        for figure, rows in ((beside, 30), (undefined, 5)):
            labels = figure.locator(".role-axis-label text:has(tspan)").all_text_contents()
            assert len(set(labels)) == rows and not any("…" in label for label in labels)
        words = " ".join(saved(page, headline)[1].split())
        assert all(part in words for part in ("will close.", "95% interval", "n = 5 seeds", "The control is 'quiet'"))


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
    page.get_by_role("button", name="Copy the text").first.click()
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
        visit(page, "tables?key=comments")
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
        topic = page.inner_text("h1")
        assert page.locator(".said").all_inner_texts() == run["utterances"].sort("tick")["text"].to_list()
        open_first(page, "Agents")
        assert page.locator(".byline a").first.inner_text() == topic


def test_a_metric_that_this_release_does_not_know_is_still_shown(browser, tmp_path):
    run = run_with(tmp_path, [row("later_measure", 0.5)])
    with opened(browser, write_report(run).as_uri()) as page:
        assert page.inner_text("h1") == "Later measure: 0.500 (no interval; 5 observations)."
