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
    """Lemmy 0.19."""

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

        if not path.startswith("/api/v3/"):
            return None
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


class Lemmy1(Lemmy):
    """Lemmy 1.0. Its version 3 gives only the first page of comments, and neither a user nor one comment."""

    def view(self, item):
        view = super().view(item)
        view["comment" if item["parent"] else "post"] |= view.pop("counts")
        for part in view.values():
            for old, new in (("published", "published_at"), ("actor_id", "ap_id")):
                if old in part:
                    part[new] = part.pop(old)
        return view

    def answer(self, path, query):
        def page(wanted):
            chosen, start = list(filter(wanted, self.items.values())), int(query.get("page_cursor", "P0")[1:])
            end = start + min(50, int(query["limit"]))
            more = {"next_page": f"P{end}"} if end <= len(chosen) else {}
            return {"items": [self.view(one) for one in chosen[start:end]], **more}

        if path.startswith("/api/v3/"):
            first = {"page": 1} if path.endswith("comment/list") else {}
            return None if path.endswith(("/user", "/comment")) else super().answer(path, query | first)
        if not (query.get("sort", "hot") + query.get("type_", "all")).islower():
            return None
        kind, user = path.removeprefix("/api/v4/"), query.get("username", "").removesuffix("@plots.example")
        if kind == "site":
            return {"version": "1.0.0"}
        if kind == "post/list" and query["community_name"] == "plots":
            return page(lambda one: not one["parent"])
        if kind == "comment/list":
            return page(lambda one: one["parent"] and one["post"] == int(query["post_id"]))
        if kind == "person/content" and user in USERS:
            return page(lambda one: one["by"] == user)
        return super().answer(f"/api/v3/{kind}", query) if kind in ("post", "comment") else {"error": "not_found"}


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
            node["replies"] = [self.node(one, depth - 1, 0) for one in self.replies(item) if not one.get("gone")]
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
        if method == "getFeed" and (status := query["feed"].rpartition("/")[2]).isdigit():
            return {"error": "UpstreamFailure" if status == "502" else "AuthRequired", "status": int(status)}
        if method == "getAuthorFeed" and user in USERS:
            return feed([one for one in self.items.values() if one["by"] == user])
        if method == "getPostThread":
            item = self.items[int(query["uri"].rpartition("/3k")[2])]
            return {"thread": self.node(item, min(6, int(query["depth"])), int(query["parentHeight"]))}
        return {"error": "InvalidRequest"}


@contextmanager
def serving(site):
    """Serve a site. `site.faults` maps a request's number to a status, a body, or `drop` for it and all later ones."""
    site.requests, site.answered, site.faults = [], [], {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.requests.append(self.path)
            if any(fault == "drop" and number <= len(site.requests) for number, fault in site.faults.items()):
                return
            address = urlsplit(self.path)
            if fault := site.faults.get(len(site.requests)):
                body = fault if isinstance(fault, dict) else {"error": "busy", "status": fault}
            elif body := site.answer(address.path, dict(parse_qsl(address.query))):
                site.answered.append((self.path, body))
            self.send_response(body.get("status", 400 if "error" in body else 200) if body else 404)
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode() if body else b"")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        site.url = f"http://127.0.0.1:{server.server_port}"
        yield site
        server.shutdown()
