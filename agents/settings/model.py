"""The `model` section, and the form of each entry under `roles`."""

from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from storage.config.base import Count, OneOrMore, Operational, Positive, Settings, Text, Url, Whole

DEFAULT_LOCAL_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

OPENAI_URL, OPENAI_KEY = "https://api.openai.com/v1", "OPENAI_API_KEY"

Client: TypeAlias = Literal["auto", "aiohttp", "openai", "azure"]
Role: TypeAlias = Literal["writer", "attacker", "judge", "critic", "appraiser", "polarity", "coder", "stance"]


class Price(Settings):
    """What a model costs, in any one currency."""

    prompt: Annotated[float, Field(ge=0)]
    """For a million tokens read."""
    completion: Annotated[float, Field(ge=0)]
    """For a million tokens written."""

    def of(self, read: int, written: int) -> float:
        """Return the cost of some tokens."""
        return (read * self.prompt + written * self.completion) / 1e6


class ModelSettings(Settings):
    """A chat model."""

    provider: Literal["local", "openai", "plugin"] = "local"
    """`openai` for a compatible server, `local` for a model that Threadsim runs itself, or `plugin` for a function."""
    name: str = DEFAULT_LOCAL_MODEL
    """The server's name for the model; for `local`, a Hugging Face repository or a folder; or a key of `AGENTS`."""
    label: Text | None = None
    """Tells this model from another of the same name, so that they share no answers. A sweep of addresses sets it."""
    temperature: Annotated[float, Field(ge=0, le=2)] | None = 0.7
    """Sampling temperature; null sends none, as reasoning models require."""
    top_p: Annotated[float, Field(gt=0, le=1)] | None = 0.9
    """Nucleus sampling; null sends none."""
    max_tokens: Count | None = None
    """The longest comment, in tokens. Default: 256, or 56 for `local`."""
    prompt_tokens: Annotated[int, Field(ge=200)] | None = None
    """The budget of an agent's prompt, in tokens. Default: 1,500, or 320 for `local`."""
    tokenizer: str = "auto"
    """What counts tokens: `auto`, `estimate`, a tiktoken encoding, or a Hugging Face repository."""
    extra_body: dict[str, Any] = {}
    """Further fields for every request, such as `reasoning_effort`."""
    batch_size: Annotated[Count, Operational] = 8
    """For `local`: the most prompts in a batch. With 1, a fresh run repeats exactly, at about half the speed."""
    base_url: Annotated[tuple[Url, ...], OneOrMore, Field(min_length=1), Operational] = (OPENAI_URL,)
    """The server's address, up to and including `/v1`. Several servers of the same model share the load."""
    api_key_env: Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$"), Operational] = OPENAI_KEY
    """The name of the environment variable that holds the API key."""
    client: Annotated[Client, Operational] = "auto"
    """What sends requests. `auto` is the `openai` package at OpenAI and as `azure` at Azure, and else `aiohttp`."""
    concurrency: Annotated[Count, Operational] = 32
    """The most requests in flight, over all servers, actors, seeds and arms."""
    requests_per_minute: Annotated[Positive | None, Operational] = None
    """The most requests to send in a minute, counted in the same way."""
    tokens_per_minute: Annotated[Positive | None, Operational] = None
    """The most tokens, read and written, to use in a minute."""
    price: Annotated[Price | None, Operational] = None
    """What the model costs, for `budget.cost`, `--dry-run` and the run's total."""
    timeout: Annotated[Positive, Operational] = 120
    """Seconds to wait for one answer."""
    retries: Annotated[Whole, Operational] = 6
    """How often a request is sent again after a fault."""

    @model_validator(mode="after")
    def _fits_provider(self) -> Self:
        if self.provider == "openai" and "name" not in self.model_fields_set:
            raise ValueError("needs `name`, the server's name for the model")
        if self.provider == "plugin" and "name" not in self.model_fields_set:
            raise ValueError("needs `name`, the function's key in a plugin's AGENTS")
        if self.provider != "openai" and self.base_url != (OPENAI_URL,):
            raise ValueError("has a `base_url`, so it needs `provider: openai`")
        return self

    @property
    def answer_budget(self) -> int:
        """`max_tokens`, or its default for the provider."""
        return self.max_tokens or (56 if self.provider == "local" else 256)

    @property
    def prompt_budget(self) -> int:
        """`prompt_tokens`, or its default for the provider."""
        return self.prompt_tokens or (320 if self.provider == "local" else 1500)


def inherit(main: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Fill in a second model's keys from the main one's.

    A price never goes to another model, nor a key to another server.
    """
    if own.get("provider", main.get("provider", "local")) != main.get("provider", "local"):
        return own
    if own.get("name", main.get("name")) != main.get("name"):
        main = {key: value for key, value in main.items() if key != "price"}
    if own.get("base_url", main.get("base_url")) != main.get("base_url"):
        at_openai = str(own["base_url"]).rstrip("/") == OPENAI_URL
        main = {**main, "client": "auto", "api_key_env": OPENAI_KEY if at_openai else "THREADSIM_OTHER_API_KEY"}
    return {**main, **own}
