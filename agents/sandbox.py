"""The sandbox for Jinja templates. A template reads the values that it is given, and reaches nothing else.

Its work is counted and not timed, so that a template which passes on one machine passes on all.
"""

import re
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import wraps
from string import Formatter
from types import BuiltinMethodType, MethodType
from typing import Any

import jinja2
from jinja2 import meta, nodes
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Cycler, Namespace
from jinja2.visitor import NodeTransformer

_LONGEST_SOURCE = 100_000
_LONGEST_TEXT = 2_000_000
_LARGEST_ARGUMENT = 100_000
_MOST_BITS = 1024
_MOST_WORK = 100_000_000  # In characters handled.
_WORK_OF_A_VALUE = 200

_WITH_METHODS = (str, int, float, Mapping, list, tuple, LoopContext, Cycler, Namespace)
_UNBOUNDED_FILTERS = ("pprint", "random", "striptags", "urlize", "wordwrap")
_WIDE_FIELD = re.compile(r"[%)][-+ #.\d]{0,9}(\d{4}|\*)|[%)][-+ #.\d]{10}")

_rendering = threading.local()


class Template:
    """A compiled template, or a `jinja2.TemplateSyntaxError`. The work of one that Threadsim ships is not counted."""

    def __init__(self, source: str, *, shipped: bool = False) -> None:
        if len(source) > _LONGEST_SOURCE:
            raise jinja2.TemplateSyntaxError(f"a template may have {_LONGEST_SOURCE:,} characters at most", 1)
        sandbox = (_Sandbox if shipped else _CountingSandbox)()
        try:
            self._tree = sandbox.parse(source)
            if not shipped:
                _Counting().visit(self._tree).set_environment(sandbox)
            self._compiled = sandbox.from_string(self._tree)
        except (RecursionError, SyntaxError, ValueError):
            raise jinja2.TemplateSyntaxError("it is nested too deeply, or has too long a number", 1) from None
        # Each render copies the globals, which is quicker from a plain dict.
        self._compiled.globals = dict(self._compiled.globals)

    @property
    def variables(self) -> list[str]:
        """The names that it reads. A name such as `range` counts, since a table's column may have it."""
        self._compiled.environment.globals.clear()
        return sorted(meta.find_undeclared_variables(self._tree))

    def render(self, values: Mapping[str, Any]) -> str:
        """Fill it in. A mistake, a reach for what it may not have, or a passed limit is a `jinja2.TemplateError`."""
        _rendering.work_left = _MOST_WORK
        try:
            text = self._compiled.render(values)
        except jinja2.TemplateError:
            raise
        except Exception as error:
            raise jinja2.TemplateRuntimeError(str(error)) from None
        _count(text)
        return text


