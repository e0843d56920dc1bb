"""The section `analysis`."""

from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator

from storage.config.base import Label, Settings, Text, Texts


def _pair(given: Any) -> Any:
    if not isinstance(given, list | tuple) or len(given) != 2 or given[0] == given[1]:
        raise ValueError("should be a pair of two different names. Write the list as [[label, rumour]]")
    return given


Pair: TypeAlias = Annotated[tuple[Label, Label], BeforeValidator(_pair)]


class AnalysisSettings(Settings):
    """What is made of a forum's tables. It may be changed on a finished run."""

    contrasts: tuple[Pair, ...] = ()
    """Pairs of arms, or of a sweep's variants. Each gives the first less the second, in the same seed."""
    by: Texts = ()
    """Agents' labels, such as `party`, or values, such as `party=Green`. Results are also given for each value."""
    primary: Text | None = None
    """The metric that the study is about. It is told first, and other differences are corrected for their number."""
