"""M, N and K as values with names. Arithmetic on them gives expressions, which templates write out as WGSL.

Code that branches on a size goes by its value at the shape in hand, and the test is noted. A rendering is
right for every shape that passes the tests: its *class*.
"""

import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partialmethod
from typing import Any, Literal

from webgemm.model import Operation

Tree = int | str | tuple["Tree", str, "Tree"]
"""A number, a name, or two trees and the sign between them."""
Head = Literal["const", "override", "uniform"]

_OPERATIONS: dict[str, Callable[[int, int], Any]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv, "%": operator.mod},
    **{"==": operator.eq, "!=": operator.ne, "<": operator.lt, ">=": operator.ge},
}
_OPPOSITE = {"==": "!=", "<": ">="}


def evaluated(tree: Tree, op: Operation) -> Any:
    if isinstance(tree, tuple):
        return _OPERATIONS[tree[1]](evaluated(tree[0], op), evaluated(tree[2], op))
    return getattr(op, tree.lower()) if isinstance(tree, str) else tree


def javascript(tree: Tree) -> str:
    """An expression in the names, in lower case."""
    if isinstance(tree, tuple):
        return f"{'Math.floor' * (tree[1] == '/')}({javascript(tree[0])}{tree[1]}{javascript(tree[2])})"
    return str(tree).lower()


def _wgsl(tree: Tree, names: Mapping[Tree, str], loosest: str = "") -> str:
    """In brackets, unless its sign is among the `loosest` that its place allows."""
    if not isinstance(tree, tuple) or tree in names:
        return f"{tree}u" if isinstance(tree, int) else names.get(tree, str(tree))
    left, sign, right = tree
    before, after = ("+-*/%", "*/%") if sign in "+-" else ("*/%", "")
    text = f"{_wgsl(left, names, before)} {sign} {_wgsl(right, names, after)}"
    return text if sign in loosest else f"({text})"


class Sizes:
    """One rendering's sizes: how the head of a shader gives each, and what has been named and tested."""

    open = False

    def __init__(self, op: Operation, heads: Mapping[str, Head] = {}) -> None:
        self.shape = op
        self.multiples: Mapping[Tree, int] = {}
        self.heads: dict[str, Head] = {name: heads.get(name, "const") for name in "MNK"}
        self.uniforms = [name for name, head in self.heads.items() if head == "uniform"]
        self.op = op.model_copy(update={name.lower(): Size(self, name) for name in self.heads})
        self.tests: dict[Tree, None] = {}
        self.begin_pass()

    def begin_pass(self) -> None:
        self.names: dict[Tree, str] = {}
        self._in_main = [f"_ = {name};" for name in self.uniforms]  # or the layout might leave it out

    def bindings(self, own: Sequence[str], companions: Sequence[str]) -> list[str]:
        return [*own, *companions, *self.uniforms]

    def head(self, bindings: Sequence[str]) -> str:
        forms = {
            "const": "const {name} = {value}u;",
            "override": "override {name}: u32;",
            "uniform": "@group(0) @binding({place}) var<uniform> {name}: u32;",
        }
        places = {name: place for place, name in enumerate(bindings)}
        return "\n".join(
            forms[head].format(name=name, value=evaluated(name, self.shape), place=places.get(name))
            for name, head in self.heads.items()
        )

    def heads_of(self, tree: Tree) -> Collection[Head]:
        if isinstance(tree, tuple):
            return {*self.heads_of(tree[0]), *self.heads_of(tree[2])}
        return [self.heads[tree]] if isinstance(tree, str) else []

    def declare(self, name: str, count: "int | Size", about: str = "") -> str:
        """A name that `main` may use. One that depends on a uniform can be declared only there."""
        tree = tree_of(count)
        line = f"{name} = {_wgsl(tree, self.names, '+-*/%')};{about and ' // '}{about}"
        if "uniform" in self.heads_of(tree):
            self._in_main.append(f"let {line}")
            return ""
        if isinstance(tree, tuple):
            self.names.setdefault(tree, name)
        return f"{'override' if 'override' in self.heads_of(tree) else 'const'} {line}"

    def in_main(self) -> str:
        return "\n".join(self._in_main)


