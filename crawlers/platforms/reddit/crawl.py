"""Crawls Reddit's subreddits, users and threads, read-only, or finds users as the Imitation Game does.

PRAW does the signing in, the pacing and the retries. Its lazy objects are not used: they fetch when an attribute is
read, and so would spend requests that nothing counts or records.
"""

import configparser
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, zip_longest
from typing import Any

import praw
import prawcore

from crawlers.assembly.assembly import Filters, Recipe, assemble
from crawlers.platforms.reddit.columns import Columns
from crawlers.platforms.reddit.items import ItemReader
from crawlers.platforms.reddit.json_records import Record, things_in
from crawlers.platforms.walk import LONGEST_HISTORY, RESUME, Crawl, Query, pause
from storage.corpus import Corpus
from storage.errors import InputError, RunStoppedError

_KEPT = frozenset(
    {"id", "link_id", "parent_id", "subreddit", "author", "created_utc", "title", "selftext", "body", "score"}
    | {"is_self", "children", "count", "is_suspended", "link_karma", "comment_karma"}
)
_REFUSALS = {301: "missing", 302: "missing", 400: "missing", 404: "missing", 403: "private", 451: "private"}
_TRIES_AFTER_429 = 8
_PER_REQUEST = 100
_NOT_PEOPLE = {"[deleted]", "automoderator"}


def thread_ids(given: Iterable[str]) -> tuple[str, ...]:
    """Return the ids in threads' addresses, or the ids themselves."""
    ids = []
    for part in (part for value in given for part in re.split(r"[,\s]+", value) if part):
        match = re.search(r"(?:/comments/|redd\.it/)([a-z0-9]+)|^(?:t3_)?([a-z0-9]+)$", part.lower())
        if not match:
            raise InputError(f"'{part}' names no thread. Give its id, or its address with /comments/ in it.")
        ids.append(match[1] or match[2])
    return tuple(dict.fromkeys(ids))


@dataclass(frozen=True)
class ApiPage:
    """One answer."""

    things: list[tuple[str | None, Record]] = field(default_factory=list)
    """Each with its kind: `t1` a comment, `t2` an account, `t3` a post, `more` a stub."""
    after: str | None = None
    """Where a listing goes on."""
    refusal: str | None = None
    """`private` or `missing`."""


def page_of(body: Any) -> ApiPage:
    """Reduce a response's body to the fields that a corpus needs."""
    things = [(kind, {key: record[key] for key in _KEPT & record.keys()}) for kind, record in things_in(body)]
    listing = body.get("data") if isinstance(body, dict) else None
    return ApiPage(things, listing.get("after") if isinstance(listing, dict) else None)


