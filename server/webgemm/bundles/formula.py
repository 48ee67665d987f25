"""Turns arithmetic that was written for NumPy into a JavaScript function, by running it on names."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from webgemm.bundles.code import Code

_JAVASCRIPT: dict[Any, str] = {
    **{np.add: "({}+{})", np.subtract: "({}-{})", np.multiply: "({}*{})", np.divide: "({}/{})"},
    **{np.negative: "(-{})", np.greater: "({}>{})", np.bitwise_or: "({}|{})"},
    # Of sizes, which are never negative.
    np.remainder: "({}%{})",
    **{np.floor_divide: "Math.floor({}/{})", np.ceil: "Math.ceil({})", np.maximum: "Math.max({},{})"},
    **{np.hypot: "Math.hypot({},{})", np.log2: "Math.log2({})", np.power: "Math.pow({},{})"},
}


@dataclass(eq=False)
class _Value(NDArrayOperatorsMixin):
    text: str
    """With a {} for each input."""
    inputs: Sequence[Any] = ()

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> "_Value":
        return _Value(_JAVASCRIPT[ufunc], inputs)


def traced(work: Callable[..., Any], parameters: str, *arguments: str) -> Code:
    """`arguments` are JavaScript in the `parameters`. A value that is used twice gets a name."""
    result, uses = work(*map(_Value, arguments)), Counter[int]()
    names: dict[int, str] = {}
    lines: list[str] = []

    def count(value: Any) -> None:
        uses[id(value)] += 1
        for each in value.inputs if isinstance(value, _Value) and uses[id(value)] == 1 else ():
            count(each)

    def written(value: Any) -> str:
        if not isinstance(value, _Value):
            return str(value)
        if id(value) not in names:
            text = value.text.format(*map(written, value.inputs))
            if uses[id(value)] == 1 or not value.inputs:
                return text
            names[id(value)] = f"v{len(names)}"
            lines.append(f"let {names[id(value)]}={text};")
        return names[id(value)]

    count(result)
    last = written(result)
    return Code(f"({parameters})=>{{{''.join(lines)}return {last}}}")
