"""Ranks the library's own shaders by their paces, over all the sizes that one cell of its grid stands for."""

from collections.abc import Iterator, Sequence

import numpy as np

from webgemm.advice.ranking import DEFAULT_SHARE, Ranked
from webgemm.bundles.forms import KERNELS, rendered_at
from webgemm.kernels.starts import Form, forms_of, paces_of
from webgemm.kernels.timing import OPEN_PACES, microseconds, terms
from webgemm.model import Operation
from webgemm.store.settings import setting_key

_A_DISPATCH_US = 2
"""A second pass costs the browser time too, which the GPU's clock does not show."""
_POWERS_OF_TWO = 3
"""The grid's own shapes are so common that each counts as this many of the others."""


def open_forms(op: Operation) -> list[Form]:
    """A shader for any size cuts the work alike, however few the rows."""
    return [form for form in forms_of(op, cut_as=rendered_at(op, op.m > op.n)) if form.kernel.name in KERNELS]


def paced(op: Operation, around: Sequence[Operation]) -> Iterator[Ranked]:
    """Best first on average, so that none leads by the luck of how its tiles fill one shape."""
    forms = open_forms(op)
    paces, cuts = paces_of(forms, op, OPEN_PACES), [(form.cut, form.split) for form in forms]
    summing = [_A_DISPATCH_US * (form.split > 1) for form in forms]
    times = [microseconds(terms(cuts, each) * paces) + summing for each in around]
    weights = [_POWERS_OF_TWO, *[1] * (len(around) - 1)]
    # Rounded, so that a tie falls the same way on every machine.
    logs = np.average(np.log(times), axis=0, weights=weights).round(9)
    seen = set()
    for place in np.argsort(logs, kind="stable"):
        if (form := forms[place]).name not in seen:
            seen.add(form.name)
            share = DEFAULT_SHARE * float(np.exp(logs.min() - logs[place]))
            yield Ranked(str(setting_key(form.kernel, form.params)), share)
