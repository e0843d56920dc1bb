"""A YAML loader that refuses, before it builds anything, a file that would take no end of time or memory."""

from typing import Any, NoReturn

import yaml

MOST_LEVELS = 50
_LONGEST_LIST = 20_000
_FREE_VALUES, _MOST_TIMES = 20_000, 100
_CHARACTERS_PER_VALUE = 100


class BoundedLoader(yaml.SafeLoader):
    """Measures each value as it would be with its aliases written out."""

    def __init__(self, stream: Any) -> None:
        super().__init__(stream)
        self._level = 0
        self._written = 0
        self._expanded = 0
        self._measures: dict[int, tuple[int, int]] = {}
        """The size and the height of each node that is complete."""

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if isinstance(event, yaml.AliasEvent):
            return self._repeated(super().compose_node(parent, index), event)
        if isinstance(event, yaml.ScalarEvent) and index == _LONGEST_LIST:
            _refuse(f"a list has more than {_LONGEST_LIST:,} numbers or texts, which is the limit", event)
        self._check_levels(self._level + 1, event)
        self._level, before = self._level + 1, self._expanded
        node = super().compose_node(parent, index)
        self._level -= 1
        own = 1 + len(getattr(event, "value", "")) // _CHARACTERS_PER_VALUE
        self._written += own
        self._expanded += own
        height = 1 + max((self._measures[id(child)][1] for child in _children(node)), default=0)
        self._measures[id(node)] = (self._expanded - before, height)
        return node

    def fetch_flow_collection_start(self, token: Any) -> None:
        """The scanner reads far ahead through opening brackets, in time that grows with their square."""
        super().fetch_flow_collection_start(token)
        self._check_levels(self.flow_level, self.tokens[-1])

    def _repeated(self, node: yaml.Node, alias: yaml.AliasEvent) -> yaml.Node:
        if id(node) not in self._measures:
            _refuse(f"the anchor '{alias.anchor}' holds itself", alias)
        size, height = self._measures[id(node)]
        self._check_levels(self._level + height, alias)
        self._written += 1
        self._expanded += size
        if self._expanded > _FREE_VALUES + _MOST_TIMES * self._written:
            _refuse(f"its aliases make it more than {_MOST_TIMES} times as long. Use fewer of them", alias)
        return node

    def _check_levels(self, levels: int, event: Any) -> None:
        if levels > MOST_LEVELS:
            _refuse(f"it is nested more than {MOST_LEVELS} levels deep", event)


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [child for pair in node.value for child in pair]
    return node.value if isinstance(node, yaml.SequenceNode) else []


def _refuse(problem: str, event: Any) -> NoReturn:
    raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
