"""One set of threads, in every form and every way of saving it, gives one corpus."""

import bz2
import gzip
import html
import io
import json
import lzma
import zipfile
from datetime import UTC, datetime

import polars as pl
import pytest
import xlsxwriter
import zstandard

from crawlers.assembly.assembly import Recipe
from crawlers.importer import import_files, open_corpus
from crawlers.platforms.reddit.columns import Columns
from storage.corpus import write_corpus
from tests.support.corpus import dump_rows
from tests.support.importing import as_csv, as_lines, assert_same_corpus, imported, written
from tests.support.reddit import Reddit
from tests.support.runs import SHARED_DATA, needs_real_data

POSTS, COMMENTS = dump_rows(authors=4, posts=3, comments_each=7)
COMMENTS[0]["body"] = 'Café & "tea"; 3 < 4,\n\nsays u/user1. See ?a=1&copy=2'
COMMENTS[1] |= {"body": "[deleted]", "author": "[deleted]", "score": -1200}
ROWS = POSTS + COMMENTS


def tables(change=lambda row: row, encoding="utf-8", above="", **options):
    files = {"posts.csv": POSTS, "comments.csv": COMMENTS}
    return {name: (above + as_csv([*map(change, rows)], **options)).encode(encoding) for name, rows in files.items()}


def timed(spell):
    return tables(lambda row: {**row, "created_utc": spell(datetime.fromtimestamp(row["created_utc"], UTC))})


def renamed(**names):
    return lambda row: {names.get(key, key): value for key, value in row.items()}


def date_and_time(row):
    moment = datetime.fromtimestamp(row["created_utc"], UTC)
    return {**renamed(created_utc="date")(row), "date": f"{moment:%F}", "time": f"{moment:%T}"}


def bare(row):
    return {key: value[3:] if key in ("link_id", "parent_id") else value for key, value in row.items()}


def long_window(content):
    packer = zstandard.ZstdCompressor(compression_params=zstandard.ZstdCompressionParameters(window_log=31))
    stream = packer.compressobj()
    return stream.compress(content) + stream.flush()


def workbook():
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "dd/mm/yy", "remove_timezone": True}) as book:
        for rows in (POSTS, COMMENTS):
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["Export"])
            sheet.write_row(2, 0, rows[0])
            for line, row in enumerate(rows, 3):
                dated = {**row, "created_utc": datetime.fromtimestamp(row["created_utc"], UTC)}
                sheet.write_row(line, 0, dated.values())
    return content.getvalue()


def parquet(rows):
    content = io.BytesIO()
    pl.DataFrame(rows).with_columns(pl.from_epoch("created_utc").dt.replace_time_zone("UTC")).write_parquet(content)
    return content.getvalue()


def convokit():
    def utterance(row):
        place = {"conversation_id": row.get("link_id", row["id"]), "reply-to": row.get("parent_id")}
        meta = {"score": row["score"], "subreddit": row["subreddit"]}
        said = {"speaker": row["author"], "text": row.get("body", row.get("selftext")), "timestamp": row["created_utc"]}
        return {"id": row["id"], **place, **said, "meta": meta}

    return {
        "utterances.jsonl": as_lines(utterance(bare(row)) for row in ROWS),
        "conversations.json": json.dumps({row["id"]: {"meta": {"title": row["title"]}} for row in POSTS}),
        "corpus.json": '{"num_posts": 99}',
    }


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            archive.writestr(f"plots/{name}", text)
    return content.getvalue()


def nested(row):
    replies = [nested(reply) for reply in COMMENTS if reply["parent_id"][3:] == row["id"]]
    own = {key: value for key, value in row.items() if key not in ("link_id", "parent_id")}
    return {**own, "comments" if "title" in row else "replies": replies}


def beside_its_post(row):
    its_post = next(post for post in POSTS if post["id"] == row["link_id"][3:])
    return {**{f"post_{key}": value for key, value in its_post.items()}, **renamed(id="comment_id")(row)}


