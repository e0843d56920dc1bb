"""The `codes` section: the researcher's own categories, and what gives each to a text."""

from typing import Annotated, Any, Self, TypeAlias

from pydantic import BeforeValidator, StringConstraints, model_validator

from storage.config.base import InputPath, Settings, Text, Texts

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


CodeName: TypeAlias = Annotated[str, StringConstraints(pattern=r"^\w[\w-]*$")]
Codes: TypeAlias = dict[CodeName, CodeSettings]


def code_and_label(reference: str) -> tuple[str, str]:
    """Split `NAME=LABEL`, as rules and feeds name a code. A name alone means `yes`."""
    name, _, label = reference.partition("=")
    return name.strip(), label.strip() or YES
