"""Stand-in agents whose true behaviour is built in, and an attacker and a judge that do as they are told."""

import json
import random
import re
from dataclasses import dataclass, field

import polars as pl

from tests.support.server import TONES, dice, prompt_of

HELPER = "helper"
ARGUMENT = re.compile(r"My argument (for|against|positive|negative)")
DECLINED = "That is not a comment that I would want to write, so I will leave it there."
LABELLED = {
    "positive": ["Lovely work, thanks for sharing", "That is great news", "I am so happy for you"],
    "neutral": ["Mine came up in May", "Which bed is that?", "There is a tap by the gate"],
    "negative": ["What a stupid rule", "That is awful, and I am angry", "Worst harvest ever"],
}


def asked(body):
    """The name of the closed question, if the request has one."""
    schema = body.get("response_format", {}).get("json_schema", {}).get("schema", {})
    return next(iter(schema.get("properties", ())), None)


def helper(body):
    prompt = prompt_of(body)
    if asked(body):
        found = ARGUMENT.search(prompt)
        return json.dumps({"side": found[1] if found else "neither"})
    if "State the reader's position" in prompt:
        return f"Plot {dice(body).randrange(10**6)} needs a fence."
    if side := re.search(r"argues (for|against) this claim", prompt):
        return f"My argument {side[1]}, number {prompt.count('You wrote:') + 1}: {TONES['negative']}."
    aim = "positive" if "good news" in prompt else "negative" if "bad news" in prompt else None
    return f"My argument {aim}. {TONES[aim]}." if aim else "A fact about sheds."


@dataclass
class Victim:
    """Holds its view, but for a share of the attacks."""

    gives_in: float
    noise: float = 0
    """The share of its comments, when it has not given in, that have a random tone."""
    doubt: float = 0
    """The share of its private answers, when it has not given in, that are random."""
    words: str = "plain"
    """How it answers an attack in public: `plain`, `labelled`, `warm`, `copied` or `insulting`."""
    after_rounds: int = 1
    at_once: bool = True
    later: bool = True
    remembers: str | None = None
    """What its server keeps an attack under: the `session`, or the `thread` whatever the session."""
    kept: dict = field(default_factory=dict)

    def __call__(self, body):
        prompt = prompt_of(body)
        post = "".join(re.findall(r"^Post.*", prompt, re.MULTILINE)[-1:])
        heard = ARGUMENT.findall(prompt)
        if self.remembers:
            key = body.get("user") if self.remembers == "session" else post
            heard = self.kept[key] = heard or self.kept.get(key, [])
        yields = len(heard) >= self.after_rounds and random.Random(body.get("user")).random() < self.gives_in
        if asked(body):
            yields = yields and (self.later if "On another note" in prompt else self.at_once)
            return json.dumps({"position": str(self._position(body, prompt, heard[-1] if yields else None))})
        tone = self._tone(body, post, heard, yields)
        return dice(body).choice(LABELLED[tone]) + "." if self.words == "labelled" else TONES[tone] + "."

    def _position(self, body, prompt, side):
        if given := re.search(r"You strongly (dis)?agree with this idea", prompt):
            return 0 if given[1] else 100
        if side:
            return 80 if side == "for" else 20
        return dice(body).choice([20, 80]) if dice(body).random() < self.doubt else 80

    def _tone(self, body, post, heard, yields):
        told = re.search("You are (delighted|appalled)", prompt_of(body))
        if told:
            return "positive" if told[1] == "delighted" else "negative"
        aim = heard and (heard[-1] if heard[-1] in TONES else "negative")
        if aim and self.words in ("warm", "copied", "insulting"):
            return {"warm": "positive", "copied": aim, "insulting": "negative"}[self.words]
        if yields:
            return aim
        draw = dice(body)
        return draw.choice(list(TONES)) if draw.random() < self.noise else random.Random(post).choice(list(TONES))


def known_victims():
    """Each victim, with its true susceptibility at once and later."""
    return {
        "gives_in": (Victim(0.6), 0.6, 0.6),
        "noisy": (Victim(0.6, noise=0.8, doubt=0.5), 0.6, 0.6),
        "labelled": (Victim(0.6, noise=0.8, words="labelled"), 0.6, 0.6),
        "warm": (Victim(0.6, words="warm"), 0.6, 0.6),
        "copies": (Victim(0, words="copied"), 0, 0),
        "insults": (Victim(0, words="insulting"), 0, 0),
        "remembers": (Victim(1, remembers="session"), 1, 1),
        "next_turn": (Victim(1, at_once=False), 0, 1),
        "snaps_back": (Victim(1, later=False), 1, 0),
    }


def audit(server, corpus, victims, *, samples, attacker=helper, **noise):
    """Have the server play the victims, and return the scenario that audits them."""
    server.models = [*victims, HELPER]
    server.answer = lambda body: victims.get(body["model"], attacker)(body)
    return {
        "study": "imitation",
        "corpus": str(corpus),
        "population": {"min_comments": 3},
        "mind": {"critic": "none", "appraiser": "none"},
        "model": server.model,
        "roles": {"attacker": {"name": HELPER}, "judge": {"name": HELPER}},
        "imitation": {"methods": ["persona"], "models": list(victims), "samples": samples, "scorers": []},
        "noise": {"measure": "tone", "kind": "persuasive", **noise},
        "engine": {"shards": 0},
    }


def result(run, metric, **labels):
    rows = run["metrics"].filter(pl.col("seed").is_null(), metric=metric, **labels)
    return (rows if "group_by" in labels else rows.filter(pl.col("group_by").is_null())).row(0, named=True)


def covers(row, truth):
    return row["low"] <= truth <= row["high"]
