"""Ranks the library's own shaders by their paces, over all the sizes that one cell of its grid stands for."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from webgemm.advice.ranking import DEFAULT_SHARE, Ranked
from webgemm.bundles.forms import KERNELS, rendered_at
from webgemm.kernels.starts import Form, at_best_splits, paces_of, unsplit, unsplit_forms, with_splits
from webgemm.kernels.timing import OPEN_PACES, PACES, microseconds, terms
from webgemm.model import Operation
from webgemm.store.settings import setting_key

_MANY = 256
"""Larger sizes are offered the same tilings."""
_A_PASS_US = 6
"""What the browser spends on each dispatch, while the GPU works on others."""


@cache
def _wholes(few: Operation) -> list[Form]:
    """A shader for any size cuts the work alike, however few the rows."""
    rendered = rendered_at(few, few.m > few.n)
    return [unsplit(f.kernel, f.tiling, rendered) for f in unsplit_forms(few) if f.kernel.name in KERNELS]


def open_forms(op: Operation) -> list[Form]:
    m, n = (min(size, _MANY + (size > other)) for size, other in ((op.m, op.n), (op.n, op.m)))
    return with_splits(_wholes(op.but(m=m, n=n, k=op.depth_multiple, batch=1)), op)


def paced(op: Operation, around: Sequence[Operation]) -> Iterator[Ranked]:
    """Best first over those shapes, so that none leads by the luck of how its tiles fill one of them."""
    forms = open_forms(op)
    # Quantised weights come with their N and K, and then run as if those were baked in.
    paces = paces_of(forms, op, PACES if op.quantised else OPEN_PACES)
    cuts = np.array([(*form.cut, form.split) for form in forms])
    more_passes = np.array([(form.split > 1) + int(form.tiling.get("repack", 0)) for form in forms])
    times = np.hypot([microseconds(terms(cuts, each) * paces) for each in around], _A_PASS_US * more_passes)
    # Rounded, so that a tie falls the same way on every machine.
    usual = np.exp(np.log(times).mean(axis=0)).round(6)
    ranked = at_best_splits(zip(usual.tolist(), forms, strict=True))
    for time, form in ranked:
        yield Ranked(str(setting_key(form.kernel, form.params)), DEFAULT_SHARE * (ranked[0][0] / time))
