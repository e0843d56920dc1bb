"""Bluesky: the posts in its API's JSON, and a crawl of feeds, users and threads. A reply is a comment."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from crawlers.assembly.items import Writing, item_id
from crawlers.platforms.walk import LONGEST_HISTORY, UnavailableError, Walk
from crawlers.tally import Tally
from storage.errors import InputError

SIGN = re.compile(rb'"uri"\s*:\s*"at:\\?/')
"""Tells Bluesky's JSON from any other."""
TABLE = frozenset({"id", "thread_id", "replied_to_post", "author", "body", "timestamp", "like_count"})
"""The columns that tell 4CAT's table of Bluesky posts."""
EMBEDS = ("images", "links", "quoted_post")
_COMMUNITY = "bsky.app"
_ACCOUNT = r"did:[a-z]+:[\w.:-]*\w|[a-z0-9-]+(?:\.[a-z0-9-]+)+"
_NAMED = re.compile(rf"(?i)(?:(?<![\w@])@|(?:https?://)?bsky\.app/profile/)({_ACCOUNT})")
_NOT_FOR_STRANGERS = "!no-unauthenticated"
"""The label by which an account asks not to be shown to those who have not signed in."""
SERVER = "https://public.api.bsky.app"
_PER_PAGE = 100
_LEVELS = 50
"""Of replies in one answer."""
_COLLECTIONS = {"post": "app.bsky.feed.post", "feed": "app.bsky.feed.generator"}


def writings(value: Any, tally: Tally) -> Iterator[Writing]:
    """Yield the posts and replies of a JSON value."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += value
        elif not isinstance(value, dict):
            continue
        elif {"uri", "author", "record"} <= value.keys():
            yield _writing(value)
        elif "uri" in value and (value.get("blocked") or _either(value, "notFound", "not_found")):
            tally.left_out["post_withheld"] += 1
        else:
            pending += (inner for key, inner in value.items() if key != "threadgate")


def of_table(table: Iterable[dict[str, str]]) -> Iterator[Writing]:
    """Yield the rows of 4CAT's table. It names a parent by its link, which shares only its key with the URI."""
    rows = list(table)
    uris = {(row["thread_id"], _key(row[name])): row[name] for row in rows for name in ("id", "thread_id")}
    for row in rows:
        root, link = row["thread_id"], row["replied_to_post"]
        reply = {"root": {"uri": root}, "parent": {"uri": uris.get((root, _key(link)), link)}}
        record = {"text": row["body"], "reply": row["id"] != root and reply, "embed": any(map(row.get, EMBEDS))}
        view = {"uri": row["id"], "author": {"handle": row["author"], "did": row.get("author_id")}, "record": record}
        yield _writing(view | {"indexedAt": row["timestamp"], "likeCount": int(float(row["like_count"] or 0))})


