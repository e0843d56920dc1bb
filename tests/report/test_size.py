import pytest

from sim import simulate
from tests.support.corpus import dump_rows, write_dump


@pytest.mark.parametrize("text", ["<" * 2000, "評" * 2000], ids=["escaped", "wide"])
def test_a_large_run_gives_a_report_under_10_mb_that_says_it_sampled(scenario, tmp_path, text):
    posts, comments = dump_rows(posts=70, comments_each=160, hours=4000)
    dump = write_dump(tmp_path / "dump", (posts, [{**comment, "body": text} for comment in comments]))
    changes = {"corpus": str(dump), "forum.live_hours": 2000, "forum.ticks": 1, "forum.comment_rate": 0}
    run = simulate(scenario, out=tmp_path / "run", overrides={**changes, "mind": {"critic": "none"}})
    assert run["comments"]["text"].str.len_bytes().sum() > 10e6
    page = (run.path / "report.html").read_bytes()
    assert len(page) < 10e6
    assert b"A sample: " in page
