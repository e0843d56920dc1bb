"""Small rows and files for the tests of importing."""

import csv
import io
import json

from polars.testing import assert_frame_equal

from crawlers.importer import import_files
from tests.support.corpus import START


def post(post_id="p1", **changes):
    row = {"id": post_id, "subreddit": "plots", "author": "ann", "created_utc": START, "score": 1}
    return {**row, "title": "Slugs", "selftext": "What helps?", **changes}


def comment(comment_id, parent="t3_p1", **changes):
    row = {"id": comment_id, "link_id": "t3_p1", "parent_id": parent, "subreddit": "plots", "author": "bob"}
    return {**row, "created_utc": START + 60, "body": f"Text of {comment_id}", "score": 1, **changes}


def as_lines(rows, **options):
    return "".join(json.dumps(row, **options) + "\n" for row in rows)


def as_csv(rows, **options):
    text = io.StringIO()
    writer = csv.DictWriter(
        text, list({key: None for row in rows for key in row}), **{"lineterminator": "\n", **options}
    )
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def written(folder, files):
    """Write files by name, each from bytes, a text, or rows for JSON Lines."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        content = as_lines(content) if isinstance(content, list) else content
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def imported(folder, files, **options):
    return import_files([written(folder, files)], **options)


def assert_same_corpus(one, other):
    for table in ("posts", "comments", "samples"):
        assert_frame_equal(getattr(one, table), getattr(other, table))
