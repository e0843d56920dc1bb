"""The `population` section."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from agents.settings.network import NetworkSettings
from storage.config.base import Count, InputPath, OneOrMore, Settings, Text, Texts, Whole

_SOURCE_OF = {
    "mix": "mix",
    "cards": "cards",
    "profiles": "corpus",
    **dict.fromkeys(("scores", "scale", "traits_per_card"), "big_five"),
    **dict.fromkeys(("table", "persona", "id", "weight", "labels", "where", "answers"), "table"),
}
_NEEDS = {
    "cards": {"cards": "a YAML file of persona cards. `threadsim cast` writes one"},
    "table": {
        "table": "a file with one row for each person",
        "persona": 'a template over the columns of its table, such as "You are {{ age }} years old."',
    },
    "mix": {"mix": "a list of sources, such as [{source: corpus}, {cards: trolls.yaml, share: 0.05}]"},
}


class PersonaSource(Settings):
    """One source of personas."""

    source: Literal["corpus", "big_five", "cards", "table", "mix"] = "corpus"
    """Where personas come from. `cards`, `scores`, `table` or `mix` implies it."""
    size: Annotated[Count, Field(le=10_000_000)] | None = None
    """How many agents. Default: one for each persona of the source, or 100 sampled ones. Further agents reuse one."""
    min_comments: Count = 5
    """For `corpus`: the fewest comments that make an author eligible."""
    history: Count = 50
    """For `corpus`: the most comments, the newest, that a persona draws on."""
    profiles: InputPath | None = None
    """For `corpus`: a table of its authors' interests, expertise and opinions, as `threadsim profile` writes it."""
    cards: Annotated[tuple[InputPath, ...], OneOrMore] = ()
    """For `cards`: YAML files of persona cards, or the JSON files of OASIS's users."""
    scores: InputPath | None = None
    """For `big_five`: a table with one row of scores for each person. Without it, scores are sampled."""
    scale: tuple[float, float] | None = None
    """For `big_five`: the lowest and the highest possible score of the table, such as `[1, 5]`. Default: 1 to 7."""
    traits_per_card: Annotated[Count, Field(le=5)] | None = None
    """For `big_five`: how many of its traits a persona plays. Default: 2 in dialogues, and all elsewhere."""
    table: InputPath | None = None
    """For `table`: a CSV, Excel, parquet, SPSS or Stata file with one row for each person."""
    persona: Text | None = None
    """For `table`: a Jinja template over its columns, in the second person, such as "You are {{ age }} years old."."""
    id: Text | None = None
    """For `table`: the column that names each person. Networks and groups can use these names."""
    weight: Text | None = None
    """For `table`: the column of survey weights. People become agents in proportion to them."""
    labels: Texts | None = None
    """For `table`: the columns to group agents and results by. Default: each that has 2 to 12 different values."""
    where: dict[Text, Texts] = {}
    """For `table`: keep only the rows that have one of these values in each column, such as `{finished: 1}`."""
    answers: dict[Text, Texts] = {}
    """For `table`: the worded answers of a column that a claim starts from, in order. They count as 1, 2 and so on."""

    @model_validator(mode="before")
    @classmethod
    def _implied_source(cls, data: Any) -> Any:
        implied = [source for key, source in _SOURCE_OF.items() if isinstance(data, dict) and data.get(key)]
        return {"source": implied[0], **data} if implied else data

    @model_validator(mode="after")
    def _fits_source(self) -> Self:
        for key, source in _SOURCE_OF.items():
            if getattr(self, key, None) and self.source != source:
                mend = "move it into an entry of `mix`" if self.source == "mix" else f"it needs `source: {source}`"
                raise ValueError(f"has `{key}`, so {mend}")
        for key, what in _NEEDS.get(self.source, {}).items():
            if not getattr(self, key, None):
                raise ValueError(f"needs `{key}`, {what}")
        if self.scale and self.scale[0] >= self.scale[1]:
            raise ValueError("needs a `scale` whose lowest score comes first, such as [1, 5]")
        return self


class MixPart(PersonaSource):
    """One source of a mixed population."""

    share: Annotated[float, Field(gt=0, le=1)] | None = None
    """Its share of all agents. The parts without a share or a `size` divide the rest by how many personas each has."""
    name: Text | None = None
    """Its agents get the label `part=NAME`. Default: its file's name without the ending, or else its source."""

    @property
    def label(self) -> str:
        """What results call it."""
        file = self.table or self.scores or next(iter(self.cards), None)
        return self.name or (file.stem if file else self.source)

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if self.share and self.size:
            raise ValueError("has both `share` and `size`. Keep one")
        return self


class PopulationSettings(PersonaSource):
    """Who the agents are."""

    mix: tuple[MixPart, ...] = ()
    """For `mix`: several sources, each with the keys above and perhaps a `share`."""
    network: NetworkSettings | None = None
    """Who follows whom when a forum opens. Default: a corpus's authors follow those whom they often answered."""
    seed: Whole = 0
    """Picks the authors and samples the traits. All of `seeds` share one population."""

    @property
    def sources(self) -> set[str]:
        """The kinds of source that it draws on."""
        return {part.source for part in self.mix or (self,)}

    @model_validator(mode="after")
    def _mixable(self) -> Self:
        shares = round(sum(part.share or 0 for part in self.mix), 6)
        if self.mix and all(part.share for part in self.mix):
            if abs(shares - 1) > 0.011:
                raise ValueError(f"has shares that add up to {shares:g}. Make them 1, or leave one out for the rest")
        elif shares >= 1:
            raise ValueError(f"has shares that add up to {shares:g}, which leaves nothing for the other parts")
        if sum(part.source == "corpus" for part in self.mix) > 1:
            raise ValueError("has the corpus twice in `mix`. Give each other part its `source`, `cards` or `table`")
        return self
