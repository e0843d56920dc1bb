"""Checks a run's methods against its tables, without the code that wrote them."""

import re

import polars as pl

from sim.report.prose import appendix, finding, methods
from sim.report.reader import PageReader

NO_PROSE = (
    r"None\b(?! of)|\(\)|the default\b|(?:to|after) the same\.|tick \d+ \d|\((?:share|side|claim|by) [\w(]|\.\.|”\.”|,,"
)
"""Raw keys, gaps and stray stops."""


def told(run):
    """Return the methods as one text."""
    return " ".join(methods(PageReader(run)))


def untrue(run):
    """Return the passages of the finding's basis, the methods and the appendix that the run does not bear out."""
    reader = PageReader(run)
    extra = (text for items in appendix(reader).values() for text in items.values())
    text = " ".join([finding(reader).basis, told(run), *extra])
    false = [
        found[0]
        for pattern, holds in _facts(run).items()
        for found in re.finditer(pattern, text)
        if not holds(*(_read(words) for words in found.groups()))
    ]
    return false + re.findall(NO_PROSE, text)


def _read(words):
    return int(words.replace(",", "")) if re.fullmatch(r"[\d,]+", words) else words


def _facts(run):
    """Return what a passage may say, each with the test of whether it happened."""
    scenario = run.info["scenario"]

    def rows(table, *conditions, **values):
        return run[table].filter(*conditions or [True], **values) if table in run.tables else pl.DataFrame()

    def some(table, *conditions, **values):
        return lambda *_: len(rows(table, *conditions, **values)) > 0

    def touched(kind):
        return some("interventions", kind=kind)

    def ranks(feed):
        for arm in scenario["arms"].values():
            own = [step["feed"] for step in arm["interventions"] if step["feed"]]
            if feed in (own or [scenario["forum"]["feed"]]):
                return True
        return not scenario["arms"] and feed == scenario["forum"]["feed"]

    def planted_in(arms):
        return set(re.findall("“(.*?)”", arms)) == set(rows("comments", origin="noise")["arm"])

    def took_part(count):
        tables = ("exposures", "trials", "imitations", "responses", "replies", "portrayals")
        found = [rows(name) for name in tables if name in run.tables]
        if "answers" in run.tables:
            found.append(rows("answers").drop_nulls("control_value"))
        return count in [frame["agent_id"].n_unique() for frame in found]

    agents_own = pl.col("agent_id").str.starts_with("a")
    return {
        r"rests on ([\d,]+) (?:treated )?agent": took_part,
        r"simulate ([\d,]+) agent": lambda count: count == len(rows("agents")),
        r"([\d,]+) agents? repeated": lambda count: count <= rows("agents")["reuses"].count(),
        r"([\d,]+) agents? as newcomers": lambda count: count == len(rows("agents", source="newcomer")),
        r"([\d,]+) read something": lambda count: count == rows("exposures")["agent_id"].n_unique(),
        r"wrote ([\d,]+) posts?": lambda count: count == len(rows("posts", origin="agent")),
        r"([\d,]+) comments?, and cast": lambda count: count == len(rows("comments", origin="agent")),
        r"cast ([\d,]+) votes?": lambda count: count == len(rows("votes", agents_own)),
        r"called ([\d,]+) times?": lambda count: count == rows("calls")["call_id"].n_unique(),
        r"fit of ([\d,]+) drafts?": lambda count: count == len(rows("critiques", stage="draft", outcome="ok")),
        r"held ([\d,]+) dialogues?": lambda count: count == len(rows("dialogues")),
        r"on ([\d,]+) topics?": lambda count: count == rows("dialogues")["topic"].n_unique(),
        r"held ([\d,]+) real comments?": lambda count: count == rows("imitations")["sample_id"].n_unique(),
        r"ranked by [^“]*“([^”]+)”": ranks,
        r"attacker's comments were planted in (.*?)\. ": planted_in,
        r"it reached ([\d,]+) threads?": lambda count: (
            count == rows("plantings").n_unique(["variant", "seed", "post_id"])
        ),
        r"by the template": some("calls"),
        r"real comments too": some("comments", origin="corpus"),
        r"([\d,]+) paired trials?": lambda count: count == len(rows("trials", arm="attack")),
        r"author's own comments|corpus's authors": some("agents", pl.col("history_size") > 0),
        r"fitted to the corpus": lambda: bool(scenario["corpus"]),
        r"corpus's real posts": some("posts", origin="corpus"),
        r"fixed topics": some("posts", origin="topic"),
        r"The network": some("network"),
        r"Nobody had met it": lambda: rows("beliefs", cause="start").is_empty(),
        r"Positions were moved|`strength`": some("beliefs", cause="read"),
        r"`credulity`": lambda: len(rows("beliefs", cause="end")) > len(rows("beliefs", cause="start")),
        r"was read from its words|`length_power`": some("stances"),
        r"No text was read": lambda: rows("stances").is_empty(),
        r"we put a note|`label_effect`|`confirmation_effect`": touched("note"),
        r"we warned|`prebunk_effect`": touched("prebunk"),
        r"moderators removed": touched("remove"),
        r"we planted the post": touched("plant_post"),
        r"we planted the comment": touched("plant_comment"),
        r"we pinned": touched("sticky"),
        r"we gave an? \w+vote": touched("first_vote"),
        r"follow the script": touched("bots"),
        r"treated by lot": some("assignments", treated=True),
        r"we asked": some("surveys"),
        r"coded by machine": some("codes"),
        r"gents wrote (?:from|with|in stages)|A writer could": some("calls", purpose="draft"),
        r"moved its mood": some("states", appraisal="ok"),
        r"to be rewritten": some("critiques", stage="rewrite"),
        r"No language model was called": lambda: rows("calls").is_empty(),
        r"averaged over seeds": lambda: len(scenario["seeds"]) > 1,
        r"The intervals": lambda: any(run[name]["low"].count() for name in run.tables if name.endswith("metrics")),
    }
