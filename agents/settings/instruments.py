"""The sections `embeddings`, `polarity` and `codes`: what turns texts into vectors and labels."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, StringConstraints, ValidationInfo, field_validator, model_validator

from agents.settings.model import OPENAI_KEY, OPENAI_URL, Client, Price
from storage.config.base import InputPath, Operational, Settings, Text, Texts, Url, existing

YES, NO = "yes", "no"
STANCES = ("for", "against", "none")

_READY_MADE = {
    "toxicity": {"classifier": "MoritzLaurer/deberta-v3-base-zeroshot-v2.0", "hypothesis": "This comment is toxic."}
}
_FURTHER_KEYS = {
    "question": ("options", "thread"),
    "stance": ("classifier", "thread"),
    "words": (),
    "classifier": ("label", "hypothesis", "options"),
    "fitted": (),
    "function": ("options",),
}

CodeName: TypeAlias = Annotated[str, StringConstraints(pattern=r"^\w[\w-]*$")]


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


def _spelled_out(options: Any) -> Any:
    """YAML reads a bare yes and no as true and false."""
    if not isinstance(options, list | tuple):
        return options
    return [(YES if option else NO) if isinstance(option, bool) else option for option in options]


class CodeSettings(Settings):
    """One code. It has one of `question`, `stance`, `words`, `classifier`, `fitted` and `function`.

    The word `toxicity` alone stands for a ready-made classifier.
    """

    question: Text | None = None
    """A question about the text, for the model of the role `coder`."""
    stance: Text | None = None
    """A claim's name, or a statement. The labels are `for`, `against` and `none`. It may have a `classifier`."""
    words: Texts = ()
    """The label is `yes` if the text holds one of these words or phrases, in any case."""
    classifier: Text | None = None
    """A Hugging Face repository or a folder with a model for sequence classification. It needs the extra `local`."""
    fitted: InputPath | None = None
    """A file that `threadsim calibrate --fit` wrote."""
    function: Text | None = None
    """A name in a plugin's `CODES`."""
    options: Annotated[Texts, BeforeValidator(_spelled_out)] = ()
    """The labels of a question, a zero-shot classifier or a function. Default: `yes` and `no`."""
    thread: bool | None = None
    """Whether the model also sees the post's title, and what the text answers. Default: only for `stance`."""
    label: Text | None = None
    """The classifier's own label that means `yes`. Default: the code has all of its labels."""
    hypothesis: Text | None = None
    """For a zero-shot classifier, a sentence that is true of the texts with `yes`; `{}` stands for each option."""

    @model_validator(mode="before")
    @classmethod
    def _ready_made(cls, data: Any) -> Any:
        if isinstance(data, str) and data not in _READY_MADE:
            raise ValueError(f"should be `toxicity`, or keys such as {{question: {data!r:.60}}}")
        return _READY_MADE[data] if isinstance(data, str) else data

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        allowed = (self.kind, *_FURTHER_KEYS[self.kind])
        for key in (key for key, value in self if value not in (None, ()) and key not in allowed):
            raise ValueError(f"has `{self.kind}`, which does not go with `{key}`. Leave one out")
        if self.options and not 2 <= len({option.casefold() for option in self.options}) == len(self.options):
            raise ValueError("needs two or more options, all different")
        if self.label and (self.hypothesis or self.options):
            raise ValueError("has `label`, which is for a trained classifier, and keys for a zero-shot one")
        if self.hypothesis and ("{}" in self.hypothesis) != bool(self.options):
            raise ValueError("needs `{}` in its hypothesis exactly if it has `options`, to stand for each of them")
        if self.classifier and self.thread:
            raise ValueError("has `thread`, but a classifier reads the text alone. Leave one out")
        return self

    @property
    def kind(self) -> str:
        """The key that says what does the coding."""
        for key in _FURTHER_KEYS:
            if getattr(self, key):
                return key
        raise ValueError(f"needs one of {', '.join(_FURTHER_KEYS)}")


Codes: TypeAlias = dict[CodeName, CodeSettings]


def code_and_label(reference: str) -> tuple[str, str]:
    """Split `NAME=LABEL`, as rules and feeds name a code. A name alone means `yes`."""
    name, _, label = reference.partition("=")
    return name.strip(), label.strip() or YES
