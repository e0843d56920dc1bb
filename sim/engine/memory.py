"""Makes Python look for garbage less often."""

import gc
from collections.abc import Callable

_YOUNG_OBJECTS = 50_000


def collect_seldom() -> Callable[[], None]:
    """Raise the collector's threshold, and return what puts it back.

    A tick makes many objects that live until it ends, and hardly a cycle. By default they are searched over and over.
    """
    before = gc.get_threshold()
    gc.set_threshold(_YOUNG_OBJECTS, *before[1:])
    return lambda: gc.set_threshold(*before)
