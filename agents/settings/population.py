"""The `population` section."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from storage.config.base import Count, InputPath, OneOrMore, Settings, Whole

_SOURCE_OF = {"cards": "cards", "scores": "big_five", "scale": "big_five", "traits_per_card": "big_five"}


class PopulationSettings(Settings):
    """Who the agents are."""

    source: Literal["corpus", "big_five", "cards"] = "corpus"
    """Where personas come from. `cards` or `scores` implies it."""
    size: Count | None = None
    """How many agents. Default: one for each persona of the source, or 100 sampled ones. Further agents reuse one."""
    min_comments: Count = 5
    """For `corpus`: the fewest comments that make an author eligible."""
    history: Count = 50
    """For `corpus`: the most comments, the newest, that a persona draws on."""
    cards: Annotated[tuple[InputPath, ...], OneOrMore] = ()
    """For `cards`: YAML files of persona cards."""
    scores: InputPath | None = None
    """For `big_five`: a table with one row of scores for each person. Without it, scores are sampled."""
    scale: tuple[float, float] | None = None
    """For `big_five`: the lowest and the highest possible score of the table, such as `[1, 5]`. Default: 1 to 7."""
    traits_per_card: Annotated[Count, Field(le=5)] | None = None
    """For `big_five`: how many of its traits a persona plays. Default: 2 in dialogues, and all elsewhere."""
    seed: Whole = 0
    """Picks the authors and samples the traits. All of `seeds` share one population."""

    @model_validator(mode="before")
    @classmethod
    def _implied_source(cls, data: Any) -> Any:
        implied = [source for key, source in _SOURCE_OF.items() if isinstance(data, dict) and data.get(key)]
        return {"source": implied[0], **data} if implied else data

    @model_validator(mode="after")
    def _fits_source(self) -> Self:
        for key, source in _SOURCE_OF.items():
            if getattr(self, key) and self.source != source:
                raise ValueError(f"has `{key}`, so it needs `source: {source}`")
        if self.source == "cards" and not self.cards:
            raise ValueError("needs `cards`, a YAML file of persona cards. `threadsim cast` writes one")
        if self.scale and self.scale[0] >= self.scale[1]:
            raise ValueError("needs a `scale` whose lowest score comes first, such as [1, 5]")
        return self
