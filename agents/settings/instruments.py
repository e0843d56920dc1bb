"""The `embeddings` and `polarity` sections."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from storage.config.base import Operational, Settings, Url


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

    instrument: Literal["vader", "classifier", "judge"] = "vader"
    """`vader`, a lexicon for English; `classifier`, from Hugging Face; or `judge`, the model of the role `polarity`."""
    name: str | None = None
    """The classifier's repository or folder: a model of sentiment, of agreement, or of entailment."""
    measure: Literal["tone", "stance"] = "tone"
    """`tone` is positive, neutral or negative; `stance` toward the parent is agree, neutral or disagree."""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.instrument == "classifier" and not self.name:
            raise ValueError("the instrument `classifier` needs `name`, a Hugging Face repository or a folder")
        if self.instrument != "classifier" and self.name:
            raise ValueError("`name` is for the instrument `classifier`. Name a judge's model under roles.polarity")
        if self.instrument == "vader" and self.measure == "stance":
            raise ValueError("`vader` cannot measure stance. Choose the instrument `classifier` or `judge`")
        return self

    def title(self, judge: str) -> str:
        """Return what results call the instrument, given the name of the role `polarity`'s model."""
        model = {"vader": None, "classifier": self.name, "judge": judge}[self.instrument]
        return " ".join(filter(None, ("stance" if self.measure == "stance" else None, self.instrument, model)))
