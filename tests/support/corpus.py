"""A synthetic Pushshift dump of any size. Each author has words of their own, and each text is unique."""

import json
import random

START = 1_700_000_000
_MOODS = ("good", "great", "plain", "usual", "bad", "awful")
_THINGS = ("compost", "tomatoes", "slugs", "hoses", "frost", "manure", "netting", "onions", "rent", "weeds")


def dump_rows(*, authors=12, posts=40, comments_each=8, hours=48, seed=0):
    """Return the lines of posts and of comments. Every text ends in a marker: `k` and its id."""
    draw = random.Random(seed)
    post_rows, comment_rows = [], []
    for number in range(posts):
        post_id, moment = f"p{number}", START + number * hours * 3600 // posts
        post_rows.append(
            {
                "id": post_id,
                "subreddit": "plots",
                "author": f"user{draw.randrange(authors)}",
                "created_utc": moment,
                "title": f"{draw.choice(_MOODS)} {draw.choice(_THINGS)} k{post_id}",
                "selftext": f"What do you do about {draw.choice(_THINGS)}?",
                "score": draw.randrange(20),
            }
        )
        parents = [f"t3_{post_id}"]
        for position in range(comments_each):
            author, comment_id = draw.randrange(authors), f"c{number}x{position}"
            moment += draw.randrange(60, 900)
            own = " ".join(f"w{author}{letter}" for letter in draw.sample("abcdef", 3))
            comment_rows.append(
                {
                    "id": comment_id,
                    "link_id": f"t3_{post_id}",
                    "parent_id": draw.choice([parents[0], draw.choice(parents)]),
                    "subreddit": "plots",
                    "author": f"user{author}",
                    "created_utc": moment,
                    "body": f"My {draw.choice(_THINGS)} are {draw.choice(_MOODS)}, {own} k{comment_id}",
                    "score": draw.randrange(5),
                }
            )
            parents.append(f"t1_{comment_id}")
    return post_rows, comment_rows


def write_dump(folder, rows=None, **size):
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in zip(("submissions", "comments"), rows or dump_rows(**size), strict=True):
        (folder / f"{name}.ndjson").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return folder
