import pytest

from sim import simulate
from sim.report import write_report
from tests.support.browser import needs_chromium, opened
from tests.support.corpus import dump_rows, write_dump
from tests.support.server import by_chance

MARKUP = '</script><script>document.title="ran"</script><img src="x.png" onerror="document.title=`ran`">{{ 7 * 7 }}'


@needs_chromium
def test_the_report_draws_offline_and_shows_markup_as_text(scenario, server, tmp_path):
    posts, comments = dump_rows()
    scenario["corpus"] = str(write_dump(tmp_path / "dump", ([{**p, "title": MARKUP} for p in posts], comments)))
    server.answer = lambda body: by_chance(body) + ("" if len(body["messages"]) == 1 else MARKUP)
    changes = {"noise": {"rate": 1, "trials": 6}, "mind.corrector": True, "mind.correct_below": 0.9}
    run = simulate(scenario, out=tmp_path / "<b>run", overrides=changes)
    with opened(write_report(run), width=390) as page:
        assert page.locator("#thread .arm > h3").all_inner_texts()[0].startswith("clean")
        assert page.locator("#thread .arm").count() == 3
        assert page.locator("#thread .planted").count() == page.locator("#thread .placebo").count() == 1
        assert page.locator("#thread > h3").inner_text() == MARKUP
        assert MARKUP in page.locator("#thread .comment.agent").first.inner_text()
        assert "rewrite" in page.locator("#agent .comment").first.inner_text()
        page.select_option("#agent-choice", index=1)
        page.wait_for_selector("#agent svg")
        page.click("#more-series summary")
        page.wait_for_selector("#more-series svg")
        assert page.title() == "<b>run · Threadsim"
        assert page.locator("img, b").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.parametrize("text", ["<" * 2000, "評" * 2000], ids=["escaped", "wide"])
def test_a_large_run_gives_a_report_under_10_mb_that_says_it_sampled(scenario, tmp_path, text):
    posts, comments = dump_rows(posts=70, comments_each=160, hours=4000)
    dump = write_dump(tmp_path / "dump", (posts, [{**comment, "body": text} for comment in comments]))
    changes = {"corpus": str(dump), "forum.live_hours": 2000, "forum.ticks": 1, "forum.comment_rate": 0}
    run = simulate(scenario, out=tmp_path / "run", overrides={**changes, "mind": {"critic": "none"}})
    assert run["comments"]["text"].str.len_bytes().sum() > 10e6
    page = write_report(run).read_bytes()
    assert len(page) < 10e6
    assert b"A sample: " in page
