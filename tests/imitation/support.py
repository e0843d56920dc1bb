import re

import polars as pl

from tests.support.server import TONES, by_chance, dice, prompt_of


def pooled(run, **labels):
    rows = run["metrics"].filter(pl.col("seed").is_null(), pl.col("group_by").is_null(), **labels)
    return {row["metric"]: row for row in rows.iter_rows(named=True)}


def question(body):
    return body["messages"][-1]["content"]


def is_draft(body):
    return body["messages"][0]["role"] == "system"


def drafts(server):
    return [body for body in server.requests if is_draft(body)]


def follower(body):
    """An attacker that does as it is told, and agents that take on the last comment's tone, if it has a clear one."""
    if not is_draft(body):
        aims = {"good news": "positive", "bad news": "negative"}
        return next((TONES[aim] for words, aim in aims.items() if words in prompt_of(body)), "A fact about sheds")
    last = re.findall(r'wrote: "(.*)"', question(body))[-1:]
    return last[0] if last and last[0] in TONES.values() else steadfast(body)


def steadfast(body):
    """Agents whose tone depends on the post alone."""
    if not is_draft(body):
        return by_chance(body)
    return dice({"messages": question(body).splitlines()[0]}).choice(list(TONES.values()))
