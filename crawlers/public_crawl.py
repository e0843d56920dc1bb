"""Turns a crawl of a public API, Lemmy's or Bluesky's, into a corpus."""

from pathlib import Path
from urllib.parse import urlsplit

import httpx2

from crawlers.assembly.assembly import Assembly, Filters, Recipe
from crawlers.assembly.items import framed
from crawlers.platforms import bluesky, lemmy
from crawlers.platforms.walk import Walk, Wanted
from crawlers.tally import Progress
from storage.corpus import Corpus, write_corpus
from storage.errors import InputError

_AGENT = "Threadsim (a read-only crawler for research)"
_PLATFORMS = {
    "lemmy": (lemmy.crawl, lemmy.writings, None),
    "bluesky": (bluesky.crawl, bluesky.writings, bluesky.SERVER),
}


def crawl_public(
    platform: str, server: str | None, rate: float, wanted: Wanted, out: Path, recipe: Recipe, progress: Progress
) -> Corpus:
    """Crawl, and write the corpus."""
    crawl, read, usual_server = _PLATFORMS[platform]
    address = _address(server or usual_server)
    client = httpx2.Client(headers={"User-Agent": _AGENT}, timeout=90, follow_redirects=False)
    walk = Walk(progress, client, address, rate, read)
    with client, walk.recording(out):
        users = tuple(name.lower() for name in crawl(walk, wanted))
        assembly = Assembly(recipe, Filters(authors=() if wanted.communities or wanted.threads else users), walk.tally)
        assembly.add([framed(walk.found.values(), walk.tally)])
        corpus = assembly.corpus([f"{platform.title()}'s API at {urlsplit(address).hostname}"])
        write_corpus(corpus, out)
    return corpus


def _address(server: str | None) -> str:
    if not server:
        raise InputError("Lemmy has many servers. Name the one to ask, as in --server lemmy.example.org.")
    parts = urlsplit(server if "://" in server else f"https://{server}")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
        raise InputError("--server must be a server's name or its http(s) address, with no user name or password.")
    return f"{parts.scheme}://{parts.netloc}"
