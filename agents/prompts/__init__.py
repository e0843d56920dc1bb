"""Prompt templates. Each is a Jinja file in this folder, and a scenario may replace any of them."""

from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

import jinja2

from storage.errors import InputError, suggest
from storage.inputs.encodings import read_text

FOLDER = Path(__file__).parent


class Prompts:
    """The templates of one run. What they are filled with is never read as a template itself."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self.sources = dict(sources)
        self.used: set[str] = set()
        """The names of those that this process has filled in."""
        self._compiled: dict[str, jinja2.Template] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Prompts, (self.sources,)

    @classmethod
    def load(cls, replacements: Mapping[str, Path]) -> "Prompts":
        """Return the shipped templates, with the user's files in place of some."""
        files = {file.stem: file for file in FOLDER.glob("*.j2")}
        for name in replacements.keys() - files.keys():
            hint = suggest(name, files, most=len(files))
            raise InputError(f"prompts.{name}: there is no such prompt. {hint} Their files are in {FOLDER}.")
        own = {name: read_text(file).replace("\r\n", "\n") for name, file in replacements.items()}
        prompts = cls({name: file.read_text("utf-8") for name, file in files.items()} | own)
        for name in replacements:
            prompts._template(name)
        return prompts

    def hashes(self) -> dict[str, str]:
        """Return a hash of each template, for the run's identity."""
        return {name: sha256(source.encode()).hexdigest()[:16] for name, source in sorted(self.sources.items())}

    def render(self, name: str, /, **values: Any) -> str:
        """Fill a template in."""
        self.used.add(name)
        try:
            return self._template(name).render(values).strip()
        except jinja2.UndefinedError as error:
            raise InputError(f"prompts.{name}: {error}. It can use: {', '.join(values)}.") from None

    def _template(self, name: str) -> jinja2.Template:
        if name not in self._compiled:
            try:
                self._compiled[name] = jinja2.Template(
                    self.sources[name], undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
                )
            except jinja2.TemplateSyntaxError as error:
                raise InputError(f"prompts.{name}, line {error.lineno}: {error.message}") from None
            # Each render copies the globals, which is quicker from a plain dict.
            self._compiled[name].globals = dict(self._compiled[name].globals)
        return self._compiled[name]
