"""Reads just enough of a WGSL module to set its constants and know its needs. The browser judges it."""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from webgemm.kernels.own.source import Edit
from webgemm.model.tensors import round_up

_NAME = r"[^\W\d]\w*"
_KEYWORDS = r"\b(?:const|override|var|fn|struct|alias)\b"
_DECLARATION = re.compile(rf"\b(const|override|var|fn|struct|alias)\b\s*(<[^>;]*>)?\s*({_NAME})")
_TYPE_AND_VALUE = re.compile(r"\s*(?::\s*([^=]*?)\s*)?(?:=\s*(\S.*?)\s*)?", re.DOTALL)
_NUMBER = r"\b(0x[0-9a-fA-F]+|[0-9]+)"
_FEATURES = {
    "f16": "shader-f16",
    "subgroups": "subgroups",
    "chromium_experimental_subgroup_matrix": "chromium-experimental-subgroup-matrix",
}
_SUFFIXES = {"u32": "u", "i32": "i", "f32": "f", "f16": "h"}
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
    ast.LShift: lambda value, bits: value << min(bits, 32),
    ast.RShift: operator.rshift,
}


def _without_comments(text: str) -> str:
    """Of the same length. Block comments nest."""
    parts, depth, in_line = [], 0, False
    position = 0
    marks = re.compile(r"/\*|\*/|//|\n")
    while found := marks.search(text, position):
        mark, hidden = found[0], depth or in_line
        # Inside a block, the second stroke of `//` may begin `/*`.
        end = found.end() - ((mark == "//" and depth > 0) or (mark == "*/" and not depth))
        if mark == "\n":
            in_line = False
        elif not in_line:
            depth += (mark == "/*") - (mark == "*/" and depth > 0)
            in_line = mark == "//" and not depth
        parts.append(" " * (found.start() - position) if hidden else text[position : found.start()])
        parts.append(" " * (end - found.start()) if hidden or depth or in_line else text[found.start() : end])
        position = end
    return "".join(parts) + (" " * (len(text) - position) if depth or in_line else text[position:])


def _arguments(text: str, start: int) -> list[str]:
    """What lies between the commas of the bracket that opens at `start`."""
    opening = text[start]
    closing, depth, found, begun = {"(": ")", "<": ">"}[opening], 0, [], start + 1
    for index in range(start, len(text)):
        depth += (text[index] in (opening, "(")) - (text[index] in (closing, ")"))
        if depth == 0 or (depth == 1 and text[index] == ","):
            found.append(text[begun:index].strip())
            begun = index + 1
        if depth == 0:
            break
    return list(filter(None, found))


@dataclass(frozen=True)
class Declaration:
    kind: str
    name: str
    space: str
    """A variable's, such as `<storage, read>`."""
    attributes: str
    rest: str
    """From its name to its closing `;` or `}`."""
    start: int
    """Where `rest` is in the module."""

    def attribute(self, name: str) -> list[str]:
        found = re.search(rf"@\s*{name}\s*\(", self.attributes)
        return _arguments(self.attributes, found.end() - 1) if found else []

    @cached_property
    def parts(self) -> re.Match[str] | None:
        """Its type and its value. None if it runs into the next declaration, as when a `;` is missing."""
        return None if re.search(rf"[@{{]|{_KEYWORDS}", self.rest) else _TYPE_AND_VALUE.fullmatch(self.rest)