LINES = as_lines(ROWS).encode()
WHOLE = Reddit(POSTS, COMMENTS, width=99, depth=99)
FORMS = {
    "zst with a long window": {"RC_1.zst": long_window(LINES)},
    "zst in two frames": {"all.zst": zstandard.compress(LINES[:999]) + zstandard.compress(LINES[999:])},
    "gz": {"all.gz": gzip.compress(LINES)},
    "bz2 under another name": {"all.json": bz2.compress(LINES)},
    "xz": {"all.xz": lzma.compress(LINES)},
    "lines in UTF-16": {"all.jsonl": as_lines(ROWS, ensure_ascii=False).encode("utf-16")},
    "lines in Windows-1252": {"all.jsonl": as_lines(ROWS, ensure_ascii=False).encode("cp1252")},
    "lines with BOM, CRLF and NULs": {"all.jsonl": b"\xef\xbb\xbf" + LINES.replace(b"\n", b"\r\n\r\n\0\0")},
    "lines reversed and twice": {"all.jsonl": ROWS[::-1] + ROWS},
    "numbers as text": {"all.jsonl": [{key: str(value) for key, value in row.items()} for row in ROWS]},
    "an array": {"all.json": json.dumps(ROWS, indent=2)},
    "an API's answer": {"all.json": json.dumps({"data": ROWS})},
    "nested replies": {"all.json": json.dumps([*map(nested, POSTS)])},
    "thread JSON": {f"{row['id']}.json": json.dumps(WHOLE.thread(row["id"])) for row in POSTS},
    "ConvoKit": convokit(),
    "ConvoKit zipped": {"plots.corpus.zip": zipped(convokit())},
    "CSV": tables(),
    "CSV packed": {f"{name}.gz": gzip.compress(content) for name, content in tables().items()},
    "CSV of both kinds": {"all.csv": as_csv(ROWS)},
    "CSV with posts beside comments": {"all.csv": as_csv([*map(beside_its_post, COMMENTS)])},
    "CSV from Excel": tables(encoding="cp1252", above="Export\r\n;;\r\n", delimiter=";", lineterminator="\r\n"),
    "TSV in UTF-16": tables(encoding="utf-16", delimiter="\t"),
    "headers as words": tables(lambda row: {key.replace("_", " ").title(): value for key, value in row.items()}),
    "a script's names": tables(renamed(link_id="submission_id", selftext="body", created_utc="created")),
    "kinds with ids of their own": {
        "all.csv": as_csv([*POSTS, *map(renamed(id="comment_id", link_id="post_id"), COMMENTS)])
    },
    "date and time apart": tables(date_and_time),
    "bare ids": tables(bare),
    "parents alone": tables(lambda row: {key: value for key, value in bare(row).items() if key != "link_id"}),
    "prefixes everywhere": tables(lambda row: {**row, "author": "u/" + row["author"], "subreddit": "r/plots"}),
    "entities": tables(lambda row: {key: html.escape(html.escape(str(value))) for key, value in row.items()}),
    "scores in groups": tables(lambda row: {**row, "score": f"{row['score']:,}".replace("-", "−")}),
    "milliseconds": timed(lambda moment: moment.timestamp() * 1000),
    "day numbers": timed(lambda moment: moment.timestamp() / 86400 + 25569),
    "ISO with an offset": timed(lambda moment: pl.Series([moment]).dt.convert_time_zone("Asia/Tokyo")[0].isoformat()),
    "day first": timed(lambda moment: f"{moment:%d/%m/%Y %T}"),
    "month first": timed(lambda moment: f"{moment:%m/%d/%y %I:%M:%S %p}"),
    "month by name": timed(lambda moment: f"{moment:%a %b %d %T UTC %Y}"),
    "xlsx": {"all.xlsx": workbook()},
    "parquet": {"posts.parquet": parquet(POSTS), "comments.parquet": parquet(COMMENTS)},
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return imported(tmp_path_factory.mktemp("clean"), {"all.ndjson": ROWS}, recipe=Recipe(keep_names=True))


def test_the_clean_corpus_holds_what_the_rows_say(clean):
    assert (len(clean.posts), len(clean.comments), len(clean.samples)) == (3, 21, 20)
    first, second = clean.comments.head(2).iter_rows(named=True)
    assert (first["text"], first["parent_id"], first["depth"]) == (COMMENTS[0]["body"], None, 1)
    assert first["created_at"] == datetime.fromtimestamp(COMMENTS[0]["created_utc"], UTC)
    assert (second["text"], second["author_id"], second["score"]) == (None, None, -1200)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_corpus(tmp_path, clean, form):
    corpus = imported(tmp_path, FORMS[form], recipe=Recipe(keep_names=True))
    assert_same_corpus(corpus, clean)
    assert corpus.manifest["left_out"].keys() <= {"duplicate"}


def test_columns_of_any_name(tmp_path, clean):
    files = tables(renamed(body="Inhalt", author="Wer", created_utc="Wann", link_id="Faden", selftext="Frage"))
    columns = Columns.parse(["text=Inhalt,text=Frage", "author=wer,created_at=Wann,post_id=Faden"])
    assert_same_corpus(imported(tmp_path, files, columns=columns, recipe=Recipe(keep_names=True)), clean)


def test_a_corpus_imports_as_itself(tmp_path):
    corpus = imported(tmp_path / "raw", {"all.ndjson": ROWS})
    write_corpus(corpus, tmp_path / "raw" / "corpus")
    assert_same_corpus(import_files([tmp_path / "raw" / "corpus"]), corpus)
    assert import_files([tmp_path / "raw"]).manifest == corpus.manifest


def test_a_scenario_may_name_a_convokit_folder(tmp_path):
    assert len(open_corpus([written(tmp_path, convokit())]).comments) == 21


@pytest.mark.parametrize(
    "comments",
    [
        "url,author,date,timestamp,score,comment,comment_id\n"
        "{url},ann,2024-01-31,1706700000,1,One,1\n{url},bob,2024-01-31,1706700100,1,Two,1_1",
        "id,structure,post_date,comm_date,author,user,comment,URL\n"
        "1,1,31-01-24,31-01-24,cy,ann,One,{url}\n2,1_1,31-01-24,31-01-24,cy,bob,Two,{url}",
    ],
)
def test_redditextractor_keeps_the_tree_in_positions(tmp_path, comments):
    url = "https://www.reddit.com/r/plots/comments/abc/slugs/"
    threads = f"date_utc,timestamp,title,text,subreddit,comments,url\n2024-01-31,1706690000,Slugs,NA,plots,2,{url}"
    files = {"comments.csv": comments.format(url=url), "threads.csv": threads}
    corpus = imported(tmp_path, files, recipe=Recipe(keep_names=True))
    assert corpus.samples.select("sample_id", "author_id", "history").rows() == [
        ("abc_1", "ann", []),
        ("abc_1_1", "bob", ["abc_1"]),
    ]


@pytest.mark.parametrize("packed", [False, True])
def test_reddits_export_gives_neither_addresses_nor_messages(tmp_path, packed):
    link, when = "https://www.reddit.com/r/plots/comments/abc/slugs/", "2024-01-31 10:00:00 UTC"
    files = {
        "posts.csv": f"id,permalink,date,ip,subreddit,gildings,title,url,body\nabc,{link},{when},IP,plots,0,Hi,,Help",
        "comments.csv": "id,permalink,date,ip,subreddit,gildings,link,parent,body,media\n"
        f"c1,{link}c1/,{when},IP,plots,0,{link},,One,\nc2,{link}c2/,{when},IP,plots,0,{link},c1,Two,",
        "messages.csv": f"id,permalink,thread_id,date,ip,from,to,subject,body\nm1,,t,{when},IP,a,b,Hi,Private",
        "statistics.csv": "statistic,value\naccount name,Ann\nemail address,Private",
    }
    corpus = imported(tmp_path, {"export.zip": zipped(files)} if packed else files, recipe=Recipe(keep_names=True))
    assert corpus.samples.select("sample_id", "author_id", "depth").rows() == [("c1", "Ann", 1), ("c2", "Ann", 2)]
    everything = repr([corpus.posts.rows(), corpus.comments.rows(), corpus.manifest])
    assert "IP" not in everything and "Private" not in everything


@needs_real_data
@pytest.mark.parametrize(
    ("folder", "posts", "comments", "left_out"),
    [
        ("localllama", 1260, 22855, {}),
        ("forms/pushshift_long_window", 0, 1075, {}),
        ("forms/pushshift_orphans", 145, 3666, {}),
        ("forms/pushshift_mixed_types", 10, 100, {}),
        ("forms/convokit", 50, 1469, {}),
        ("forms/thread_json", 2, 201, {"more_stub": 49}),
        ("forms/csv_bare_ids", 95, 600, {}),
        ("forms/csv_redditextractor", 373, 500, {}),
        ("forms/csv_no_parent", 200, 400, {}),
    ],
)
def test_real_data_is_all_accounted_for(folder, posts, comments, left_out):
    corpus = import_files([SHARED_DATA / folder])
    assert (len(corpus.posts), len(corpus.comments), corpus.manifest["left_out"]) == (posts, comments, left_out)
    assert len(corpus.samples) + sum(corpus.manifest["no_sample"].values()) == comments
    assert folder != "localllama" or corpus.comments["text"].null_count() == 154
