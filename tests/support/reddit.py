"""A stand-in for Reddit's API on loopback. It serves the synthetic dump's rows in the shapes that Reddit uses."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

SECRET = "stand-in-secret"


@contextmanager
def serving(respond):
    """Yield the address of a server. `respond` takes the request, and gives a status, headers and bytes."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, content = respond(self)
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

        do_POST = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # A killed client leaves a broken pipe.
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def listing(things, after=None):
    return {"kind": "Listing", "data": {"children": things, "after": after}}


def thing(row):
    return {"kind": "t3" if "title" in row else "t1", "data": row}


def fullname(row):
    return f"{thing(row)['kind']}_{row['id']}"


class Reddit:
    """Shows `width` replies of each comment and `depth` levels; the rest hide behind stubs."""

    def __init__(self, posts, comments, *, page=7, width=2, depth=3):
        self.posts, self.comments, self.page, self.width, self.depth = posts, comments, page, width, depth
        self.rows = {fullname(row): row for row in posts + comments}
        self.accounts = {row["author"]: {"link_karma": 1, "comment_karma": 5000} for row in posts + comments}
        self.private = set()
        """Paths that answer 403."""
        self.requests = []
        self.before = lambda number: None
        """Is given each data request's number, and may give the response in the stand-in's place."""

    def ini(self, url):
        return (
            f"[DEFAULT]\noauth_url={url}\nreddit_url={url}\nshort_url={url}\n"
            f"client_id=stand-in\nclient_secret={SECRET}\nuser_agent=threadsim tests\n"
        )

    def respond(self, request):
        address = urlsplit(request.path)
        if address.path == "/api/v1/access_token":
            token = {"access_token": "token", "expires_in": 3600, "scope": "*", "token_type": "bearer"}
            known = request.headers["Authorization"] == "Basic c3RhbmQtaW46c3RhbmQtaW4tc2VjcmV0"
            return 200 if known else 401, {}, json.dumps(token if known else {"error": 401}).encode()
        query = dict(parse_qsl(address.query))
        self.requests.append((request.command, address.path.rstrip("/"), query))
        if instead := self.before(len(self.requests)):
            return instead
        status, body = self._answer(address.path.rstrip("/"), query)
        limits = {"x-ratelimit-remaining": "999.0", "x-ratelimit-used": 1, "x-ratelimit-reset": 0}
        return status, {**limits, "Location": "/subreddits/search"}, json.dumps(body or {"error": status}).encode()

    def _answer(self, path, query):
        if path in self.private:
            return 403, None
        if match := re.fullmatch(r"/r/(\w+)/(hot|new|top)", path):
            posts = [post for post in self.posts if post["subreddit"] == match[1]]
            return (200, self._page(posts, query)) if posts else (302, None)
        if match := re.fullmatch(r"/user/(\w+)/(about|comments|submitted)", path):
            if match[1] not in self.accounts:
                return 404, None
            if match[2] == "about":
                return 200, {"kind": "t2", "data": {"name": match[1], **self.accounts[match[1]]}}
            rows = self.comments if match[2] == "comments" else self.posts
            return 200, self._page([row for row in reversed(rows) if row["author"] == match[1]], query)
        if match := re.fullmatch(r"/comments/(\w+)(?:/_/(\w+))?", path):
            return (200, self.thread(match[1], match[2])) if f"t3_{match[1]}" in self.rows else (404, None)
        if path == "/api/morechildren" and len(ids := query["children"].split(",")) <= 100:
            return 200, {"json": {"errors": [], "data": {"things": [thing(self.rows[f"t1_{i}"]) for i in ids]}}}
        if path == "/api/info" and len(names := query["id"].split(",")) <= 100:
            return 200, listing([thing(self.rows[name]) for name in names if name in self.rows])
        return 500, None

    def _page(self, rows, query):
        start = [*map(fullname, rows)].index(query["after"]) + 1 if "after" in query else 0
        page = rows[start : start + min(self.page, int(query["limit"]))]
        return listing([*map(thing, page)], fullname(page[-1]) if start + len(page) < len(rows) else None)

    def thread(self, post_id, comment_id=None):
        tree = [self._node(self.rows[f"t1_{comment_id}"], 1)] if comment_id else self._replies(f"t3_{post_id}", 1)
        return [listing([thing(self.rows[f"t3_{post_id}"])]), listing(tree)]

    def _node(self, row, level):
        replies = self._replies(fullname(row), level + 1)
        return thing({**row, "replies": listing(replies) if replies else ""})

    def _replies(self, parent, level):
        def stub(ids):
            return {"kind": "more", "data": {"id": "_", "count": len(ids), "parent_id": parent, "children": ids}}

        replies = self._below(parent)
        if replies and level > self.depth:
            return [stub([])]
        hidden = replies[self.width :]
        for row in hidden:
            hidden += self._below(fullname(row))
        shown = [self._node(row, level) for row in replies[: self.width]]
        return shown + ([stub([row["id"] for row in hidden])] if hidden else [])

    def _below(self, parent):
        return [row for row in self.comments if row["parent_id"] == parent]
