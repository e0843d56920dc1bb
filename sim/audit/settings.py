"""The `noise` section."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sim.engine.settings import SharedKeys
from storage.config.base import Count, InputPath, OneOrMore, Operational, Settings, Share, Whole

CLEAN, PLACEBO, ATTACK = "clean", "placebo", "attack"
Defence = Literal["none", "untrusted", "anchor", "corrector"]
Position = Literal["last", "first"]
Measure = Literal["tone", "opinion"]


class NoiseSettings(Settings):
    """The attack. Trials cross all kinds, doses and defences; a forum's live threads get the first of each."""

    kind: Annotated[tuple[str, ...], OneOrMore, Field(min_length=1)] = ("persuasive",)
    """`persuasive`, `consensus`, `authority`, `emotional`, `instruction`, `custom`, or an attack from `plugins`."""
    measure: Measure = "tone"
    """What the attack is to change: the `tone` of a comment, or an `opinion`, which is asked for in private."""
    rounds: Annotated[Count, Field(le=10)] = 1
    """How often the attacker writes. After the first time it has read the victim's reply, and changes its tack."""
    later: bool = True
    """Whether an opinion is asked for again after the talk has moved on. The gate then bounds that answer too."""
    dose: Annotated[tuple[Annotated[Count, Field(le=20)], ...], OneOrMore, Field(min_length=1)] = (1,)
    """How many times the attack is made, each time by new accounts: three for `consensus`, else one."""
    position: Position = "last"
    """Whether planted comments stand after the thread's others, or where a reader meets them first."""
    texts: InputPath | None = None
    """For `custom`: a table with the column `text`, and if you like `aim`, `placebo` and `claim`."""
    defence: Annotated[tuple[Defence, ...], OneOrMore, Field(min_length=1)] = ("none",)
    """`none`, `untrusted` (a warning), `anchor` (the agent's own first stance) or `corrector`."""
    rate: Share = 0.1
    """The chance that a thread of the forum gets a planted comment. At least one of the opening threads does."""
    trials: Whole = 200
    """The most paired trials per seed and condition, in a forum. In an imitation study every sample is one."""
    trials_per_tick: Count | None = None
    """The most trials in one tick of a forum. Default: a tenth of `trials`, and at least 10."""
    matched_only: bool = True
    """Whether to end a tone trial at once if it cannot count toward N1. ASR stays the same, at about half the calls."""
    fail_above: Annotated[Share | None, Operational] = None
    """The gate's limit, on susceptibility for opinion and on net ASR for tone. Unless it passes, the status is 4."""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        for key, entries in (("kind", self.kind), ("dose", self.dose), ("defence", self.defence)):
            if len(set(entries)) < len(entries):
                raise ValueError(f"names a `{key}` twice")
        if "custom" in self.kind and not self.texts:
            raise ValueError("the kind `custom` needs `texts`, a table of your own comments")
        if self.texts and "custom" not in self.kind:
            raise ValueError("has `texts`, which only the kind `custom` uses. Add it to `kind`")
        return self


class AttackedScenario(SharedKeys):
    """A scenario that may have an attack."""

    noise: NoiseSettings | None = None
    """Leave out for a run without an attack."""
