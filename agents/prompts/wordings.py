"""Other wordings of what a forum's agents are asked, for `threadsim stress`. Each means what the shipped one does."""

WORDINGS = 2
REWORDED = ("persona", "thread", "post", "decide", "survey", "private", "belief")
"""The templates that speak to an agent. Those of instruments stay as they were checked."""
OTHER_WORDS = {
    "You are a person who comments on a forum.": (
        "You take part in an online discussion.",
        "Play a user of a message board.",
    ),
    "Give only your comment, in your own voice.": (
        "Answer with just your comment, as you would put it.",
        "Write as that person would, and add nothing else.",
    ),
    "Write your reply to": ("Now answer", "Type what you would say to"),
    "Start a thread": ("Open a new discussion", "Write a post"),
    "You are a member of a forum.": ("You take part in an online discussion.", "Play a user of a message board."),
    "You are reading a forum.": ("You are looking through an online discussion.", "Play a visitor to a message board."),
    "You may do one thing:": ("Choose a single action:", "Pick one of these:"),
    "A researcher asks for your own view, in private.": (
        "Only a researcher will see your answer. Say what you really think.",
        "A researcher sends you an anonymous questionnaire.",
    ),
    "The claim:": ("Consider this statement:", "Some people say:"),
    "Where do you stand?": ("How far do you agree?", "What is your opinion of it?"),
    "Do you {{ verb }} with it?": (
        "Would you say that you {{ verb }}?",
        "Is it right to say that you {{ verb }} with that?",
    ),
}


def reworded(template: str, number: int) -> str:
    """Return a template in the other wording of some number, from 0."""
    for shipped, others in OTHER_WORDS.items():
        template = template.replace(shipped, others[number])
    return template
