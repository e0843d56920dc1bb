"""Lemmy: the posts and comments in its API's JSON, and a crawl of one server through version 3 or 4 of it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from crawlers.assembly.items import Writing, item_id
from crawlers.platforms.walk import LONGEST_HISTORY, Answer, Query, Walk
from crawlers.tally import Tally
from storage.errors import InputError

SIGN = re.compile(rb'"ap_id"\s*:')
"""Tells Lemmy's JSON from any other."""
_HOST = r"[a-z0-9-]+(?:\.[a-z0-9-]+)+"
_PROFILE = rf"https?://(?P<site>{_HOST})/u/(?P<name>\w+)(?:@(?P<home>{_HOST}))?"
_LINKED = re.compile(rf"(?i)(?P<label>\[[^\]\n]*\]\()?{_PROFILE}(?(label)\))")
_NAMED = re.compile(rf"(?i)(?<![\w/])(?:@|/?u/)(\w+@{_HOST})")
_PER_PAGE = 50
_LAST_PAGE = 100
"""Version 3 serves no more of a list."""
_IN_VERSION_3 = {"hot": "Hot", "new": "New", "top": "TopAll", "old": "Old", "all": "All"}


class LemmyCrawl(Walk):
    """A crawl of one server. Lemmy 1.0 still answers to version 3, but there gives only a list's first page."""

    platform = "Lemmy"
    _version = 3

    def fetch(self) -> list[str]:
        threads = [_post_number(given, self.server) for given in self.threads]
        with suppress(InputError):
            self._version = 4 if self.get(None, "/api/v4/site") else 3
        sort, oldest, everywhere = (_IN_VERSION_3[w] if self._version == 3 else w for w in (self.sort, "old", "all"))
        for number in threads:
            self._item("thread", "post", number)
        for name in map(_name, self.each("Communities", self.communities)):
            order = {"sort": sort, "time_range_seconds": "0"}  # A server may else list recent posts only.
            views = self._listed("community", "post/list", self.posts, community_name=name, **order)
            threads += [view["post"]["id"] for view in views]
        for number in self.each("Threads", threads):
            # With `max_depth`, Lemmy would send the same 300 comments for each page. Oldest first keeps pages stable.
            self._listed("thread", "comment/list", None, post_id=number, type_=everywhere, sort=oldest)
        return [name for user in self.each("Users", self.users) for name in self._history(_name(user))]

    def _history(self, user: str) -> set[str]:
        """Fetch a user's newest items and what those answer, and return the user's full name if there are any."""
        if self._version == 3:
            views = self._listed("user", "user", LONGEST_HISTORY, username=user, sort="New")
        else:
            views = self._listed("user", "person/content", LONGEST_HISTORY, username=user)
        comments = [view for view in views if "comment" in view]
        for number in dict.fromkeys(view["post"]["id"] for view in comments):
            self._item("ancestor", "post", number)
        for view in comments:
            for number in _ancestors(view["comment"]):
                if _comment_id(number, view["post"]) not in self.found:
                    self._item("ancestor", "comment", number)
        return {_full_name(view["creator"]) for view in views}

    def _item(self, subject: str, path: str, number: int | str) -> None:
        """Keep one post or comment."""
        self.keep(writings(self.get(subject, f"/api/v{self._version}/{path}", id=number), self.tally))

    def _listed(self, subject: str, path: str, most: int | None, **query: str | int) -> list[Answer]:
        """Keep and return a list's first items. A page may be short before the end, as hidden items are taken out."""
        views: list[Answer] = []
        place: Query = {"page": 1} if self._version == 3 else {}
        for page in range(1, _LAST_PAGE + 1):
            answer = self.get(subject, f"/api/v{self._version}/{path}", **query, **place, limit=_PER_PAGE)
            new = [view for name in ("posts", "comments", "items") for view in answer.get(name, ())]
            views += new
            goes_on = new if self._version == 3 else answer.get("next_page")
            if not goes_on or (most and len(views) >= most):
                break
            place = {"page": page + 1} if self._version == 3 else {"page_cursor": answer["next_page"]}
        else:
            self.tally.left_out["list_cut"] += 1
        self.keep(writings(views[:most], self.tally))
        return views[:most]


def writings(value: Any, tally: Tally) -> Iterator[Writing]:
    """Yield the posts and comments of a JSON value. A comment brings its post along, without the post's author."""
    if isinstance(value, dict) and isinstance(value.get("post"), dict) and "creator" in value:
        if "comment" in value:
            yield _writing({"post": value["post"], "community": value.get("community")})
        yield _writing(value)
    elif isinstance(value, dict):
        # A post's answer also lists the same link's posts elsewhere, which nobody asked for.
        yield from writings([inner for key, inner in value.items() if key != "cross_posts"], tally)
    elif isinstance(value, list):
        for member in value:
            yield from writings(member, tally)


def _comment_id(number: object, post: dict[str, Any]) -> str:
    return item_id(f"c{number}", post["ap_id"])


def _ancestors(comment: dict[str, Any]) -> list[str]:
    """Return the numbers of the comments above one, top first. Its path starts with 0, and ends with its own."""
    return str(comment["path"]).split(".")[1:-1]


def _full_name(actor: dict[str, Any]) -> str:
    """Return `name@server`, since each server has its own names."""
    return f"{actor['name']}@{urlsplit(actor.get('actor_id') or actor['ap_id']).hostname}"


def _writing(view: Answer) -> Writing:
    post: Answer = view["post"]
    item: Answer = view.get("comment", post)
    creator, community, thread = view.get("creator"), view.get("community"), item_id(post["id"], post["ap_id"])
    writing = Writing(thread, thread, item.get("published") or item.get("published_at"))
    writing.community = _full_name(community) if community else None
    writing.author_id = _full_name(creator) if creator and not creator.get("deleted") else None
    writing.score = view.get("counts", item).get("score")
    if item is post:
        writing.title = _marked(post["name"])
        writing.text = _marked(post.get("body"))
        writing.is_text = not post.get("url")
    else:
        writing.id = _comment_id(item["id"], post)
        writing.parent_id = _comment_id(above[-1], post) if (above := _ancestors(item)) else None
        writing.text = _marked(item["content"])
    # Some versions still send the words of what was deleted.
    return writing.withdrawn() if item.get("deleted") or item.get("removed") else writing


def _marked(text: str | None) -> str | None:
    """Write each mention and link to a profile in the form that pseudonyms replace."""
    linked = text and _LINKED.sub(lambda link: f"@{link['name']}@{link['home'] or link['site']}", text)
    return linked and _NAMED.sub(r"u/@\1", linked)


def _name(given: str) -> str:
    """Read `name`, `!name@server` and a link to a community or a profile."""
    if link := re.fullmatch(r"(?:https?://)?([^/]+)/[cu]/([^/@?]+)(@[^/?]+)?.*", given):
        return link[2] + (link[3] or f"@{link[1]}")
    return re.sub(r"^(?:[!@]|/?[cu]/)", "", given)


def _post_number(given: str, server: str) -> int:
    if not (match := re.fullmatch(r"(?:(?:https?://)?([^/]*)/post/)?(\d+)(?:[/?#].*)?", given.strip())):
        raise InputError(f"'{given}' names no Lemmy thread. Give its number on --server, or its address with /post/.")
    if match[1] and match[1].lower() != urlsplit(server).netloc.lower():
        raise InputError(f"Each Lemmy server numbers threads in its own way. For '{given}', give --server {match[1]}.")
    return int(match[2])
