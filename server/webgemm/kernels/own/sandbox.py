"""Jinja for what users write: it reaches no Python object, and a runaway loop or string ends in an error."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import jinja2
from jinja2 import meta, nodes
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment
from jinja2.visitor import NodeTransformer

from webgemm.errors import InputError, choose, quoted

MAX_TEXT = 2**20
MAX_STEPS = 200_000
_CHARACTERS_A_STEP = 256
_MOST_BITS = 128
# Each makes as much as one of its arguments asks for.
_LAVISH_FILTERS = ("batch", "center", "slice", "wordwrap")
_LAVISH_METHODS = ("center", "ljust", "rjust", "zfill", "expandtabs")

_steps_left: ContextVar[int] = ContextVar("steps_left", default=MAX_STEPS)


@contextmanager
def budget() -> Iterator[None]:
    token = _steps_left.set(MAX_STEPS)
    try:
        yield
    finally:
        _steps_left.reset(token)


def _require_small(size: int, bits: int = 0) -> None:
    if size > MAX_TEXT or bits > _MOST_BITS:
        raise OverflowError(f"it makes a value of over {MAX_TEXT:,} characters or {_MOST_BITS} bits")


def _size(value: object) -> int:
    return len(value) if isinstance(value, str | list | tuple) else 0


def _paid(value: Any) -> Any:
    _require_small(_size(value), value.bit_length() if isinstance(value, int) else 0)
    _steps_left.set(_steps_left.get() - 1 - _size(value) // _CHARACTERS_A_STEP)
    if _steps_left.get() < 0:
        raise OverflowError(f"it takes more than {MAX_STEPS:,} steps")
    return value


def _paid_each(items: Iterable[Any]) -> Iterator[Any]:
    return map(_paid, items)


def _metered(function: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(function)(lambda *args, **options: _paid(function(*args, **options)))


def _through(name: str, node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


class _Meter(NodeTransformer):
    """Loops and `~` are the two kinds of work that the sandbox has no hook for."""

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        node.iter = _through("paid_each", node.iter)
        return node

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        return _through("paid", self.generic_visit(node))


class Sandbox(SandboxedEnvironment):
    intercepted_binops = frozenset(["+", "*", "**", "%"])

    def __init__(self, files: Mapping[str, str] | None = None) -> None:
        super().__init__(
            loader=jinja2.DictLoader(files or {}),
            undefined=jinja2.StrictUndefined,
            keep_trailing_newline=True,
            optimized=False,
            finalize=_paid,
        )
        self.filters = {name: _metered(f) for name, f in self.filters.items() if name not in _LAVISH_FILTERS}
        self.filters |= {"paid": _paid, "paid_each": _paid_each}
        del self.globals["lipsum"]
        self.globals.update(ceil=math.ceil, floor=math.floor, min=min, max=max)

    def rewrite(self, tree: nodes.Template, name: str | None) -> None:
        _Meter().visit(tree)

    def compile(self, source: Any, name: str | None = None, *args: Any, **options: Any) -> Any:
        tree = self.parse(source, name, name) if isinstance(source, str) else source
        self.rewrite(tree, name)
        tree.set_environment(self)
        return super().compile(tree, name, name)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        return attr not in _LAVISH_METHODS and super().is_safe_attribute(obj, attr, value)

    def call(self, context: Context, function: Any, /, *args: Any, **options: Any) -> Any:
        _paid(None)
        return _paid(super().call(context, function, *args, **options))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" and isinstance(right, int):
            _require_small(0, right)
        for sequence, count in ((left, right), (right, left)):
            if operator == "*" and isinstance(sequence, Sized) and isinstance(count, int):
                _require_small(len(sequence) * count)
        return _paid(super().call_binop(context, operator, left, right))


_SANDBOX = Sandbox()


class Formula:
    """An expression of a manifest. `key` names it in errors."""

    def __init__(self, key: str, text: str, known: Iterable[str]) -> None:
        self.text = text.strip()
        self._title = f"{key}, {quoted(self.text)},"
        try:
            self._evaluate = _SANDBOX.compile_expression(text, undefined_to_none=False)
            self.names = frozenset(meta.find_undeclared_variables(_SANDBOX.parse(f"{{{{ ({text}) }}}}")))
        except (jinja2.TemplateSyntaxError, RecursionError, SyntaxError, ValueError) as error:
            hint = "; write and, or and not for &&, || and !" * any(s in text for s in ("&&", "||", "!("))
            raise InputError(f"{self._title} is not an expression: {error}{hint}") from None
        known = list(known)
        for name in sorted(self.names.difference(known)):
            meant = choose(f"name in {key}", name, [*known, "ceil", "floor", "min", "max"])
            raise InputError(f"unknown name in {key} {quoted(name)}; did you mean {meant}?")

    def __call__(self, variables: Mapping[str, object]) -> Any:
        try:
            with budget():
                value = self._evaluate(variables)
                bool(value)  # An undefined value objects only when it is used.
        except Exception as error:
            raise InputError(f"{self._title} fails: {error}") from None
        return value

    def count(self, variables: Mapping[str, object]) -> int:
        value = self(variables)
        if not (isinstance(value, int | float) and 0 <= value < 2**32 and value == int(value)):
            hint = "; round it with ceil()" * isinstance(value, float)
            raise InputError(f"{self._title} is {quoted(value)}, which is not a u32{hint}")
        return int(value)
