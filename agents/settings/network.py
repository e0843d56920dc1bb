"""The section `population.network`."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from storage.config.base import Count, InputPath, Settings, Share, Text

_KIND_OF = {"rewire": "small_world", "by": "homophily", "strength": "homophily"}


class NetworkSettings(Settings):
    """A network from a `file`, or one of a `kind` that is drawn for each seed. A path alone stands for `file`."""

    file: InputPath | None = None
    """GraphML, or a table of two columns in which the first account follows the second."""
    mutual: bool = False
    """For `file`: whether every tie runs both ways. In drawn networks and in undirected GraphML they always do."""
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
        for key, kind in _KIND_OF.items():
            if getattr(self, key) != type(self).model_fields[key].default and self.kind != kind:
                raise ValueError(f"has `{key}`, so it needs `kind: {kind}`")
        if self.kind == "homophily" and not self.by:
            raise ValueError("needs `by`, the label or the claim on which tied agents are alike")
        if self.kind in ("small_world", "preferential") and self.ties % 2:
            raise ValueError(f"needs an even number of `ties`, such as {self.ties + 1}")
        return self
