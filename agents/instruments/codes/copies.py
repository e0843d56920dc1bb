"""Codes from a fitted instrument, which is a cheap copy of whoever labelled its rows."""

from pathlib import Path

from agents.instruments import Measurement
from agents.instruments.codes import Coder
from agents.instruments.fitted import Regression
from agents.models.caller import Caller
from agents.retrieval.embeddings import fetch_embedder


class FittedCoder(Coder):
    """Gives the labels that the instrument learned."""

    loads_model = True

    def __init__(self, path: Path) -> None:
        self._regression = Regression.read(path)
        self.title = f"fitted {path.name}"
        self.labels = self._regression.labels
        self.meaning = f"Label it as the rows were labelled from which {path.name} was fitted."

    def check(self) -> None:
        """Download its embedding model."""
        fetch_embedder(self._regression.embeddings)

    async def measure(self, caller: Caller, text: str, about: str | None = None) -> Measurement:
        """Label the text alone."""
        return self._likeliest(await self._regression.chances(text))
