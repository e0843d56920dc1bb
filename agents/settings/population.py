"""The section `population`: who the agents are, who follows whom, and the scale of their beliefs."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, model_validator

from storage.config.base import Count, InputPath, OneOrMore, Settings, Share, Text, Texts, Whole
from storage.inputs.sheets import column_name

ScoreName: TypeAlias = Literal[
    "openness", "conscientiousness", "extraversion", "agreeableness", "neuroticism", "stability"
]

_KIND_OF = {"rewire": "small_world", "by": "homophily", "strength": "homophily"}

_SOURCE_OF = {
    "mix": "mix",
    "cards": "cards",
    "profiles": "corpus",
    **dict.fromkeys(("scores", "columns", "scale", "traits_per_card"), "big_five"),
    **dict.fromkeys(("table", "persona", "id", "activity", "weight", "labels", "where", "answers"), "table"),
}
_NEEDS = {
    "cards": {"cards": "a YAML file of persona cards. `threadsim cast` writes one"},
    "table": {
        "table": "a file with one row for each person",
        "persona": 'a template over the columns of its table, such as "You are {{ age }} years old."',
    },
    "mix": {"mix": "a list of sources, such as [{source: corpus}, {cards: trolls.yaml, share: 0.05}]"},
}

BELIEVES_ABOVE = 55
"""An agent above this position leans towards a claim at least. It counts as a believer, and passes the claim on."""


class NetworkSettings(Settings):
    """A network from a `file`, or one of a `kind` that is drawn for each seed. A path alone stands for `file`."""

    file: InputPath | None = None
    """A list of ties, or a file of GraphML, GEXF, GML or Pajek."""
    columns: Texts = ()
    """For a list whose header does not say who follows whom: the follower's column, and then those of the followed."""
    mutual: bool = False
    """For `file`: whether every tie runs both ways. In drawn networks and in files that say so they always do."""
    kind: Literal["small_world", "preferential", "homophily", "random"] | None = None
    """The kind of network to draw."""
    ties: Annotated[Count, Field(ge=2, le=1000)] = 10
    """For `kind`: how many ties an agent has on average. `small_world` and `preferential` need an even number."""
    rewire: Share = 0.1
    """For `small_world`: the share of ties that lead out of an agent's neighbourhood."""
    by: Text | None = None
    """For `homophily`: the name of a label, such as `party`, or of a claim, on which agents are for or against."""
    strength: Share = 0.8
    """For `homophily`: the share of ties that are made within an agent's own group. The rest are made with anybody."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, data: Any) -> Any:
        return {"file": data} if isinstance(data, str | Path) else data

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.file is None) == (self.kind is None):
            raise ValueError("needs exactly one of `file` and `kind`")
        if len(self.columns) == 1:
            raise ValueError("needs two `columns` or more: the follower's, and then the other's")
        for key, kind in _KIND_OF.items():
            if getattr(self, key) != type(self).model_fields[key].default and self.kind != kind:
                raise ValueError(f"has `{key}`, so it needs `kind: {kind}`")
        if self.kind == "homophily" and not self.by:
            raise ValueError("needs `by`, the label or the claim on which tied agents are alike")
        if self.kind in ("small_world", "preferential") and self.ties % 2:
            raise ValueError(f"needs an even number of `ties`, such as {self.ties + 1}")
        return self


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
    columns: dict[ScoreName, Text] = {}
    """For `big_five`: the column of each trait whose name does not show it, such as `{extraversion: sEXT}`."""
    scale: tuple[float, float] | None = None
    """For `big_five`: the lowest and the highest possible score of the table, such as `[1, 5]`. Default: 1 to 7."""
    traits_per_card: Annotated[Count, Field(le=5)] | None = None
    """For `big_five`: how many of its traits a persona plays. Default: 2 in dialogues, and all elsewhere."""
    table: InputPath | None = None
    """For `table`: a CSV, Excel, parquet, SPSS, Stata or SAS file with one row for each person."""
    persona: Text | None = None
    """For `table`: a Jinja template over its columns, in the second person, such as "You are {{ age }} years old."."""
    id: Text | None = None
    """For `table`: the column that names each person. Networks and groups can use these names."""
    activity: Text | None = None
    """For `table`: the column that says how much each person writes, in any unit. Default: drawn in each seed."""
    weight: Text | None = None
    """For `table`: the column of survey weights. Results are weighted by them, or with `size` the sample is."""
    labels: Texts | None = None
    """For `table`: the columns to group agents and results by. Default: each that has 2 to 12 different values."""
    where: dict[Text, Texts] = {}
    """For `table`: keep only the rows that have one of these values in each column, such as `{finished: 1}`."""
    answers: dict[Text, Texts] = {}
    """For `table`: the worded answers of a column that a claim starts from, in order. They count as 1, 2 and so on."""
    missing: Annotated[
        dict[Text, Texts],
        BeforeValidator(lambda v: v if isinstance(v, dict) else {"all": v}, Texts | dict[Text, Texts]),
    ] = {}
    """For `table` and `scores`: the codes and words that mean no answer. A list, or lists by column and for `all`."""

    def missing_in(self, columns: Iterable[str]) -> dict[str, tuple[str, ...]]:
        """Return what means no answer in each of a table's columns. An id or a weight of 99 is no such code."""
        own = {column_name(name): values for name, values in self.missing.items()}
        exact = [column_name(name or "") for name in (self.id, self.weight)]
        return {column: own.get(column, ()) + own.get("all", ()) for column in columns if column not in exact}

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
        if self.missing and not (self.table or self.scores):
            raise ValueError("has `missing`, which belongs beside a `table` or `scores`")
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


def _on_scale(given: Any) -> Any:
    if isinstance(given, bool) or (isinstance(given, int | float) and not 0 <= given <= 100):
        raise ValueError(f"should be a position from 0 (against) to 100 (for), not {given!r}")
    return given


Position: TypeAlias = Annotated[float, BeforeValidator(_on_scale)]
