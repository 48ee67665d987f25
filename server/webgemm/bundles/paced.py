"""Ranks the library's shaders by their paces: here to choose which it ships, and in JavaScript for a call."""

from collections.abc import Iterator, Sequence
from functools import cache, reduce
from operator import add
from types import SimpleNamespace
from typing import Any

import numpy as np

from webgemm.advice.ranking import DEFAULT_SHARE, Ranked
from webgemm.bundles.code import Code
from webgemm.bundles.forms import KERNELS, rendered_at
from webgemm.bundles.forms import Form as OpenForm
from webgemm.bundles.formula import traced
from webgemm.kernels import kernels
from webgemm.kernels.families.tilings import FOR_ANY_SIZE
from webgemm.kernels.starts import Form, at_best_splits, paces_of, unsplit, unsplit_forms, with_splits
from webgemm.kernels.timing import (
    OPEN_PACES,
    PACES,
    SHARES_OF_TERMS,
    Floats,
    microseconds,
    softened,
    terms,
    terms_by_kind,
)
from webgemm.model import Operation
from webgemm.store.settings import setting_key

_MANY = 256
"""Larger sizes are offered the same tilings."""
_A_PASS_US, _A_MODELS_PASS_US = 6, 10
"""What the browser spends on a dispatch, while the GPU works. It is more where each has its own weights."""
_BEFORE_PACES = 6
_A_DOUBLED_SPLIT = 1.015
"""What it must gain, as it doubles the scratch."""


@cache
def _wholes(few: Operation) -> list[Form]:
    """A shader for any size cuts the work alike, however few the rows."""
    rendered = rendered_at(few, few.m > few.n)
    usual = [(f.kernel, f.tiling) for f in unsplit_forms(few) if f.kernel.name in KERNELS]
    own = [] if few.quantised else [(kernels()["tiled"], tiling) for tiling in FOR_ANY_SIZE]
    return [unsplit(kernel, tiling, rendered) for kernel, tiling in usual + own]


def open_forms(op: Operation) -> list[Form]:
    m, n = (min(size, _MANY + (size > other)) for size, other in ((op.m, op.n), (op.n, op.m)))
    return with_splits(_wholes(op.but(m=m, n=n, k=op.depth_multiple, batch=1)), op)


def _cost(us: Any, split: Any, repack: Any, pass_us: Any) -> Any:
    return np.hypot(us, (repack + (split > 1)) * pass_us) * _A_DOUBLED_SPLIT ** np.log2(split)


def _paces(forms: Sequence[Form], op: Operation) -> Floats:
    # Quantised weights come with their N and K, and then run as if those were baked in.
    return paces_of(forms, op, PACES if op.quantised else OPEN_PACES)


def _pass_us(op: Operation) -> int:
    return _A_MODELS_PASS_US if op.quantised else _A_PASS_US


def paced(op: Operation, shape: Operation) -> Iterator[Ranked]:
    """The forms that suit `op`, best first at a shape near it."""
    forms = open_forms(op)
    cuts = np.array([(*form.cut, form.split) for form in forms])
    repack = np.array([form.tiling.get("repack", 0) for form in forms])
    costs = _cost(microseconds(terms(cuts, shape) * _paces(forms, op)), cuts[:, -1], repack, _pass_us(op))
    # Rounded, so that a tie falls the same way on every machine.
    ranked = at_best_splits(zip(costs.round(6).tolist(), forms, strict=True))
    for time, form in ranked:
        yield Ranked(str(setting_key(form.kernel, form.params)), DEFAULT_SHARE * (ranked[0][0] / time))


def paces_for(form: OpenForm, op: Operation) -> list[float]:
    """What `cost_function` takes for a form, on products like this one."""
    tiling, rendered = dict(form.params), rendered_at(op, form.tall)
    whole = unsplit(kernels()[form.kernel], tiling, rendered)
    weight_bytes = rendered.weight_bytes / (rendered.n * rendered.k) if op.quantised else 4
    own = [*whole.cut, tiling.get("repack", 0), _pass_us(op), round(weight_bytes, 2)]
    return own + [float(f"{pace:.2g}") for pace in _paces([whole], op)[0]]


def cost_function() -> Code:
    """The same cost in JavaScript, for one shape. Its `p` is a form's `paces_for`."""

    def cost(m: Any, n: Any, k: Any, batch: Any, split: Any, *own: Any) -> Any:
        *cut, repack, pass_us, weight_bytes = own[:_BEFORE_PACES]
        op: Any = SimpleNamespace(m=m, n=n, k=k, batch=batch, quantised=True)
        op.weight_bytes, paces = weight_bytes * n * k * batch, iter(own[_BEFORE_PACES:])
        kinds = (reduce(add, (next(paces) * x for x in kind)) for kind in terms_by_kind((*cut, split), op))
        return _cost(softened(*kinds), split, repack, pass_us)

    sizes = ("m", "n", "k", "batch", "split")
    own = (f"p[{place}]" for place in range(_BEFORE_PACES + len(SHARES_OF_TERMS)))
    return traced(cost, ",".join((*sizes, "p")), *sizes, *own)
