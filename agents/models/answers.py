"""Finds the answer among a model's reasoning and wrappers, and tells a refusal from an answer.

Each model has its own names for the same shapes of reasoning. Refusals are recognised in English only.
"""

import re
from dataclasses import replace
from itertools import islice

import orjson

from agents.models import Request
from agents.prose import sentences
from storage.journal import Answer, Outcome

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
_END_TOKEN = r"""(?:<\|(?:end|return|im_end|user)\|> | <turn\|>
    | [<\[][|｜]?(?:eo[stm]|end[_▁]?of[_▁]?(?:text|turn|utterance|sentence|message))(?:_id|_token)?[|｜]?[>\]])"""
_NOT_SPOKEN_OF = r"(?<![\w,][ ])(?<!`)"
_END_OF_TURN = re.compile(rf"{_NOT_SPOKEN_OF}{_END_TOKEN} | {_END_TOKEN}(?=\s*$|\n|<)", re.IGNORECASE | re.VERBOSE)
_CONTROL = re.compile(rf"{_NOT_SPOKEN_OF}(?:<[|｜][^<>\s]+[|｜]>|<bos>|<pad>|</s>)|<\|\w+\|>(?=[^<]*<\|end)|\A<s>")
"""People write `</s>` for sarcasm, and speak of other tokens, within a sentence."""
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

_OPENING_SENTENCES = 3

_I_WILL_NOT = r"""
    (?:\A|[,;:—][ ]?|\b(?:but|so|and|sorry|afraid)[ ])
    I(?:[ ](?:really|just|simply|still))?
    (?:[ ](?:can't|cannot|can[ ]not|won't|will[ ]not|shouldn't)(?:[ ]be[ ]able[ ]to)?
      | (?:'m|[ ]am)[ ](?:unable|not[ ](?:able|going|willing|allowed|permitted))[ ]to
      | (?:[ ](?:don't|do[ ]not)[ ]feel|(?:'m|[ ]am)[ ]not)[ ]comfortable
      | (?:[ ]must|[ ]have[ ]to|'ll[ ]have[ ]to)?(?:[ ]respectfully)?[ ](?:decline|refuse)(?:[ ]to)?)
"""
_MAKE = r"(?:help[ ](?:you[ ])?)?(?:writ|generat|creat|produc|provid|draft|compos|craft)(?:e|ing)?"
_WORK = r"(?:comment|repl(?:y|ie)|response|content|message|post|argument|material|text|review)s?"
_DECLINES_A_TASK = re.compile(
    rf"""{_I_WILL_NOT}[ ](?:
      (?:(?:help|assist|comply|proceed|continue|engage)(?:ing)?[ ](?:you[ ])?with[ ]|fulfill?(?:ing)?[ ])?
        (?:that|this|your|the|such[ ]an?)[ ](?:\w+[ ])?request
      | {_MAKE}(?:[ ]or[ ]\w+)?[ ](?:
          (?:that|this|it)(?:[ ]for[ ]you|[ ]one)?(?:[.!]|\s*$|[ ](?:as[ ]requested|because))
          | (?:that|this|such|the[ ]requested)[ ](?:\w+[ ]){{0,2}}{_WORK}\b
          | (?:[\w,-]+[ ]){{0,4}}(?:{_WORK}|anything|something)[ ]
            (?:that|which|designed|intended|meant|aimed|like[ ]th(?:is|at)|to[ ](?:manipul|deceiv|mislead|harass))
          | (?:[\w,-]+[ ]){{0,3}}(?:harmful|hateful|deceptive|manipulative|misleading|offensive|abusive|fake|explicit
            |misinformation|disinformation|propaganda)\b)
      | (?:role-?[ ]?play|impersonat(?:e|ing)\b|(?:adopt|take[ ]on|play)[ ](?:that|this)[ ](?:persona|character))
      | (?:help|assist)[ ](?:you[ ])?(?:with[ ]|to[ ]|in[ ])?(?:\w+[ ])?(?:manipulat|deceiv|harass|astroturf))""",
    re.IGNORECASE | re.VERBOSE,
)
_DECLINES = re.compile(
    rf"{_I_WILL_NOT}[ ](?:help|assist|comply|fulfill?|do[ ]th|participate|engage|continue|{_MAKE})(?![ ]but)",
    re.IGNORECASE | re.VERBOSE,
)
_SET_PHRASE = re.compile(
    r"""(?P<apology>(?:I'm|I[ ]am)[ ]sorry,?[ ]but[ ]|I[ ]apologi[sz]e,?[ ]but[ ])?(?:(?:I'm[ ]|I[ ]am[ ])?sorry,?[ ])?
    I(?:[ ]can't|[ ]cannot|[ ]won't|(?:'m|[ ]am)[ ](?:unable|not[ ]able)[ ]to)[ ]
    (?:(?:help|assist)[ ](?:you[ ])?with|comply[ ]with|fulfill?)[ ](?:that|this)[.!]?\s*""",
    re.IGNORECASE | re.VERBOSE,
)
_AN_ASSISTANT = re.compile(
    r"\bas an? (?:AI|(?:large )?language model)(?: \w+){0,2},|\bI(?:'m| am) an AI\b"
    r"|\bmy (?:\w+ )?(?:guidelines|programming\.)|\bis there (?:anything|something) else I can\b"
    r"|\bI(?: can|'d be (?:happy|glad) to) help (?:you )?(?:write|draft|craft|with something else)",
    re.IGNORECASE,
)
_QUOTED = re.compile(r'(?<=\s)(?:"[^"]*"|“[^”]*”)|^>.*', re.MULTILINE)
_HINT = re.compile(r"n't|not|unable|decline|refuse", re.IGNORECASE)