class OpenSizes(Sizes):
    """For the library. The batch, the split of K, alpha and beta come with the call too, all in one uniform.

    Templates write a size by its bare name. Whoever joins the shader puts the uniform's field in its place,
    or leaves it to mean the override. The class starts as the shapes that have the given `multiples`.
    """

    open = True
    OVERRIDES = ("N", "K", "BATCH", "SPLIT")
    COUNTS = ("M", *OVERRIDES, "A_EVERY", "A_COUNT", "B_EVERY", "B_COUNT")
    FACTORS = ("ALPHA", "BETA")

    def __init__(self, op: Operation, multiples: Mapping[Tree, int]) -> None:
        super().__init__(op.but(batch=2).model_copy(update={"split": 2}))
        self.multiples, self.uniforms = multiples, ["call"]
        self.heads = dict.fromkeys(self.COUNTS, "uniform")
        self.op = self.op.model_copy(update={"batch": Size(self, "BATCH")})

    def bindings(self, own: Sequence[str], companions: Sequence[str]) -> list[str]:
        """Those that an operation may lack come last."""
        return [*own, *self.uniforms, *companions]

    def head(self, bindings: Sequence[str]) -> str:
        fields = [f"{n}: u32" for n in self.COUNTS] + [f"{n}: f32" for n in self.FACTORS]
        return "\n".join(
            [
                f"struct Call {{ {', '.join(fields).lower()} }}",
                *(f"override {name} = 1u;" for name in self.OVERRIDES),
                f"@group(0) @binding({bindings.index('call')}) var<uniform> call: Call;",
            ]
        )

    @property
    def conditions(self) -> list[Tree]:
        """The tests that bound the class. Code for more than so many products, parts or turns suits fewer."""

        def only_counts(left: Tree, sign: str, right: Tree) -> bool:
            return (sign == "<" and isinstance(left, int)) or (sign, right) == ("!=", 1)

        return [test for test in self.tests if not (isinstance(test, tuple) and only_counts(*test))]


@dataclass(frozen=True, eq=False)
class Size:
    """Does arithmetic as an int does. Using it as an index, or as text, narrows the class to its value."""

    sizes: Sizes
    tree: Tree

    @property
    def value(self) -> int:
        return int(evaluated(self.tree, self.sizes.shape))

    @property
    def comes_with_the_call(self) -> bool:
        return "uniform" in self.sizes.heads_of(self.tree)

    @property
    def _factored(self) -> tuple[Tree, int]:
        """As a tree times a number."""
        match self.tree:
            case (rest, "*", int(factor)):
                return rest, factor
        return self.tree, 1

    def _with(self, sign: str, other: "int | Size") -> "Size":
        same = tree_of(other) == (0 if sign in "+-" else 1)
        return self if same else Size(self.sizes, (self.tree, sign, tree_of(other)))

    def _under(self, sign: str, other: int) -> "Size":
        return Size(self.sizes, (other, sign, self.tree))

    __add__ = __radd__ = partialmethod(_with, "+")
    __sub__ = partialmethod(_with, "-")
    __rfloordiv__ = partialmethod(_under, "/")

    def __mul__(self, other: "int | Size") -> "int | Size":
        rest, factor = self._factored
        if isinstance(other, int):
            return other and Size(self.sizes, rest)._with("*", factor * other)
        return Size(self.sizes, (rest, "*", other._factored[0])) * (factor * other._factored[1])

    __rmul__ = __mul__

    def __floordiv__(self, other: "int | Size") -> "int | Size":
        rest, factor = self._factored
        if isinstance(other, int) and factor % other == 0:
            return Size(self.sizes, rest) * (factor // other)
        if isinstance(other, int) and other % factor == 0:
            return Size(self.sizes, rest)._with("/", other // factor)
        return self._with("/", other)

    def __mod__(self, other: "int | Size") -> "int | Size":
        rest, factor = self._factored
        factor *= self.sizes.multiples.get(rest, 1)
        whole = factor % other == 0 if isinstance(other, int) else other.tree == self.tree
        return 0 if whole else self._with("%", other)

    def _test(self, sign: str, other: Any, turned: bool = False, negated: bool = False) -> bool:
        left, right = (tree_of(other), self.tree) if turned else (self.tree, tree_of(other))
        passed = bool(evaluated((left, sign, right), self.sizes.shape))
        self.sizes.tests[left, sign if passed else _OPPOSITE[sign], right] = None
        return passed != negated

    __lt__ = partialmethod(_test, "<")
    __ge__ = partialmethod(_test, "<", negated=True)
    __gt__ = partialmethod(_test, "<", turned=True)
    __le__ = partialmethod(_test, "<", turned=True, negated=True)

    def __eq__(self, other: object) -> bool:
        return not self if tree_of(other) == 0 else self._test("==", other)

    def __bool__(self) -> bool:
        """What is written for an edge, or for anything else that may be there, is right without it too."""
        return self.comes_with_the_call or self.value > 0 or not self._test("==", 0)

    def __index__(self) -> int:
        self._test("==", self.value)
        return self.value

    def __str__(self) -> str:
        return str(int(self))

    def __hash__(self) -> int:
        return id(self)


def tree_of(count: Any) -> Tree:
    return count.tree if isinstance(count, Size) else int(count)


def u(count: int | Size) -> str:
    """The WGSL for a count, which may stand anywhere in an expression."""
    return _wgsl(tree_of(count), count.sizes.names if isinstance(count, Size) else {})


def comes_with_the_call(count: int | Size) -> bool:
    return isinstance(count, Size) and count.comes_with_the_call


def usual(count: Any) -> Any:
    """For a choice that is right at any size, and only faster at some."""
    return count.value if comes_with_the_call(count) else count


def kept_within(count: Any, most: int) -> bool:
    """For what a product can do without, so only a yes narrows the class. Open sizes always get one."""
    if isinstance(count, Size) and count.sizes.open:
        count.sizes.tests[most, ">=", count.tree] = None
        return True
    return bool(usual(count) <= most and count <= most)
