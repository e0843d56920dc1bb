"""Stand-ins for the public APIs of Lemmy and Bluesky, which serve the same synthetic threads."""

import json
import random
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

WORDS = "slugs beans compost frost mulch seeds water shade clay worms good awful lovely poor".split()  # noqa: SIM905
USERS = ["ann", "bob", "cyd", "dee", "eli"]


def threads():
    """Items by number: 8 posts, of which the first has 60 comments that start with a chain of 12."""
    rng, items = random.Random(3), {}
    for thread in range(8):
        post = len(items) + 1
        for place in range(61 if thread == 0 else 11):
            number = len(items) + 1
            parent = None if not place else number - 1 if place <= 12 and not thread else rng.randrange(post, number)
            at = datetime(2025, 3, 1, tzinfo=UTC) + timedelta(hours=2 * thread, minutes=3 * place)
            text = " ".join(rng.choices(WORDS, k=12)).capitalize() + "."
            items[number] = {"n": number, "post": post, "parent": parent, "by": rng.choice(USERS), "text": text}
            items[number]["at"] = at.isoformat().replace("+00:00", "Z")
    return items


def above(items, item):
    return [] if item["parent"] is None else [*above(items, items[item["parent"]]), items[item["parent"]]]


class Lemmy:
    def __init__(self):
        self.items = threads()

    def view(self, item):
        def row(one):
            return {"id": one["n"], "published": one["at"], "deleted": one.get("gone", False), "removed": False}

        post = self.items[item["post"]]
        view = {
            "post": row(post) | {"name": post["text"], "ap_id": f"https://plots.example/post/{post['n']}"},
            "creator": self.person(item["by"]),
            "community": {"name": "plots", "actor_id": "https://plots.example/c/plots"},
            "counts": {"score": 1 + item["n"] % 3},
        }
        path = ".".join(["0", *(str(one["n"]) for one in [*above(self.items, item), item][1:])])
        return view | ({"comment": row(item) | {"content": item["text"], "path": path}} if item["parent"] else {})

    def person(self, name):
        return {"name": name, "actor_id": f"https://plots.example/u/{name}", "deleted": False}

    def answer(self, path, query):
        def page(comments, **facts):
            chosen = [one for one in self.items.values() if bool(one["parent"]) == comments]
            chosen = [one for one in chosen if facts.items() <= one.items()]
            size = min(50, int(query["limit"]))
            return [self.view(one) for one in chosen[(int(query["page"]) - 1) * size :][:size]]

        kind, user = path.removeprefix("/api/v3/"), query.get("username", "").removesuffix("@plots.example")
        if kind == "post/list" and query["community_name"] == "plots":
            return {"posts": page(False)}
        if kind == "comment/list":
            return {"comments": page(True, post=int(query["post_id"]))}
        if kind in ("post", "comment") and int(query["id"]) in self.items:
            return {f"{kind}_view": self.view(self.items[int(query["id"])])}
        if kind == "user" and user in USERS:
            lists = {"posts": page(False, by=user), "comments": page(True, by=user)}
            return {"person_view": {"person": self.person(user)}, **lists}
        return {"error": "not_found"}


class Bluesky:
    def __init__(self):
        self.items = threads()

    def uri(self, item):
        return f"at://did:plc:{item['by']}/app.bsky.feed.post/3k{item['n']}"

    def view(self, item):
        record = {"text": item["text"], "createdAt": item["at"]}
        if item["parent"]:
            ends = {"root": item["post"], "parent": item["parent"]}
            record["reply"] = {end: {"uri": self.uri(self.items[number])} for end, number in ends.items()}
        labels = [{"val": "!no-unauthenticated"}] if item.get("shy") else []
        author = {"did": f"did:plc:{item['by']}", "handle": f"{item['by']}.plots.example", "labels": labels}
        counts = {"likeCount": item["n"] % 3, "replyCount": len(self.replies(item))}
        return {"uri": self.uri(item), "author": author, "record": record, "indexedAt": item["at"], **counts}

    def replies(self, item):
        return [one for one in self.items.values() if one["parent"] == item["n"]]

    def node(self, item, depth, height):
        if item.get("gone"):
            return {"uri": self.uri(item), "blocked": True, "author": {"did": f"did:plc:{item['by']}"}}
        node = {"post": self.view(item)}
        if depth:
            node["replies"] = [self.node(one, depth - 1, 0) for one in self.replies(item)]
        if height and item["parent"]:
            node["parent"] = self.node(self.items[item["parent"]], 0, height - 1)
        return node

    def answer(self, path, query):
        def feed(chosen):
            start = int(query.get("cursor", 0))
            entries = [{"post": self.view(one)} for one in chosen[start : start + 5]]
            return {"feed": entries} | ({"cursor": str(start + 5)} if entries else {})

        method, user = path.rpartition(".")[2], (query.get("actor") or query.get("handle", "")).partition(".")[0]
        if method == "resolveHandle" and user in USERS:
            return {"did": f"did:plc:{user}"}
        if method == "getFeed" and query["feed"] == "at://did:plc:ann/app.bsky.feed.generator/plots":
            return feed([one for one in self.items.values() if not one["parent"]])
        if method == "getAuthorFeed" and user in USERS:
            return feed([one for one in self.items.values() if one["by"] == user])
        if method == "getPostThread":
            item = self.items[int(query["uri"].rpartition("/3k")[2])]
            return {"thread": self.node(item, min(6, int(query["depth"])), int(query["parentHeight"]))}
        return {"error": "InvalidRequest"}


@contextmanager
def serving(site):
    """Serve a site. `site.faults` maps a request's number to a status, or to `drop` for that and all later ones."""
    site.requests, site.answered, site.faults = [], [], {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.requests.append(self.path)
            if any(fault == "drop" and number <= len(site.requests) for number, fault in site.faults.items()):
                return
            address = urlsplit(self.path)
            if status := site.faults.get(len(site.requests)):
                body = {"error": "busy"}
            else:
                body = site.answer(address.path, dict(parse_qsl(address.query)))
                site.answered.append((self.path, body))
            self.send_response(status or (400 if "error" in body else 200))
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        site.url = f"http://127.0.0.1:{server.server_port}"
        yield site
        server.shutdown()