class BlueskyCrawl(Walk):
    """A crawl whose communities are feeds."""

    platform = "Bluesky"

    def fetch(self) -> list[str]:
        roots = []
        for uri in (uri for given in self.threads for uri in self._uri(given, "post")):
            node = self._around("thread", uri)
            roots += [_root(node["post"])] if "post" in node else []
        for given in self.each("Feeds", self.communities):
            for feed in self._uri(given, "feed"):
                try:
                    for entry in islice(self._listed("community", "getFeed", feed=feed), self.posts):
                        roots.append(_root(entry["post"]))
                except UnavailableError as error:  # Others run the feeds, and Bluesky passes their faults on.
                    self.refused("community", given, str(error))
        for root in self.each("Threads", roots):
            self._thread(root)
        return [name for user in self.each("Users", self.users) for name in self._history(user)]

    def _around(self, subject: str, uri: str, *, below: int = 0, above: int = 0) -> dict[str, Any]:
        """Keep and return a post with some levels of its thread."""
        answer = self.get(subject, "/xrpc/app.bsky.feed.getPostThread", uri=uri, depth=below, parentHeight=above)
        self.keep(writings(answer, self.tally))
        return dict(answer.get("thread", {}))

    def _listed(self, subject: str, method: str, **query: str) -> Iterator[dict[str, Any]]:
        """Yield a feed's entries, without its reposts. A page may be short or empty before the end."""
        passed: set[str | None] = {None}
        while True:
            answer = self.get(subject, f"/xrpc/app.bsky.feed.{method}", **query, limit=_PER_PAGE)
            yield from (entry for entry in answer.get("feed", ()) if "by" not in entry.get("reason", ()))
            if answer.get("cursor") in passed:
                return
            query["cursor"] = answer["cursor"]
            passed.add(answer["cursor"])

    def _thread(self, root: str) -> None:
        """The server may send fewer levels than asked for. A post whose replies it left out is asked for in turn."""
        cut = [root]
        for uri in cut:
            pending = [self._around("thread", uri, below=_LEVELS)]
            for node in pending:
                pending += node.get("replies") or ()
                post = node.get("post", {})
                if post.get("replyCount") and not node.get("replies") and post["uri"] not in cut:
                    cut.append(post["uri"])

    def _history(self, user: str) -> set[str]:
        """Fetch a user's newest posts and what those answer, and return the user's name if there are any."""
        actor = re.sub(r"^@|^.*/profile/([^/?]+).*", r"\1", user)
        entries = list(islice(self._listed("user", "getAuthorFeed", actor=actor), LONGEST_HISTORY))
        self.keep(writings(entries, self.tally))
        posts = [entry["post"] for entry in entries]
        for post in posts:
            above = self.found[_post_id(post["uri"])]
            while above.parent_id in self.found and above.parent_id:
                above = self.found[above.parent_id]
            if above.parent_id or above.post_id not in self.found:
                self._around("ancestor", post["uri"], above=_LEVELS * 2)
        return {_account(post["author"]) for post in posts}

    def _uri(self, given: str, kind: str) -> list[str]:
        """Return the URI behind an address, or none if its account is unknown."""
        collection = _COLLECTIONS[kind]
        match = re.search(rf"(?:/profile/|^at://)([^/]+)/(?:{kind}|{re.escape(collection)})/([^/?#]+)", given)
        if not match:
            raise InputError(f"'{given}' names no Bluesky {kind}. Give its link, as bsky.app/profile/NAME/{kind}/KEY.")
        did = match[1]
        if not did.startswith("did:"):
            did = self.get("user", "/xrpc/com.atproto.identity.resolveHandle", handle=did).get("did", "")
        return [f"at://{did}/{collection}/{match[2]}"] if did else []


def _post_id(uri: str) -> str:
    """Return a post's id in the corpus. Its URI would name its author."""
    return item_id(_key(uri), uri)


def _key(address: str) -> str:
    return address.rpartition("/")[2]


def _account(author: dict[str, Any]) -> str:
    """Return an account's handle. All whose handles have lapsed share one, so those go by their DID."""
    handle = author.get("handle", "handle.invalid")
    return str(author["did"] if handle == "handle.invalid" else handle)


def _writing(view: dict[str, Any]) -> Writing:
    record, name = view["record"], _post_id(view["uri"])
    # `createdAt` is whatever the author's own program says, so the server's time comes first.
    written = _either(view, "indexedAt", "indexed_at") or _either(record, "createdAt", "created_at")
    writing = Writing(name, name, written, community=_COMMUNITY)
    writing.author_id = _account(view["author"])
    writing.score = 1 + (_either(view, "likeCount", "like_count") or 0)
    writing.replies = _either(view, "replyCount", "reply_count") or 0
    text = _NAMED.sub(r"u/@\1", record.get("text", ""))
    if reply := record.get("reply"):
        root, parent = _post_id(reply["root"]["uri"]), _post_id(reply["parent"]["uri"])
        writing.post_id = root
        writing.parent_id = None if parent == root else parent
        writing.text = text
    else:
        writing.title = text or "[no text]"
        writing.is_text = not record.get("embed")
    labels = {label.get("val") for label in view["author"].get("labels") or ()}
    return writing.withdrawn() if _NOT_FOR_STRANGERS in labels else writing


def _either(values: dict[str, Any], name: str, in_python: str) -> Any:
    """The `atproto` package saves the same fields under other names."""
    return values.get(name, values.get(in_python))


def _root(post: dict[str, Any]) -> str:
    return str(post["record"].get("reply", {}).get("root", post)["uri"])