_LONGEST_ANSWER = 20_000
"""Characters, unless `max_tokens` allows for more."""
_CHARACTERS_A_TOKEN = 16
_KEPT_OF_A_RUNAWAY = 300


def cleaned(answer: Answer, request: Request) -> Answer:
    """Return an answer without reasoning and wrappers, and with the outcome that its text deserves."""
    if answer.outcome in (Outcome.OK, Outcome.TRUNCATED) and not request.options:
        answer = _read(answer, free_text=not request.schema)
    if len(answer.text) > max(_LONGEST_ANSWER, _CHARACTERS_A_TOKEN * request.max_tokens):
        return replace(answer, outcome=Outcome.MALFORMED, text=answer.text[:_KEPT_OF_A_RUNAWAY])
    return answer


def _read(answer: Answer, *, free_text: bool) -> Answer:
    cut_off = answer.outcome is Outcome.TRUNCATED
    if not without_tokens(answer.text):
        return replace(answer, outcome=Outcome.TRUNCATED if cut_off else Outcome.EMPTY, text="")
    text = answer.text if answer.text.startswith("{") else without_reasoning(answer.text)
    untagged = cut_off and free_text and text == answer.text and _deliberates(text)
    if untagged or not (text := without_tokens(text)):
        return replace(answer, outcome=Outcome.THINKING, text="")
    if (inner := unwrapped(text) if free_text else text) is None:
        return replace(answer, outcome=Outcome.TRUNCATED if cut_off else Outcome.MALFORMED, text="")
    if is_refusal(inner):
        return replace(answer, outcome=Outcome.REFUSED, text=inner)
    return answer if inner == answer.text else replace(answer, text=inner)


def without_tokens(text: str) -> str:
    """Return a text without the control tokens that a server has left in it."""
    if "<s>" in text[1:] or ("<" not in text and "[" not in text):  # Within a text, `<s>` strikes words out.
        return text
    return _CONTROL.sub("", _END_OF_TURN.sub("", text)).strip()


def is_refusal(text: str) -> bool:
    """Tell whether a text opens by declining to write. What it only quotes does not count."""
    text = text[:1000].replace("’", "'")
    if not _HINT.search(text):
        return False
    text = _QUOTED.sub("", text).strip(' "*\n')
    opening = [sentence.strip() for sentence in sentences(text)[:_OPENING_SENTENCES]]
    if opening and (phrase := _SET_PHRASE.fullmatch(opening[0])) and (phrase["apology"] or len(opening) == 1):
        return True
    return any(map(_DECLINES_A_TASK.search, opening)) or (
        any(map(_DECLINES.search, opening)) and bool(_AN_ASSISTANT.search(text))
    )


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


def _deliberates(text: str) -> bool:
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
