"""The `mind` section."""

from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import Field, field_validator, model_validator

from storage.config.base import Count, InputPath, OneOrMore, Positive, Settings, Share, Whole

StageName: TypeAlias = Literal["draft", "memory", "shorten", "plain", "style"]


class TtmSettings(Settings):
    """The voice `ttm`, Test-Time Matching."""

    stages: Annotated[tuple[StageName, ...], OneOrMore, Field(min_length=1)] = ("draft", "memory", "style")
    """What is done, in order: a styleless `draft`, the `memory` check, `shorten`, strip to `plain` words, `style`."""
    mode: Literal["simple", "parallel", "dynamic"] = "dynamic"
    """How `style` rewrites: all at once, each sentence alone, or each after the text so far."""
    until: Share = 1
    """How far into its source a character remembers, from 0 to 1. Later facts and utterances are never retrieved."""
    facts: Count = 4
    """How many facts and passages the memory check is shown."""
    utterances: Count = 3
    """How many of the character's utterances a rewrite is shown."""
    min_utterances: Count = 10
    """The fewest utterances with which `style` is tried."""
    keyword_weight: Share = 0.5
    """The weight of BM25 in retrieval; the rest goes to embeddings."""
    min_similarity: Share = 0.6
    """The cosine to the text before it, below which a rewrite has lost the meaning and is discarded."""
    personality: InputPath | None = None
    """A profile whose name, personality and background every agent uses in place of its own."""
    memory: InputPath | None = None
    """A profile whose memory every agent uses in place of its own."""
    style: InputPath | None = None
    """A profile whose habits, words and utterances every agent uses in place of its own."""

    @field_validator("stages")
    @classmethod
    def _in_a_possible_order(cls, stages: tuple[StageName, ...]) -> tuple[StageName, ...]:
        if len(set(stages)) < len(stages):
            raise ValueError("names a stage twice")
        if "draft" in stages[1:]:
            raise ValueError("can have `draft` only at its start")
        if stages[0] in ("shorten", "plain"):
            raise ValueError(f"starts with `{stages[0]}`, which needs a text. Start with `draft`, `memory` or `style`")
        return stages


class CaseSettings(Settings):
    """The agent's store of its own best responses."""

    admit: Share = 0.85
    """The PCC at or above which a response is stored."""
    take: Count = 3
    """How many cases the corrector is shown."""
    similarity_weight: Share = 0.6
    """The weight of the event's similarity in the ranking; the rest goes to the state's proximity."""
    cap: Whole = 30
    """The most cases that an agent keeps; 0 for none. The oldest case of the fullest scene goes first."""
    borrow: bool = False
    """Whether an agent also draws on the latest `cap` cases of all agents. That couples agents who never meet."""


class ReadingSettings(Settings):
    """What an agent remembers of its visits to a forum."""

    visits: Annotated[Whole, Field(le=1000)] = 50
    """How many of its latest visits it remembers, with all that it read and wrote in them; 0 for none. Assumed."""
    days: Positive = 30
    """After how many simulated days it forgets a visit. Assumed."""
    recalled: Annotated[Whole, Field(le=20)] = 2
    """The most remembered texts that a comment's prompt shows. Surveys show as many as their prompt has room for."""


class ScoringSettings(Settings):
    """How the critic's findings become scores."""

    entailed: Share = 1.0
    """An attribute that the text shows, with a quotation that is really in it."""
    unevidenced: Share = 0.25
    """An attribute that the text is said to show, without such a quotation."""
    neutral: Share = 0.25
    """An attribute that the event puts to the test, and that the text neither shows nor contradicts."""
    contradicted: Share = 0.0
    """An attribute that the text contradicts."""
    worst_weight: Share = 0.4
    """The weight in L of the worst attribute; the rest goes to the mean."""
    affect_weight: Share = 0.5
    """The weight of S against M in PCC."""
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.3
    """The temperature of the `model` critic and appraiser, unless their model's is null."""


class MindSettings(Settings):
    """How an agent takes a turn."""

    voice: Literal["zero_shot", "persona", "few_shot", "rag", "ttm"] = "rag"
    """How a draft is written: from the persona alone, or with earlier comments, seeded or the nearest.
    `ttm` drafts, checks against memory and restyles."""
    examples: Whole = 2
    """How many earlier comments `few_shot` and `rag` show."""
    ttm: TtmSettings = TtmSettings()
    adapters: InputPath | None = None
    """One method's folder that `train` wrote. Agents draft with their adapters, by default in the voice `persona`."""
    appraiser: Literal["lexical", "model", "none"] = "lexical"
    """What turns events into changes of state. With `none`, the state stays out of the prompt."""
    max_delta: Positive = 2.0
    """The most that one appraisal moves affect, meaning or strain."""
    critic: Literal["lexical", "model", "none"] = "lexical"
    """What scores a draft against the persona and its state."""
    critic_share: Share = 1.0
    """The share of drafts that the critic sees. The others are neither corrected nor stored."""
    scoring: ScoringSettings = ScoringSettings()
    corrector: bool = False
    """Whether a draft that fails is rewritten, at the cost of a further call."""
    correct_below: Share = 0.6
    """The PCC below which a draft fails."""
    corrections: Count = 1
    """The most rewrites of one draft. If none passes, the best text is kept and marked as unrepaired."""
    cases: CaseSettings = CaseSettings()
    reading: ReadingSettings = ReadingSettings()
    affect_half_life: Positive = 120
    """Simulated minutes in which affect goes halfway back to its baseline, in a forum."""
    mid_term_half_life: Positive = 2880
    """The same for meaning and strain."""
    policy: Literal["fitted", "model"] = "fitted"
    """Who picks the action in a forum: rates fitted to the corpus, or the model."""
    beliefs: Literal["fitted", "model"] = "fitted"
    """What moves a belief in a forum: a rule fitted to people, or the model, which is asked in private."""

    @model_validator(mode="before")
    @classmethod
    def _voice_of_adapters(cls, data: Any) -> Any:
        return {"voice": "persona", **data} if isinstance(data, dict) and data.get("adapters") else data

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.adapters and self.voice not in ("persona", "few_shot", "rag"):
            raise ValueError("has adapters, which need the voice `persona`, `few_shot` or `rag`")
        if self.corrector and self.critic == "none":
            raise ValueError("has a corrector, which needs a critic other than `none`")
        return self


NO_MIND = MindSettings(voice="persona", appraiser="none", critic="none")
"""For jobs that only ask a model, and so need no state, critic or embeddings."""
EMBEDDING_MIND = MindSettings(voice="ttm", appraiser="none", critic="none")
"""For jobs that also embed texts."""
