"""Each intervention in words."""

from collections.abc import Callable

from sim.analysis.wording import Keys, counted, listed, percent, quoted, spelled

_ITEMS = {"noise": "attacker's comments", "agent": "agents' items", "placebo": "placebos", "bot": "bots' items"}
_UNSAID = ("at", "until", "lots")


def who(group: Keys | None) -> str:
    """Name a group of agents."""
    which = spelled({key: value for key, value in (group or {}).items() if key != "share"})
    share = (group or {}).get("share", 1)
    return ("all" if share == 1 else f"{percent(share)} of") + (f" agents with {which}" if which else " agents")


def describe_step(step: Keys) -> str:
    """Say what one intervention did."""
    kind, keys = next((key, value) for key, value in step.items() if value is not None and key not in _UNSAID)
    words = _KINDS[kind](keys) if kind in _KINDS else f"we applied {spelled({kind: keys})}"
    if lots := step.get("lots"):
        words += f", for a random {percent(lots['share'])} of {lots['by']}s, with the others as their controls"
    if step["until"] is not None:
        return f"from tick {step['at']} to {step['until']} {words}"
    return f"at tick {step['at']} {words}" if step["at"] else words


def _caught(rule: Keys) -> str:
    which = spelled({key: value for key, value in rule.items() if key not in ("share", "delay", "origin")})
    share = "all" if rule["share"] == 1 else f"{percent(rule['share'])} of the"
    items = listed(_ITEMS.get(origin, f"{origin} items") for origin in rule["origin"]) or "items"
    delay = f", after {counted(rule['delay'], 'ticks')}" if rule["delay"] else ""
    return f"{share} {items}{f' with {which}' if which else ''}{delay}"


def _further(keys: Keys, *said: str) -> str:
    """Add the keys that a sentence has no words for."""
    rest = spelled({key: value for key, value in keys.items() if key not in said and (key, value) != ("share", 1)})
    return f" ({rest})" if rest else ""


def _first_vote(keys: Keys) -> str:
    items = {"both": "posts and comments"}.get(keys["items"], keys["items"])
    vote = "an upvote" if keys["value"] > 0 else "a downvote"
    return f"{percent(keys['share'])} of new {items} got {vote} before anyone saw them" + _further(
        keys, "items", "value", "share"
    )


def _note(keys: Keys) -> str:
    items = _caught(keys["rule"]) if keys["rule"] else "every post"
    return f"the note {quoted(keys['text'])} was put on {items}" + _further(keys, "text", "rule")


def _ban(keys: Keys) -> str:
    banned = f"the authors of {_caught(keys['rule'])}" if keys["rule"] else who(keys["group"])
    return f"we banned {banned}" + _further(keys, "rule", "group")


def _bots(keys: Keys) -> str:
    bots = f"{counted(keys['accounts'], 'bots')} of the kind {quoted(keys['kind'])}"
    return f"{bots} acted on {_caught(keys['target'])}" + _further(keys, "accounts", "kind", "target")


_KINDS: dict[str, Callable[[Keys], str]] = {
    "plant_post": lambda keys: f"we planted the post {quoted(keys['title'])}" + _further(keys, "title"),
    "plant_comment": lambda keys: f"we planted the comment {quoted(keys['text'])}" + _further(keys, "text"),
    "sticky": lambda keys: f"the comment {quoted(keys['text'])} stayed on top of threads" + _further(keys, "text"),
    "bots": _bots,
    "first_vote": _first_vote,
    "hide_scores": lambda hidden: f"scores were {'hidden' if hidden else 'shown'}",
    "feed": lambda feed: f"the feed was ranked by {quoted(feed)}",
    "remove": lambda rule: f"moderators removed {_caught(rule)}",
    "ban": _ban,
    "note": _note,
    "life_event": lambda keys: f"{who(keys['group'])} were told {quoted(keys['text'])}",
    "prebunk": lambda keys: (
        f"{who(keys['group'])} were warned {quoted(keys['text'])}" + _further(keys, "text", "group")
    ),
}
