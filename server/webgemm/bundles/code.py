"""Shaders and expressions as a bundle holds them. `static/bundle/shaders.js` joins the shaders."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import product
from typing import Any

from pydantic.alias_generators import to_camel

from webgemm.kernels.sizes import Size, Tree, javascript
from webgemm.kernels.standalone import least_bytes
from webgemm.model.tensors import Tensor

Entry = dict[str, Any]

# A step takes about as much room as this many characters do, once they are compressed.
_LEAST_REPEAT = 60
_PLACES_TRIED = 40
_NUMBER, _LEADING_ZEROS = re.compile(r"([0-9]+)"), re.compile(r"(?<![0-9])0+(?=[0-9])")


class Code(str):
    """JavaScript, to be written as it is."""


def literal(value: object) -> str:
    if isinstance(value, Code):
        return value
    if isinstance(value, dict):
        return "{" + ",".join(f"{name}:{literal(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(literal, value)) + "]"
    return json.dumps(value)


def in_runs(lists: Iterable[Sequence[int]], length: int) -> Code:
    """The lists, with each distinct run of so many numbers written once."""
    runs: dict[tuple[int, ...], int] = {}
    places = [
        [runs.setdefault(tuple(each[at : at + length]), len(runs)) for at in range(0, len(each), length)]
        for each in lists
    ]
    return Code(f"(runs=>{literal(places)}.map(list=>list.flatMap(run=>runs[run])))({literal(list(runs))})")


def function(body: str) -> Code:
    return Code(f"(m,n,k,batch,split)=>{body}")


def count_of(count: int | Size) -> int | Code:
    return function(javascript(count.tree)) if isinstance(count, Size) else count


def all_hold(tests: Sequence[Tree]) -> Code:
    return function("&&".join(map(javascript, tests)) or "true")


def tensor_entry(tensor: Tensor) -> Entry:
    counts = {name: count_of(vars(tensor)[name]) for name in ("rows", "columns", "matrices", "bytes")}
    return vars(tensor) | counts | {"format": asdict(tensor.format), "least": count_of(least_bytes(tensor))}


def varied(choices: Mapping[str, Sequence[object]], make: Callable[..., object]) -> Entry:
    """What `make` gives for every combination of the fields, by those of them that change it."""
    made = {each: make(**dict(zip(choices, each, strict=True))) for each in product(*choices.values())}
    firsts = [values[0] for values in choices.values()]
    by = [i for i, x in enumerate(firsts) if any(made[(*k[:i], x, *k[i + 1 :])] != made[k] for k in made)]
    keys = {each: json.dumps(",".join(str(each[i]).lower() for i in by)) for each in made}
    return {"by": [to_camel(list(choices)[i]) for i in by], "each": {keys[k]: made[k] for k in made}}


def bare(source: str) -> str:
    """With no comment, indent or empty line."""
    return "\n".join(filter(None, (line.partition("//")[0].strip() for line in source.splitlines())))


def _differenced(source: str) -> str:
    """Each number as its change since the last line of the same words: 2d for a rise, 2d - 1 for a fall."""
    before: dict[tuple[str, ...], list[int]] = {}
    lines = []
    for line in _LEADING_ZEROS.sub(lambda zeros: "`" * len(zeros[0]), source).split("\n"):
        pieces = _NUMBER.split(line)
        words, numbers = tuple(pieces[::2]), list(map(int, pieces[1::2]))
        changes = [
            now - then for now, then in zip(numbers, before.get(words, [0] * len(numbers)), strict=True)
        ]
        before[words] = numbers
        pieces[1::2] = [str(2 * abs(change) - (change < 0)) for change in changes]
        lines.append("".join(pieces))
    return "\n".join(lines)


class Shaders:
    """Packs them without loss, so that gzip, which looks back only 32 kB, leaves half as much.

    Once their numbers are differenced, most lines of an unrolled loop are alike, and are another shader's
    too. The text, end to end, is then written as steps: so many new lines, then so many from so far back.
    """

    def __init__(self) -> None:
        self._sources: dict[str, int] = {}

    def place(self, source: str) -> int:
        return self._sources.setdefault(source, len(self._sources))

    def whole(self) -> Entry:
        lines = "\n\n".join(map(_differenced, self._sources)).split("\n")
        starts: dict[tuple[str, ...], list[int]] = defaultdict(list)
        new: list[str] = []
        steps: list[int] = []
        at = taken = back = 0

        def shared(start: int) -> int:
            count = 0
            while at + count < len(lines) and lines[start + count] == lines[at + count]:
                count += 1
            return count

        while at < len(lines):
            tried = starts[tuple(lines[at : at + 2])][-_PLACES_TRIED:] + [at - back] * (back > 0)
            count, start = max(((shared(start), start) for start in tried), default=(0, 0))
            if sum(map(len, lines[at : at + count])) < _LEAST_REPEAT:
                count = 1
                new.append(lines[at])
            else:
                back = at - start
                steps += [len(new) - taken, count, back]
                taken = len(new)
            for place in range(at, at + count):
                starts[tuple(lines[place : place + 2])].append(place)
            at += count
        return {"lines": "\n".join(new), "steps": [*steps, len(new) - taken, 0, 0]}
