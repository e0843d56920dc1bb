"""The `embeddings` and `polarity` sections."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from storage.config.base import Operational, Settings, Url, existing


class EmbeddingSettings(Settings):
    """What turns texts into vectors, for retrieval."""

    provider: Literal["local", "openai"] = "local"
    """`local` runs an ONNX model; `openai` asks a server's `/embeddings`."""
    name: str = "Xenova/all-MiniLM-L6-v2"
    """A Hugging Face repository with `onnx/model_quantized.onnx`, or the server's name for the model."""
    base_url: Annotated[Url, Operational] = "https://api.openai.com/v1"
    """The server's address."""
    api_key_env: Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$"), Operational] = "OPENAI_API_KEY"
    """The name of the environment variable that holds the API key."""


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
