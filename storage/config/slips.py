"""Slips of typing and pasting in a YAML file, each with what to write in its place."""

import re
from pathlib import Path

import yaml
from pydantic_core import ErrorDetails

_ODD_SPACE = "[\xa0\u2007\u202f\u3000]"
_ODD_LAYOUT = re.compile(rf"^[ -]*(?:[\w.]+: *)?{_ODD_SPACE}", re.MULTILINE)
_RETYPE = "a no-break space, as text pasted from a web page or Word has. Type a plain space in its place."
_DATE = "should be a date as year-month-day, such as 2024-03-14 or 2024-03-14 18:00"


def syntax_slip(error: yaml.MarkedYAMLError) -> str:
    """Return the mend for text that is not YAML, after a space; or nothing."""
    text = getattr(error.problem_mark, "buffer", None) or ""
    if "'\\t'" in str(error.problem):
        return " Indent with spaces, not tabs."
    if "```" in text and "'`'" in str(error.problem):
        return " Delete the lines of ``` that were pasted with it."
    if "escape" in str(error.problem):
        return " Within \"double quotes\" a backslash is special. Write a path with /, and other text in 'single' ones."
    if odd := _ODD_LAYOUT.search(text):
        return f" Line {len(text[: odd.end()].splitlines())} has {_RETYPE}"
    return ""


def value_slip(problem: ErrorDetails) -> str | None:
    """Return all that there is to say of a key or a value that was refused for how it is typed."""
    kind, given = problem["type"], problem["input"]
    if kind == "extra_forbidden":
        return f"has {_RETYPE}" if re.search(_ODD_SPACE, str(problem["loc"][-1])) else None
    if kind.startswith("date"):
        return f"{_DATE}, not {given!r:.60}."
    if not isinstance(given, str):
        return None
    if re.match(rf"(-|[\w.]+:|[\d.]*){_ODD_SPACE}", given):
        return f"has {_RETYPE}"
    if kind in ("int_parsing", "float_parsing") and re.fullmatch(r"[\d,. %]+", given):
        example = "1000" if kind == "int_parsing" else "0.25 or 1000"
        return f"should be a {'whole ' * (kind == 'int_parsing')}number, written like {example}, not {given!r:.60}."
    return None


def quoting_slip(problem: ErrorDetails) -> str:
    """Return a sentence to add, after a space, where quotation marks may be why a value was refused; or nothing."""
    given = problem["input"]
    if not isinstance(given, str) or problem["type"].startswith(("extra", "less_than", "greater_than")):
        return ""
    if re.fullmatch(r"-?\d+(\.\d+)?", given):
        return f" In quotes, a number is text: write {given} without them."
    return ' Its quotation marks are curly: type " in their place.' if re.fullmatch("[“‘„].*[”’“]", given) else ""


def path_slip(path: Path) -> str | None:
    """Return the mend for a path that does not exist, if it is written as Windows writes one."""
    written = str(path)
    if re.search(r"[\x00-\x1f]", written):
        return 'Within "double quotes" a backslash is special. Write / between folders, as in data/posts.csv.'
    if re.match(r"[A-Za-z]:[\\/]", written) and not path.drive:
        return "It is a Windows path. Write where the file is on this machine, with / between folders."
    return f"Write / between folders: {written.replace(chr(92), '/')}." if "\\" in path.as_posix() else None
