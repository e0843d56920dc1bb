"""Tells a model that declines its task from a persona who disagrees, or cannot help. English only."""

import re

from agents.prose import sentences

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
