import gzip
import re
import zlib

import pytest

from crawlers import sources
from crawlers.importer import import_files
from storage.errors import InputError, RunStoppedError
from tests.support.corpus import dump_rows
from tests.support.importing import as_lines
from tests.support.reddit import serving


def dump(posts):
    return gzip.compress(as_lines([row for rows in dump_rows(posts=posts) for row in rows]).encode())


class Host:
    """Serves one file. Each entry of `plan` cuts a response off after so many bytes, or is its status if negative."""

    def __init__(self, content, *, ranges=True):
        self.content, self.ranges, self.plan, self.sent = content, ranges, [], 0

    def respond(self, request):
        step = self.plan.pop(0) if self.plan else len(self.content)
        if step < 0:
            return -step, {}, b""
        tag, size = f'"{zlib.crc32(self.content)}"', len(self.content)
        asked = re.match(r"bytes=(\d+)-", request.headers.get("Range", ""))
        start = int(asked[1]) if asked and self.ranges and request.headers["If-Range"] == tag else 0
        headers = {"ETag": tag, "Content-Length": size - start, "Content-Range": f"bytes {start}-{size - 1}/{size}"}
        self.sent += len(part := self.content[start : start + step])
        return 206 if start else 200, headers, part


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(sources, "_WAITS", (0, 0))


@pytest.mark.parametrize("ranges", [True, False])
def test_a_download_resumes_within_a_command_and_across_two(ranges):
    host = Host(dump(400), ranges=ranges)
    third = len(host.content) // 3
    host.plan = [third, third, -503, -503]
    with serving(host.respond) as address:
        url = f"{address}/RC_1.gz?token=secret"
        with pytest.raises(RunStoppedError, match="goes on from there") as stop:
            import_files([url])
        corpus = import_files([url])
        import_files([url])
    assert (len(corpus.comments), corpus.manifest["sources"]) == (3200, [f"{address}/RC_1.gz"])
    assert "secret" not in str(stop.value)
    assert (host.sent < 1.5 * len(host.content)) == ranges


def test_a_file_that_changed_is_not_joined_to_the_old_part():
    host = Host(dump(50))
    with serving(host.respond) as address:
        import_files([f"{address}/a.gz"])
        host.content = dump(60)
        assert len(import_files([f"{address}/a.gz"]).posts) == 60


def test_a_wrong_address_is_bad_input():
    with serving(lambda _: (404, {}, b"")) as address, pytest.raises(InputError, match="answers 404"):
        import_files([f"{address}/a.gz"])