@dataclass
class RedditCrawl(Crawl):
    """A crawl whose communities are subreddits. Names are in lower case."""

    more: int = 32
    """Requests that each thread may spend on its `more` stubs."""
    find_users: int = 0
    """If above 0, the subreddits are scanned for this many active users, whose histories are fetched instead."""
    min_karma: int = 1_000
    things: dict[str, Record] = field(default_factory=dict)
    """Posts and comments, by their ids with prefixes."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.find_users and not self.communities:
            raise InputError("--find-users looks for users in subreddits. Name some with --subreddit.")
        for name in (*self.communities, *self.users):
            if not re.fullmatch(r"[a-z0-9_-][a-z0-9_.-]{0,39}", name):
                raise InputError(f"'{name}' cannot be the name of a subreddit or a user.")
        self._reddit = _client()

    def corpus(self, recipe: Recipe) -> Corpus:
        listed = [self._posts_of(name) for name in self.each("Subreddits", self.communities)]
        posts = [post for row in zip_longest(*listed) for post in row if post]
        users = [name for name in self.each("Users", self.users) if self._is_open(name) and self._history(name)]
        if self.find_users:
            users += self._find_users(posts)
        for post_id in self.each("Threads", [*self.threads, *([] if self.find_users else posts)]):
            self._expand(post_id, _stubs(self._thread(post_id)))
        self._ancestors()
        only_users = not self.threads and (self.find_users or not self.communities)
        self.tally.sources = ["Reddit's API", *(f"r/{name}" for name in self.communities if name[:2] != "u_")]
        things = self.things.values() if users or not only_users else ()
        items = ItemReader("Reddit's answers", Columns(), None, self.tally).read(enumerate(things, 1))
        return assemble(items, recipe, Filters(authors=tuple(users) if only_users else ()), self.tally)

    def _get(self, subject: str | None, path: str, **parameters: str | int) -> ApiPage:
        """Keep a page's posts and comments. A refusal is counted against the subject."""
        page = ApiPage(**self.answer(path, parameters, partial(_request, self._reddit)))
        if page.refusal and subject:
            self.tally.left_out[f"{subject}_{page.refusal}"] += 1
        self.things |= {f"{kind}_{thing['id']}": thing for kind, thing in page.things if kind in ("t1", "t3")}
        return page

    def _listing(self, subject: str | None, path: str, most: int, **parameters: str) -> list[Record] | None:
        """Return a listing's things, or None if it is refused."""
        things: list[Record] = []
        passed: set[str | None] = {None}
        while len(things) < most:
            page = self._get(subject, path, limit=min(most - len(things), _PER_REQUEST), **parameters)
            if page.refusal:
                return things or None
            things += (thing for _, thing in page.things)
            if page.after in passed:
                break
            passed.add(page.after)
            parameters["after"] = str(page.after)
        return things

    def _posts_of(self, subreddit: str) -> list[str]:
        """Pinned posts come on top of the number asked for, so a listing can be longer than that."""
        posts = self._listing("subreddit", f"/r/{subreddit}/{self.sort}", self.posts, t="all")
        if posts is None:
            self.tally.warn(f"r/{subreddit} is private, banned or unknown.")
        return [post["id"] for post in posts or ()]

    def _thread(self, post_id: str) -> ApiPage:
        return self._get("thread", f"/comments/{post_id}/", limit=2048, sort="confidence")

    def _expand(self, post_id: str, found: list[Record]) -> None:
        """Spend the thread's budget. Small stubs share a request, which PRAW's `replace_more` does not let them."""
        stubs, asked = deque(found), set()
        for _ in range(self.more):
            if not stubs:
                break
            if not stubs[0].get("children"):  # "Continue this thread", below the deepest level that one answer holds.
                request = parent = stubs.popleft()["parent_id"][3:]
                page = self._get(None, f"/comments/{post_id}/_/{parent}", limit=2048, sort="confidence")
            elif request := ",".join(self._hidden_ids(stubs)):
                page = self._get(None, "/api/morechildren", api_type="json", link_id=f"t3_{post_id}", children=request)
            else:
                continue
            if page.refusal or request in asked:
                self.tally.left_out["more_stub"] += 1
            else:
                stubs += _stubs(page)
            asked.add(request)
        self.tally.left_out["more_stub"] += len(stubs)

    def _hidden_ids(self, stubs: deque[Record]) -> list[str]:
        """Take one request's worth of ids out of the stubs."""
        ids: list[str] = []
        for stub in [stub for stub in stubs if stub.get("children")]:
            unknown = (child for child in stub["children"] if f"t1_{child}" not in self.things)
            ids += islice(unknown, _PER_REQUEST - len(ids))
            stub["children"] = list(unknown)
            if stub["children"]:
                break
            stubs.remove(stub)
        return ids

    def _is_open(self, user: str, min_karma: int | None = None) -> bool:
        page = self._get("user", f"/user/{user}/about/")
        about = page.things[0][1] if page.things else {}
        karma = (about.get("link_karma") or 0) + (about.get("comment_karma") or 0)
        if about.get("is_suspended"):
            self.tally.left_out["user_private"] += 1
        elif about and min_karma is not None and karma < min_karma:
            self.tally.left_out["user_low_karma"] += 1
        else:
            return not page.refusal
        return False

    def _history(self, user: str) -> bool:
        comments = self._listing("user", f"/user/{user}/comments", LONGEST_HISTORY, sort="new")
        if comments:
            self._listing(None, f"/user/{user}/submitted", LONGEST_HISTORY, sort="new")
        elif comments is not None:
            self.tally.left_out["user_silent"] += 1
        return bool(comments)

    def _find_users(self, posts: list[str]) -> list[str]:
        """As in the paper, the scan ends at the number of active users, and the private ones are dropped after it."""
        wanted, active = self.find_users, list[str]()
        for name in self._candidates(posts):
            active += [name] if self._is_open(name, self.min_karma) else []
            self.progress("Active users found", len(active), wanted)
            if len(active) == wanted:
                break
        else:
            self.tally.warn(f"Found {len(active)} of {wanted} active users. Raise --posts, or lower --min-karma.")
        return [name for name in self.each("Their histories", active) if self._history(name)]

    def _candidates(self, posts: list[str]) -> Iterator[str]:
        """Yield, once each, who wrote the posts and their first two levels of comments."""
        seen = {*_NOT_PEOPLE, *self.users}
        for post_id in posts:
            things = [thing for kind, thing in self._thread(post_id).things if kind != "more"]
            top = {f"t1_{thing['id']}" for thing in things if thing.get("parent_id") == f"t3_{post_id}"}
            for thing in things:
                name = (thing.get("author") or "[deleted]").lower()
                if name not in seen and thing.get("parent_id") in (None, f"t3_{post_id}", *top):
                    seen.add(name)
                    yield name

    def _ancestors(self) -> None:
        """Fetch what comments answer, up to their posts. New finds join the one queue, which keeps requests full."""
        queue, asked = self._unknown_above(self.things.values()), 0
        while batch := list(islice(queue, asked, asked + _PER_REQUEST)):
            page = self._get(None, "/api/info/", id=",".join(batch))
            self.tally.left_out["ancestor_missing"] += sum(name not in self.things for name in batch)
            queue |= self._unknown_above(thing for _, thing in page.things)
            asked += len(batch)
            self.progress("Ancestors", asked, len(queue))

    def _unknown_above(self, things: Iterable[Record]) -> dict[str, None]:
        names = (thing.get(key) for thing in things for key in ("parent_id", "link_id"))
        return dict.fromkeys(name for name in names if name and name not in self.things)


