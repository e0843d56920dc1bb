"""Crawls one Lemmy server's communities, users and threads."""

import re
from collections.abc import Iterator
from itertools import islice

from crawlers.fetch.public_api import Answer
from crawlers.platforms.lemmy.views import ancestors, comment_id, full_name
from crawlers.platforms.walk import LONGEST_HISTORY, Walk, Wanted
from storage.errors import InputError

_PER_PAGE = 50
_LAST_PAGE = 100
"""Lemmy serves no more of a list."""
_SORTS = {"hot": "Hot", "new": "New", "top": "TopAll"}


def crawl(walk: Walk, wanted: Wanted) -> list[str]:
    """Fetch all that is wanted, and return the users whose histories were had."""
    threads = [_post_number(given) for given in wanted.threads]
    for number in threads:
        walk.get("thread", "/api/v3/post", id=number)
    for community in walk.shown("Communities", wanted.communities):
        query = {"community_name": _name(community), "sort": _SORTS[wanted.sort]}
        views = (view for page in _pages(walk, "community", "post/list", query) for view in page["posts"])
        threads += [view["post"]["id"] for view in islice(views, wanted.posts)]
    for number in walk.shown("Threads", threads):
        # With `max_depth`, Lemmy would send the same 300 comments for each page. Oldest first keeps the pages stable.
        for _ in _pages(walk, "thread", "comment/list", {"post_id": number, "type_": "All", "sort": "Old"}):
            pass
    return [name for user in walk.shown("Users", wanted.users) for name in _history(walk, _name(user))]


def _pages(walk: Walk, subject: str, path: str, query: dict[str, str | int] | dict[str, str]) -> Iterator[Answer]:
    """A page may be short before the end, since hidden items are taken out of it. So only an empty one ends a list."""
    for page in range(1, _LAST_PAGE + 1):
        answer = walk.get(subject, f"/api/v3/{path}", limit=_PER_PAGE, page=page, **query)
        if not answer.get("posts") and not answer.get("comments"):
            return
        yield answer
    walk.tally.left_out["list_cut"] += 1


def _history(walk: Walk, user: str) -> set[str]:
    """Fetch a user's newest items and what those answer, and return the user's full name if there are any."""
    pages = list(islice(_pages(walk, "user", "user", {"username": user, "sort": "New"}), LONGEST_HISTORY // _PER_PAGE))
    comments = [view for page in pages for view in page["comments"]]
    for number in dict.fromkeys(view["post"]["id"] for view in comments):
        walk.get("ancestor", "/api/v3/post", id=number)
    for view in comments:
        for number in ancestors(view["comment"]):
            if comment_id(number, view["post"]) not in walk.found:
                walk.get("ancestor", "/api/v3/comment", id=number)
    return {full_name(page["person_view"]["person"]) for page in pages}


def _name(given: str) -> str:
    """Read `name`, `!name@server` and a link to a community or a profile."""
    if link := re.fullmatch(r"(?:https?://)?([^/]+)/[cu]/([^/@?]+)(@[^/?]+)?.*", given):
        return link[2] + (link[3] or f"@{link[1]}")
    return re.sub(r"^(?:[!@]|/?[cu]/)", "", given)


def _post_number(given: str) -> int:
    if match := re.search(r"/post/(\d+)|^(\d+)$", given):
        return int(match[1] or match[2])
    raise InputError(f"'{given}' names no Lemmy thread. Give its number on --server, or its address with /post/ in it.")
