"""Reads the user profiles of OASIS, another forum simulator, as persona cards."""

from typing import Any

_OWN_KEYS = frozenset({"username", "realname", "bio", "persona", "interested_topics"})
_SENTENCES = {
    "persona": ("learned", "This describes you: {}"),
    "bio": ("learned", 'Your profile says: "{}"'),
    "interested_topics": ("learned", "You are interested in: {}."),
    "mbti": ("innate", "Your Myers-Briggs type is {}."),
    "country": ("circumstances", "Your country is {}."),
    "profession": ("circumstances", "Your line of work is {}."),
}
_LABELS = ("gender", "mbti", "country", "profession")


def is_oasis_user(given: Any) -> bool:
    """Tell a profile from a card, which has none of its keys. One such key alone is more likely a card's mistake."""
    return isinstance(given, dict) and len(_OWN_KEYS & given.keys()) > 1


def oasis_card(user: dict[str, Any]) -> dict[str, Any]:
    """Return the keys of the card that a profile describes."""
    user = {key: ", ".join(map(str, value)) if isinstance(value, list) else value for key, value in user.items()}
    user = {key: value for key, value in user.items() if value is not None and str(value).strip()}
    card: dict[str, Any] = {"id": user.get("username"), "name": user.get("realname")}
    card |= {"age": user.get("age"), "gender": user.get("gender")}
    card["traits"] = {key: user[key] for key in _LABELS if key in user}
    for key, (layer, sentence) in _SENTENCES.items():
        if key in user:
            card.setdefault(layer, []).append(sentence.format(user[key]))
    return card
