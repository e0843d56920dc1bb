"""The `embeddings` and `polarity` sections."""

from typing import Annotated, Literal

from pydantic import Field

from agents.settings.base import Operational, Settings, Url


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
    """The instrument that labels texts as positive, neutral or negative."""

    instrument: Literal["vader"] = "vader"
    """`vader`, a lexicon for English social media."""
