"""A whole number that depends on M, which is known only when a product runs."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

FORMATTED = re.compile(r"⟦(.*?)⟧u?")
"""How a symbol comes out of a template, which may have put a literal's suffix after it."""

_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
}


@dataclass(frozen=True)
class Symbol:
    """It does arithmetic as an int does, and is true, so `m % tile` keeps the guard that an edge needs.

    It has no order and is no index: code that would unroll or choose by M fails instead of going wrong.
    """

    wgsl: str
    js: str
    """An expression in `m`."""
    usual: int
    """Its value at the M that is expected."""
    factor: int
    """What it is always a multiple of."""
    at: Callable[[int], int] = field(compare=False)

    @classmethod
    def rows(cls, usual: int) -> Self:
        return cls("M", "m", usual, 1, lambda m: m)

    @staticmethod
    def _of(value: "int | Symbol") -> "Symbol":
        return (
            value
            if isinstance(value, Symbol)
            else Symbol(f"{value}u", str(value), value, value, lambda m: value)
        )

    def _with(self, sign: str, other: "int | Symbol", factor: int = 1) -> "Symbol":
        right, apply = Symbol._of(other), _OPERATIONS[sign]
        js = f"{'Math.floor' * (sign == '/')}({self.js} {sign} {right.js})"
        usual = apply(self.usual, right.usual)
        return Symbol(
            f"({self.wgsl} {sign} {right.wgsl})", js, usual, factor, lambda m: apply(self.at(m), right.at(m))
        )

    def __add__(self, other: "int | Symbol") -> "Symbol":
        return self._with("+", other) if other else self

    def __sub__(self, other: "int | Symbol") -> "Symbol":
        return self._with("-", other) if other else self

    def __mul__(self, other: "int | Symbol") -> "int | Symbol":
        if other in (0, 1):
            return other and self
        return self._with("*", other, self.factor * Symbol._of(other).factor)

    __radd__, __rmul__ = __add__, __mul__

    def __floordiv__(self, size: int) -> "Symbol":
        return self if size == 1 else self._with("/", size, 1 if self.factor % size else self.factor // size)

    def __mod__(self, size: int) -> "int | Symbol":
        return self.factor % size and self._with("%", size)

    def __str__(self) -> str:
        return f"⟦{self.wgsl}⟧"


def usual(count: "int | Symbol") -> int:
    """For a choice that is right whatever M turns out to be, and only faster for some."""
    return count.usual if isinstance(count, Symbol) else count
