"""The `mind.ttm` section."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field, field_validator

from agents.settings.base import Count, InputPath, OneOrMore, Settings, Share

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
