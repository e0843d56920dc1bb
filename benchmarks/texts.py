"""Synthetic text with the lengths of real comments: a median of 22 words, and one in ten above 80."""

import json
from pathlib import Path
from random import Random

START = 1_700_000_000
_WORDS = (  # noqa: SIM905
    "the the the a a to to and and of of I I it it is is that in you for with this on but have not was my are be "
    "if so they can just like or at what do about would more some when will one all from there out get which "
    "compost tomatoes slugs hoses frost manure netting onions rent weeds seeds water tools soil fence shed rain "
    "beans paths frames gate leaves season spring autumn harvest neighbour committee greenhouse potatoes "
    "good great love thanks nice bad awful problem wrong very really"
).split()


def prose(draw: Random, median: int = 22) -> str:
    """Return sentences of random words."""
    words = draw.choices(_WORDS, k=min(180, max(2, round(median * draw.lognormvariate(0, 1)))))
    return " ".join(" ".join(words[at : at + 14]).capitalize() + "." for at in range(0, len(words), 14))


def write_dump(folder: Path, *, authors: int = 200, days: int = 8, posts_a_day: int = 90) -> Path:
    """Write a Pushshift dump of a steady community, with twelve comments a post."""
    draw, posts, comments = Random(0), [], []
    for number in range(days * posts_a_day):
        post_id, moment = f"p{number}", START + number * 86_400 // posts_a_day
        common = {"subreddit": "plots", "score": 3}
        title = prose(draw, 8)[:200]
        own = {"id": post_id, "author": f"user{draw.randrange(authors)}", "created_utc": moment}
        posts.append({**common, **own, "title": title, "selftext": prose(draw, 60)})
        parents = [f"t3_{post_id}"]
        for position in range(12):
            moment += draw.randrange(60, 900)
            own = {"id": f"c{number}x{position}", "author": f"user{draw.randrange(authors)}", "created_utc": moment}
            place = {"link_id": parents[0], "parent_id": draw.choice([parents[0], *parents])}
            comments.append({**common, **own, **place, "body": prose(draw)})
            parents.append(f"t1_{own['id']}")
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in (("submissions", posts), ("comments", comments)):
        (folder / f"{name}.ndjson").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder
