"""Input that would take no end of time or memory is refused at once."""

import gzip
import zipfile

import polars as pl
import pytest
import zstandard

from crawlers.importer import import_files
from sim import InputError, simulate
from storage.config.files import parse_yaml

ROW = b'{"id": "c1", "link_id": "t3_p", "parent_id": "t3_p", "author": "a", "body": "Hi", "created_utc": 1600000000}\n'


def alias_bomb(merged):
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 12)]
    merges = [f"l{n}: &l{n} {{<<: [{', '.join([f'*l{n - 1}'] * 9)}]}}" for n in range(1, 12)]
    return "\n".join(["l0: &l0 {a: b}", *(merges if merged else levels)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("forum: {ticks: 1000000000000}", r"forum\.ticks: .* up to 1,000,000"),
        ("population: {size: 1000000000000}", r"population\.size: .* 10000000"),
        ("dialogue: {pairs: 1000000000000}", r"dialogue\.pairs"),
        ("engine: {shards: 1000000000000}", r"engine\.shards"),
        (
            "forum: {ticks: 1000000, tick_minutes: 10000, live_hours: 200}\npopulation: {source: big_five}",
            "past the year",
        ),
        (alias_bomb(merged=False), "aliases make it more than 100 times as long"),
        (alias_bomb(merged=True), "aliases make it more than 100 times as long"),
        ("forum: " + "[" * 1000 + "]" * 1000, "nested more than 50 levels"),
        ("".join(f"{' ' * n}a:\n" for n in range(1000)), "nested more than 50 levels"),
        ("l0: &l0 x\n" + "".join(f"l{n}: &l{n} [*l{n - 1}]\n" for n in range(1, 1000)), "nested more than 50 levels"),
        ("sweep: &loop {again: *loop}", "line 1: the anchor 'loop' holds itself"),
    ],
    ids=range(11),
)
def test_a_scenario_past_a_limit_is_refused(tmp_path, text, message):
    (tmp_path / "scenario.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        simulate(tmp_path / "scenario.yaml", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_many_cards_may_share_an_anchor():
    shared = ", ".join(f"habit {n}" for n in range(60))
    cards = parse_yaml(f"- &first {{habits: [{shared}]}}\n" + "- {<<: *first, name: Kim}\n" * 600, "cards")
    assert len(cards[-1]["habits"]) == 60


def zstd_bomb(file):
    file.write_bytes(zstandard.compress(ROW * 400_000) * 20)


def gzip_bomb(file):
    file.write_bytes(gzip.compress(b"{}\n" * 1_000_000) * 2000)


def zip_bomb(file):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("comments.jsonl", b"\n" * 2**26)


def parquet_bomb(file):
    pl.select(pl.repeat(True, 5_000_000).alias("id")).write_parquet(file)


@pytest.mark.parametrize("write", [zstd_bomb, gzip_bomb, zip_bomb, parquet_bomb])
def test_an_archive_of_one_row_over_and_over_is_refused(tmp_path, write):
    write(tmp_path / "comments")
    with pytest.raises(InputError, match="unpacks to more than 200 times its size"):
        import_files([tmp_path / "comments"])
