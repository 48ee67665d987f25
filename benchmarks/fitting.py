"""Fits the paces of `webgemm.kernels.timing` to timings.

Few products have met any one setting, so a pace is a product of factors that settings share: one for the
family, the case, each parameter's value, and so on. Each is drawn toward 1.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import optimize, sparse

from webgemm.kernels.starts import Form
from webgemm.kernels.timing import SHARES_OF_TERMS, Floats, case_of, microseconds, terms
from webgemm.model import Operation

Timed = tuple[Operation, list[tuple[Form, float]]]
Key = tuple[str, str]
"""A case, and a setting's name."""

_PULL = 0.003
_LEVEL_WEIGHT = 0.03
"""An error that all forms of a product share changes no ranking, so it counts for little."""
_NOISE = 0.15
_FOLDS = 5


def _factors(case: str, name: str) -> dict[tuple[str, ...], float]:
    """Each with how far it is expected to stray."""
    kernel, *values = name.split()
    kind = {"ragged": "dense", "gguf": "nbits"}.get(case, case)
    found = {(kernel,): 3, (kernel, case): 1, (kernel, "like", kind): 1, ("own", name): 1, (name, case): 0.5}
    return found | {(kernel, v): 0.7 for v in values} | {(kernel, v, case): 0.3 for v in values}


def fitted(products: Sequence[Timed], wanted: Sequence[Key]) -> dict[str, dict[str, list[float]]]:
    keys = [(case_of(op), form.name) for op, timed in products for form, _ in timed]
    owner = np.repeat(np.arange(len(products)), [len(timed) for _, timed in products])
    us = np.array([each for _, timed in products for _, each in timed])
    sizes = np.vstack([terms([(*form.cut, form.split) for form, _ in timed], op) for op, timed in products])
    family = np.array([name.split()[0] for _, name in keys])
    # With every factor at 1, each term is a tenth of a usual time.
    usual = {
        name: 0.1 / (np.percentile(own, 80, axis=0) + 0.05 * own.max(axis=0) + 1e-9)
        for name in set(family)
        for own in [(sizes / us[:, None])[family == name]]
    }
    sizes *= [usual[name] for name in family]
    places: dict[tuple[str, ...], int] = {}
    cells = [
        (spread, row, places.setdefault(factor, len(places)))
        for row, key in enumerate([*keys, *wanted])
        for factor, spread in _factors(*key).items()
    ]
    spreads, rows, columns = zip(*cells, strict=True)
    design = sparse.csr_array((spreads, (rows, columns)))
    seen, shape = design[: len(keys)], (len(places), sizes.shape[1])
    weight = np.array([min(each for _, each in timed) for _, timed in products])[owner] / us

    def level(values: Floats) -> Floats:
        return (np.bincount(owner, values) / np.bincount(owner, weight))[owner]

    def loss(logs: Floats) -> tuple[float, Floats]:
        paced = sizes * np.exp(np.minimum(seen @ logs.reshape(shape), 10))
        total, shares = microseconds(paced), paced @ SHARES_OF_TERMS
        error = np.log(total / us)
        shared = level(weight * error)
        softened = np.hypot(error - shared, _NOISE)
        slope = 0.1 * weight * ((error - shared) / softened)
        slope += weight * (2 * _LEVEL_WEIGHT * shared - level(slope))
        heeded = np.column_stack([np.ones_like(total), shares[:, 1:] / (total - shares[:, 0])[:, None]])
        gradient = seen.T @ (paced * (heeded @ SHARES_OF_TERMS.T) * (slope / total)[:, None])
        value = weight @ (0.1 * softened + _LEVEL_WEIGHT * shared**2) + _PULL * logs @ logs
        return value, gradient.ravel() + 2 * _PULL * logs

    logs = optimize.minimize(
        loss, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 500}
    ).x
    paces: dict[str, dict[str, list[float]]] = {}
    for (case, name), factors in zip(wanted, np.exp(design[len(keys) :] @ logs.reshape(shape)), strict=True):
        paces.setdefault(case, {})[name] = [float(f"{each:.3g}") for each in factors * usual[name.split()[0]]]
    return paces


def shares_when_left_out(products: Sequence[Timed]) -> Iterator[float]:
    """For each product, the speed of the form that a fit to other products picks, over its best."""
    for fold in range(_FOLDS):
        kept, left = [p for i, p in enumerate(products) if i % _FOLDS != fold], products[fold::_FOLDS]
        paces = fitted(kept, sorted({(case_of(op), form.name) for op, timed in left for form, _ in timed}))
        for op, timed in left:
            sizes = terms([(*form.cut, form.split) for form, _ in timed], op)
            times = microseconds(sizes * [paces[case_of(op)][form.name] for form, _ in timed])
            yield min(us for _, us in timed) / timed[times.argmin()][1]
