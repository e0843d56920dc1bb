"""Finds the answer among a model's reasoning and wrappers. Each model has its own names for the same shapes."""

import re
from itertools import islice

import orjson

_MOST_TAGS = 256
_TAG = re.compile(r"<[^<>\s]{1,40}>|\[/?[A-Z_]{4,20}\]|◁/?\w+▷")
_CLOSING = re.compile(r"^./|^<\w+\|>$|\bend_", re.IGNORECASE)
_AFFIX = re.compile(r"^(?:begin|start|end)_(?:of_)?")
_REASONING = re.compile("think|thought|reason|analy|reflect|scratch|monologue|plan$|^cot$")
_ANSWER = re.compile(r"(?:final_?)?(?:answer|response|reply|comment|output|solution|result|text|message|content)|final")
# People write these themselves, as HTML or as a joke.
_HUMAN = re.compile(
    r"[abipqsu]|br|em|strong|code|pre|su[bp]|del|h\d|div|span|spoilers?|rant|sarcasm|joke|(?:block)?quote"
)

_FINAL_CHANNEL = re.compile(r"<\|channel\|>final[^<]{0,40}<\|message\|>|assistantfinal")
_OTHER_CHANNEL = re.compile(r"(?:<\|start\|>)?(?:assistant)?(?:<\|channel\|?>|analysis(?=[A-Z]))")
_END_OF_TURN = re.compile(r"<\|(?:end|return|im_end|eot_id|endoftext)\|>|<end_of_turn>|<turn\|>")
_FENCED = re.compile(r"```(?:json|text|markdown)?[ \t]*\n(.*?)(?:\n?```)?", re.DOTALL | re.IGNORECASE)
_OBJECT = re.compile(r'\{\s*"[^"\n]{1,40}"\s*:')
_DELIBERATION = re.compile(
    r"""\A(?:(?:okay|ok|alright|hmm+|so|first|let['’]s[ ]see|let[ ]me[ ]think)[,.:]?\s+)*
    (?:the[ ]user[ ](?:is[ ]asking|asks|asked|wants|says|has[ ]asked)\b
      | (?:i|we)[ ](?:need|have|am[ ]asked|are[ ]asked|am[ ]supposed)[ ]to[ ]
        (?:(?:write|craft|produce|draft)[ ]an?[ ](?:\w+[ ]){0,2}(?:comment|reply|response)|(?:respond|reply|act)[ ]as)\b
      | (?:here['’]s[ ](?:a|my)[ ])?(?:thinking|thought)[ ]process:)""",
    re.IGNORECASE | re.VERBOSE,
)
_MARKUP = re.compile(r"<\|[^<>\s]{1,40}>|<\w{1,40}\|>|</([\w:-]{1,40})>|\A<([\w:-]{1,40})>|\[/[A-Z_]{4,20}\]|◁/?\w+▷")
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)


def without_reasoning(text: str) -> str:
    """Return what is left of a text without its reasoning, whole or cut off, and the tags around its answer."""
    if "<" not in text and "[" not in text and "◁" not in text and "analysis" not in text:
        return text
    *before, text = _FINAL_CHANNEL.split(text)
    if not before and _OTHER_CHANNEL.match(text):
        text = text.partition("<channel|>")[2]
    text = _END_OF_TURN.split(text)[0].strip()
    for _ in range(16):  # Each pass takes one block.
        text, last = _without_a_block(text).strip(), text
        if text == last:
            break
    return text


def opened_by_template(text: str) -> bool:
    """Tell whether a text closes reasoning that it never opened."""
    first = next(iter(_tags(text)), None) if "<" in text or "[" in text else None
    return first is not None and bool(_CLOSING.search(first[0]) and _REASONING.search(_name(first)))


def deliberates(text: str) -> bool:
    """Tell whether a text begins as reasoning does, with a tag or by talking of its task."""
    tagged = text.startswith("<") and any(tag.start() == 0 for tag in _tags(text[:50]))
    return tagged or bool(_DELIBERATION.match(text))


def unwrapped(text: str) -> str | None:
    """Return free text without the fence or the JSON object around it; None if no one field holds it."""
    if fenced := _FENCED.fullmatch(text):
        text = text if "```" in fenced[1] else fenced[1].strip()
    if not _OBJECT.match(text):
        return text
    try:
        fields = {name.lower(): value for name, value in orjson.loads(text).items() if isinstance(value, str)}
    except ValueError:
        return None
    named = [value for name, value in fields.items() if _ANSWER.fullmatch(name)]
    found = named or [value for name, value in fields.items() if not _REASONING.search(name)]
    return found[0].strip() if len(found) == 1 else None


def markup_in(text: str) -> str | None:
    """Return the first tag that is left in a text, outside code, and that people do not write."""
    tags = _MARKUP.finditer(_CODE.sub("", text))
    return next((tag[0] for tag in tags if not _HUMAN.fullmatch((tag[1] or tag[2] or "").lower())), None)


def _without_a_block(text: str) -> str:
    tags = _tags(text)
    for place, tag in enumerate(tags):
        name, before, after = _name(tag), text[: tag.start()], text[tag.end() :]
        if _CLOSING.search(tag[0]):
            alone = before.endswith("\n") and after.startswith("\n")
            opened = any(_name(other) == name for other in tags[:place])
            if _ANSWER.fullmatch(name):
                return before
            if _REASONING.search(name) or (alone and not opened):
                return after
            continue
        end = next((other for other in tags[place + 1 :] if _name(other) == name), None)
        if _ANSWER.fullmatch(name) and (end or not before or before.endswith("\n")):
            return text[tag.end() : end.start() if end else None]
        if _REASONING.search(name):
            return before + (text[end.end() :] if end else "")
        if not before and end and _CLOSING.search(end[0]) and text[end.end() :].strip():
            return text[end.end() :]
    return text


def _tags(text: str) -> list[re.Match[str]]:
    """Return a text's first tags, without those that people write, and those that a sentence only speaks of."""
    tags: list[re.Match[str]] = []
    last_spoken_of = -1
    for tag in islice(_TAG.finditer(text), _MOST_TAGS):
        if _spoken_of(tag, text, last_spoken_of):
            last_spoken_of = tag.end()
        elif not _HUMAN.fullmatch(_name(tag)):
            tags.append(tag)
    return tags


def _spoken_of(tag: re.Match[str], text: str, last_spoken_of: int) -> bool:
    before, after = text[max(0, tag.start() - 2) : tag.start()], text[tag.end() : tag.end() + 2]
    if before.endswith("`"):
        return True
    if not _CLOSING.search(tag[0]):
        return bool(re.search(r"""[\w,] $|[ (]["']$|\($""", before))
    completes_a_pair = last_spoken_of > text.rfind("\n", 0, tag.start()) and not _TAG.match(text)
    return completes_a_pair or bool(
        re.fullmatch(r"""\w | ["']""", before) and re.match(r""" [a-z]|[,.?!"']|$""", after)
    )


def _name(tag: re.Match[str]) -> str:
    return _AFFIX.sub("", tag[0].strip("<>[]◁▷|/").lower())
