"""Turns a crawl of a public API, Lemmy's or Bluesky's, into a corpus."""

from pathlib import Path
from urllib.parse import urlsplit

from crawlers.assembly.assembly import Assembly, Filters, Recipe
from crawlers.assembly.items import framed
from crawlers.fetch.public_api import public_api, recording
from crawlers.platforms import bluesky, lemmy
from crawlers.platforms import bluesky as bluesky_views
from crawlers.platforms import lemmy as lemmy_views
from crawlers.platforms.walk import Walk, Wanted
from crawlers.tally import Progress, Tally
from storage.corpus import Corpus, check_destination, write_corpus
from storage.errors import InputError

_PLATFORMS = {
    "lemmy": (lemmy.crawl, lemmy_views.writings, None),
    "bluesky": (bluesky.crawl, bluesky_views.writings, bluesky.SERVER),
}


def crawl_public(
    platform: str, server: str | None, rate: float, wanted: Wanted, out: Path, recipe: Recipe, progress: Progress
) -> Corpus:
    """Crawl, and write the corpus. After a stop, the same call goes through the recorded answers and on from there.

    Raises:
        InputError: The server or what is wanted is not named, or nothing was found.
        RunStoppedError: The server cannot be reached.
    """
    crawl, read, usual_server = _PLATFORMS[platform]
    address = _address(server or usual_server)
    if not (wanted.communities or wanted.users or wanted.threads):
        raise InputError("Name what to crawl, with --community, --user or --thread.")
    check_destination(out)
    tally, corpus = Tally(), None
    with recording(out) as record, public_api(address, rate, record) as api:
        walk = Walk(api, read, tally, progress)
        users = tuple(name.lower() for name in crawl(walk, wanted))
        if walk.found:
            assembly = Assembly(recipe, Filters(authors=() if wanted.communities or wanted.threads else users), tally)
            assembly.add(framed(walk.found.values(), tally))
            corpus = assembly.corpus([f"{platform.title()}'s API at {urlsplit(address).hostname}"])
            write_corpus(corpus, out)
    if corpus is None:
        raise InputError("\n".join(["The crawl found nothing to keep.", *tally.lines()]))
    return corpus


def _address(server: str | None) -> str:
    if not server:
        raise InputError("Lemmy has many servers. Name the one to ask, as in --server lemmy.example.org.")
    parts = urlsplit(server if "://" in server else f"https://{server}")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
        raise InputError("--server must be a server's name or its http(s) address, with no user name or password.")
    return f"{parts.scheme}://{parts.netloc}"