def _request(reddit: praw.Reddit, path: str, parameters: Query) -> ApiPage:
    """GET is the only kind of request that is ever sent."""
    for attempt in range(_TRIES_AFTER_429):
        try:
            return page_of(reddit.request(method="GET", path=path, params=parameters))
        except prawcore.ResponseException as error:
            if error.response.status_code != 429:
                return _refusal(error)
            pause("Reddit", error.response.headers, attempt)
        except praw.exceptions.RedditAPIException:
            return ApiPage(refusal="missing")
        except prawcore.OAuthException as error:
            raise _bad_credentials(error.error) from None
        except (prawcore.PrawcoreException, ValueError, KeyError) as error:
            cause = type(getattr(error, "original_exception", error)).__name__
            raise RunStoppedError(f"Got no usable answer from Reddit ({cause}). {RESUME}") from None
    raise RunStoppedError(f"Reddit still answers 429, too many requests. Is another crawl using this app? {RESUME}")


def _refusal(error: prawcore.ResponseException) -> ApiPage:
    response, status = error.response, error.response.status_code
    if status == 401 or (status < 500 and "access_token" in response.url):
        raise _bad_credentials(f"HTTP {status}") from None
    # Reddit says "private" in JSON. A web page with the same status means that this client is blocked.
    blocked = status == 403 and response.text.lstrip().startswith("<")
    if blocked or status not in _REFUSALS:
        raise RunStoppedError(
            f"Reddit {'blocks this client with' if blocked else 'answers'} {status}. {RESUME}"
        ) from None
    return ApiPage(refusal=_REFUSALS[status])


def _bad_credentials(cause: str) -> InputError:
    return InputError(
        f"Reddit refuses the credentials ({cause}). Check praw_client_id and praw_client_secret, or praw.ini, "
        "and that Reddit has approved the app."
    )


def _client() -> praw.Reddit:
    try:
        reddit = praw.Reddit(check_for_updates=False, check_for_async=False)
    except praw.exceptions.MissingRequiredAttributeException:
        raise InputError(
            "Reddit's API needs an app that Reddit has approved. Set praw_client_id, praw_client_secret and "
            "praw_user_agent in the environment, or client_id, client_secret and user_agent in praw.ini under "
            "[DEFAULT] or the section that praw_site names. Without an app, use `threadsim import`."
        ) from None
    except (configparser.Error, ValueError) as error:  # Their messages can quote a secret.
        raise InputError(
            f"praw.ini cannot be read, or lacks the section in praw_site ({type(error).__name__})."
        ) from None
    reddit.read_only = True
    return reddit


def _stubs(page: ApiPage) -> list[Record]:
    return [thing for kind, thing in page.things if kind == "more"]