class _Sandbox(ImmutableSandboxedEnvironment):
    def __init__(self) -> None:
        super().__init__(undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        del self.globals["lipsum"]
        self._safe: dict[tuple[type, str], bool] = {}

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        """Only plain values have methods here. Those of a path, for one, would read and write files."""
        if callable(value) and (attr == "encode" or not isinstance(obj, _WITH_METHODS)):
            return False
        if (type(obj), attr) not in self._safe:
            self._safe[type(obj), attr] = super().is_safe_attribute(obj, attr, value)
        return self._safe[type(obj), attr]


class _CountingSandbox(_Sandbox):
    """Refuses a step that could make something huge before it is taken."""

    intercepted_binops = frozenset(("*", "**", "%"))

    def __init__(self) -> None:
        super().__init__()
        self.filters = {name: _checked(own) for name, own in self.filters.items() if name not in _UNBOUNDED_FILTERS}
        # Jinja's own give 0 for what is no number.
        self.filters |= {"int": lambda value, *_: int(float(value)), "float": lambda value, *_: float(value)}
        self.filters["format"] = lambda form, *args, **kwargs: _formatted(str(form), kwargs or args)
        self.filters["counted"] = jinja2.pass_context(lambda _, value: _counted(value))
        self.finalize = lambda value: _counted(str(value))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "%" and isinstance(left, str):
            return _formatted(left, right)
        if operator == "**" and isinstance(left, int) and abs(left) > 1:
            _require(right <= _MOST_BITS, "makes too large a number")
        elif operator == "*" and (isinstance(left, Collection) or isinstance(right, Collection)):
            _require(_extent(left) * _extent(right) <= _LONGEST_TEXT, "makes too long a text or list")
        return super().call_binop(context, operator, left, right)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        given = [value for name, value in kwargs.items() if name not in ("_loop_vars", "_block_vars")]
        if isinstance(function, BuiltinMethodType | MethodType):
            _check_arguments(function.__self__, [*args, *given])
        elif str_format := getattr(function, "__wrapped__", None):
            _check_arguments(str_format.__self__, [*map(str, [*args, *given])])
        return super().call(context, function, *args, **kwargs)

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        if method := super().wrap_str_format(value):
            for _, _, form, _ in Formatter().parse(value.__self__):
                _require(not re.search(r"\d{4}|\{", form or ""), "asks for too wide a field")
        return method


class _Counting(NodeTransformer):
    """Passes the value of every expression through the filter `counted`."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        call = getattr(node, "call", None)
        node = super().generic_visit(node)
        if isinstance(node, nodes.CallBlock):
            node.call = call  # type: ignore[assignment]
        is_target = isinstance(node, nodes.NSRef | nodes.Slice) or getattr(node, "ctx", "load") != "load"
        if is_target or not isinstance(node, nodes.Expr):
            return node
        return nodes.Filter(node, "counted", [], [], None, None, lineno=node.lineno)


def _require(within_limit: bool, fault: str) -> None:
    if not within_limit:
        raise SecurityError(f"the template {fault}")


def _count(value: Any) -> int:
    """Take a value's size, with all that it holds, from the work that is left, and return that size."""
    before: int = _rendering.work_left
    _rendering.work_left -= _WORK_OF_A_VALUE
    _require(_rendering.work_left > 0, "takes too many steps")
    if isinstance(value, str | bytes):
        _require(len(value) <= _LONGEST_TEXT, "makes too long a text")
        _rendering.work_left -= len(value)
    elif isinstance(value, int):
        _require(value.bit_length() <= _MOST_BITS, "makes too large a number")
    elif isinstance(value, Namespace):
        _count(value._Namespace__attrs)
    elif isinstance(value, Collection) and not isinstance(value, jinja2.Undefined | LoopContext):
        for item in value.items() if isinstance(value, Mapping) else value:
            _count(item)
    return before - int(_rendering.work_left)


def _counted(value: Any) -> Any:
    _count(value)
    return value


def _extent(value: Any) -> int:
    """Return how many times a value can make something repeat."""
    if isinstance(value, int):
        return abs(value)
    if isinstance(value, Iterator):  # Its length shows only as it is used up.
        return _MOST_WORK // _WORK_OF_A_VALUE
    return len(value) if isinstance(value, str) else _count(value) // _WORK_OF_A_VALUE


def _check_arguments(subject: Any, arguments: list[Any]) -> None:
    """No filter or method makes more than its subject's size times its largest argument, as `replace` does."""
    numbers = [abs(argument) for argument in arguments if isinstance(argument, int)]
    _require(max(numbers, default=0) <= _LARGEST_ARGUMENT, "passes too large a number to a filter or method")
    _rendering.work_left -= sum(numbers) * _WORK_OF_A_VALUE
    largest = max(map(_extent, arguments), default=0)
    _require(isinstance(subject, int) or _extent(subject) * largest <= _MOST_WORK, "could make too long a text")


def _checked(function: Callable[..., Any]) -> Callable[..., Any]:
    subject = 1 if hasattr(function, "jinja_pass_arg") else 0

    @wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        _check_arguments(args[subject], [*args[subject + 1 :], *kwargs.values()])
        return _counted(function(*args, **kwargs))

    return checked


def _formatted(form: str, values: Any) -> str:
    _require(not _WIDE_FIELD.search(form), "asks for too wide a field")
    _require(form.count("%") * len(str(values)) <= _LONGEST_TEXT, "could make too long a text")
    return str(form % values)