class Module:
    def __init__(self, text: str) -> None:
        self._code = _without_comments(text)
        self.declared = {each.name: each for each in self._declarations()}
        self._integers: dict[str, int | None] = {}

    def _declarations(self) -> Iterator[Declaration]:
        depth = start = 0
        for mark in re.finditer(r"[{};]", self._code):
            depth += (mark[0] == "{") - (mark[0] == "}")
            if depth == 0:
                if found := _DECLARATION.search(self._code, start, mark.start()):
                    before, rest = self._code[start : found.start()], self._code[found.end() : mark.start()]
                    yield Declaration(found[1], found[3], found[2] or "", before, rest, found.end())
                start = mark.end()

    @cached_property
    def well_formed(self) -> bool:
        """If not, something may have been missed, and the compiler's message will say more than ours."""
        simple = (each for each in self.declared.values() if each.kind in ("const", "override", "var"))
        return (
            all(self._code.count(pair[0]) == self._code.count(pair[1]) for pair in ("{}", "()"))
            and all(each.parts for each in simple)
            and len(self.bound) == len(re.findall(r"@\s*binding\b", self._code))
            and bool(self.entry_points)
        )

    @cached_property
    def entry_points(self) -> list[str]:
        functions = (each for each in self.declared.values() if each.kind == "fn")
        return [each.name for each in functions if re.search(r"@\s*compute\b", each.attributes)]

    @cached_property
    def constants(self) -> dict[str, Declaration]:
        return {name: each for name, each in self.declared.items() if each.kind in ("const", "override")}

    @cached_property
    def bound(self) -> dict[str, tuple[int, int]]:
        """The group and binding of each resource."""
        found = {}
        for name, each in self.declared.items():
            group, binding = (self.integer("".join(each.attribute(key))) for key in ("group", "binding"))
            if each.kind == "var" and group is not None and binding is not None:
                found[name] = group, binding
        return found

    @property
    def features(self) -> list[str]:
        enabled = re.findall(r"\w+", " ".join(re.findall(r"\benable\b([\w\s,]*);", self._code)))
        return sorted({_FEATURES[name] for name in enabled if name in _FEATURES})

    def surely_used(self, entry: str) -> set[str]:
        """What `entry` reaches, leaving out names that a function also declares for itself."""
        used, waiting = {entry}, [entry]
        while waiting:
            if (function := self.declared.get(waiting.pop())) and function.kind == "fn":
                body = re.sub(r"\.\s*\w+", "", function.rest)
                local = re.findall(
                    rf"\b(?:let|const|var)\b\s*(?:<[^>;]*>)?\s*({_NAME})|\b({_NAME})\s*:", body
                )
                names = set(re.findall(rf"\b{_NAME}", body)).difference(used, *local)
                used |= names
                waiting += names
        return used

    def at_start_of(self, function: str, statements: str) -> Edit:
        start = self._code.index("{", self.declared[function].start) + 1
        return Edit(start, start, statements)

    def _scalar_type(self, name: str, seen: frozenset[str] = frozenset()) -> str | None:
        """None for an abstract number."""
        if name in seen or name not in self.constants or not (parts := self.constants[name].parts):
            return None
        if parts[1]:
            return parts[1]
        for word in re.findall(r"[\w.]+", parts[2] or ""):
            if word in (*_SUFFIXES, "bool", "true", "false"):
                return "bool" if word in ("true", "false") else word
            if suffix := re.fullmatch(rf"{_NUMBER}([ui])|[0-9.][0-9.e]*([fh])", word):
                return next(kind for kind, letter in _SUFFIXES.items() if letter == (suffix[2] or suffix[3]))
            if re.fullmatch(r"[0-9]*\.[0-9]*", word):
                return "abstract-float"
            if inherited := self._scalar_type(word, seen | {name}):
                return inherited
        return None

    def setting(self, name: str, value: object) -> list[Edit]:
        """Gives a constant this value, and keeps its type. A string is WGSL already."""
        constant = self.constants.get(name)
        if constant is None or (parts := constant.parts) is None:
            return []
        kind = self._scalar_type(name)
        if isinstance(value, str):
            text = value
        elif kind == "bool" or (isinstance(value, bool) and not parts[1] and kind is None):
            text = str(bool(value)).lower()
        else:
            whole = isinstance(value, int | float) and value == int(value) and kind != "abstract-float"
            number = float(value) if isinstance(value, int | float) else math.nan
            text = repr(int(number) if whole else number)
            suffixed = not parts[1] or re.fullmatch(r"[0-9.]+[uifh]", parts[2] or "")
            text += _SUFFIXES.get(kind or "", "") if suffixed else ""
        if parts[2] is None:
            end = constant.start + len(constant.rest.rstrip())
            return [Edit(end, end, f" = {text}")]
        return [Edit(constant.start + parts.start(2), constant.start + parts.end(2), text)]

    def integer(self, expression: str) -> int | None:
        """None if it is more than sums and products of whole constants."""

        def value(node: ast.expr) -> int:
            match node:
                case ast.Constant(int(number)):
                    return number
                case ast.Name("true" | "false" as word):
                    return word == "true"
                case ast.Name(name) if (parts := self.constants[name].parts) and parts[2]:
                    if (named := self.integer(parts[2])) is not None:
                        return named
                case ast.BinOp(left, sign, right):
                    return _OPERATORS[type(sign)](value(left), value(right)) % 2**32
                case ast.Call(ast.Name("u32" | "i32"), [argument]):
                    return value(argument)
            raise ValueError(expression)

        if expression not in self._integers:
            self._integers[expression] = None
            plain = re.sub(rf"{_NUMBER}[ui]\b", r"\1", " ".join(expression.split()))
            try:
                self._integers[expression] = value(ast.parse(plain, mode="eval").body)
            except (SyntaxError, ValueError, KeyError, ZeroDivisionError, RecursionError, MemoryError):
                return None
        return self._integers[expression]

    def workgroup_size(self, entry: str) -> list[int]:
        """With 1 for a side that cannot be worked out."""
        sides = self.declared[entry].attribute("workgroup_size") if entry in self.declared else []
        return [*(self.integer(side) or 1 for side in sides), 1, 1, 1][:3]

    def _bytes(self, kind: str) -> int:
        """Of scalars, vectors and arrays of them; 0 for any other type."""
        if array := re.match(r"array\s*<", kind):
            element, *count = _arguments(kind, array.end() - 1) or [""]
            return self._bytes(element) * (self.integer("".join(count)) or 0)
        vector = re.fullmatch(r"vec([234])\s*(?:<\s*(\w+)\s*>|([fhiu]))", kind)
        scalar = (vector[2] or vector[3]) if vector else kind
        size = 2 if scalar in ("f16", "h") else 4 * (scalar in (*_SUFFIXES, *_SUFFIXES.values()))
        return size * (round_up(int(vector[1]), 2) if vector else 1)

    def shared_bytes(self, entry: str) -> int:
        """At least this much."""
        used = filter(None, map(self.declared.get, self.surely_used(entry)))
        kinds = [each.parts[1] or "" for each in used if "workgroup" in each.space and each.parts]
        return sum(round_up(self._bytes(kind), 16) for kind in kinds if kind.count("<") < 16)
