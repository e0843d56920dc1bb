"""The `embeddings` and `polarity` sections."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from agents.settings.model import OPENAI_KEY, OPENAI_URL, Client, Price
from storage.config.base import Operational, Settings, Text, Url, existing


class EmbeddingPrice(Price):
    """What an embedding model costs."""

    completion: Annotated[float, Field(ge=0)] = 0
    """It writes no tokens, so this may be left out."""


class EmbeddingSettings(Settings):
    """What turns texts into vectors, for retrieval."""

    provider: Literal["local", "openai"] = "local"
    """`local` runs an ONNX model; `openai` asks a server's `/embeddings`."""
    name: str = "Xenova/all-MiniLM-L6-v2"
    """A Hugging Face repository with `onnx/model_quantized.onnx`, or the server's name for the model."""
    static: str | None = "sentence-transformers/all-MiniLM-L6-v2"
    """An encoder whose word vectors, summed, find examples, cases and memories. With null, the model `name` does that,
    better and far more slowly. Default: null if you give `name` or `provider`."""
    label: Text | None = None
    """Tells this model from another of the same name, so that they share no answers. A sweep of addresses sets it."""
    base_url: Annotated[Url, Operational] = OPENAI_URL
    """The server's address."""
    api_key_env: Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$"), Operational] = OPENAI_KEY
    """The name of the environment variable that holds the API key."""
    client: Annotated[Client, Operational] = "auto"
    """What sends requests. `auto` is the `openai` package at OpenAI and as `azure` at Azure, and else `aiohttp`."""
    price: Annotated[EmbeddingPrice | None, Operational] = None
    """What a served model costs, for `budget.cost` and the run's total."""

    @model_validator(mode="before")
    @classmethod
    def _chosen_model_does_all(cls, data: Any) -> Any:
        return {"static": None, **data} if isinstance(data, dict) and data.keys() & {"name", "provider"} else data

    @property
    def title(self) -> str:
        """What the journal and the budget call the model, which may share its name with a chat model."""
        return f"{self.name} (embeddings)"


class PolaritySettings(Settings):
    """The instrument that labels texts. `threadsim calibrate` scores one on labelled rows."""

    instrument: Literal["vader", "classifier", "judge", "fitted"] = "vader"
    """`vader`, a lexicon for English; `classifier`, from Hugging Face; `judge`, the role `polarity`; or `fitted`."""
    name: str | Path | None = None
    """A classifier of sentiment, agreement or entailment; or for `fitted`, the file from `calibrate --fit`."""
    measure: Literal["tone", "stance"] = "tone"
    """`tone` is positive, neutral or negative; `stance` toward the parent is agree, neutral or disagree."""

    @field_validator("name")
    @classmethod
    def _a_file_if_fitted(cls, name: str | Path | None, info: ValidationInfo) -> str | Path | None:
        """As a path, it is found beside the scenario, and its content is part of the run's identity."""
        if name and info.data.get("instrument") == "fitted":
            return existing(Path(name), info)
        return name and str(name)

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.instrument == "fitted" and not self.name:
            raise ValueError("the instrument `fitted` needs `name`, the file that `threadsim calibrate --fit` wrote")
        if self.instrument == "classifier" and not self.name:
            raise ValueError("the instrument `classifier` needs `name`, a Hugging Face repository or a folder")
        if self.instrument in ("vader", "judge") and self.name:
            raise ValueError("`name` is for `classifier` and `fitted`. Name a judge's model under roles.polarity")
        if self.instrument == "vader" and self.measure == "stance":
            raise ValueError("`vader` cannot measure stance. Choose the instrument `classifier` or `judge`")
        return self

    def title(self, judge: str) -> str:
        """Return what results call the instrument, given the name of the role `polarity`'s model."""
        model = judge if self.instrument == "judge" else self.name.name if isinstance(self.name, Path) else self.name
        return " ".join(filter(None, ("stance" if self.measure == "stance" else None, self.instrument, model)))
