"""A layer's classes of M, and the advice for each."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from webgemm.advice.adviser import Adviser, Group
from webgemm.advice.best import Recommendation
from webgemm.bundles.audiences import is_measured
from webgemm.model import Operation, Precision
from webgemm.model.shape import MAX_ELEMENTS, MAX_SIZE

USUAL_TOPS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 8192)
"""Each class is advised for its largest M, which fills its tiles."""

PLAINER: dict[Precision, Precision] = {"f16acc": "f16", "i8": "f32", "f32split": "f32"}
"""Has the same tensors and no more error, and needs no feature."""

# A class takes the next one's kernel, which saves a compile, if that is expected to be this near to its own.
_NEAR_ENOUGH = 0.965
# Each call splits all of B into halves, which fewer rows than this do not repay.
_LEAST_SPLIT_ROWS = 256
_CANDIDATES = {"measured": 3, "other": 2}


@dataclass(frozen=True)
class Advised:
    op: Operation
    """What it is rendered for."""
    advice: Recommendation
    baked: bool = False
    """In a class of one M, which the shader's compiler can then make use of."""


def most_rows(layer: Operation) -> int:
    return min(MAX_SIZE, MAX_ELEMENTS // (layer.batch * max(layer.n, layer.k)))


def tops_of(layer: Operation, optimised: Collection[int]) -> list[int]:
    """An M that is optimised for has a class to itself."""
    alone = {top for m in optimised for top in (m - 1, m) if top}
    last = max(USUAL_TOPS[-1], max(optimised, default=0) + 1)
    return sorted({min(top, most_rows(layer)) for top in (*alone, *USUAL_TOPS, last)})


def _ranked(adviser: Adviser, op: Operation, group: Group) -> list[Advised]:
    if op.precision == "f32split" and op.m < _LEAST_SPLIT_ROWS:
        op = op.but(precision=PLAINER[op.precision])
    count = _CANDIDATES["measured" if is_measured(group) else "other"]
    found = [Advised(op, advice) for advice in adviser.rank_for_group(op, group, count)]
    if op.precision in PLAINER and all(each.advice.features for each in found):
        found += _ranked(adviser, op.but(precision=PLAINER[op.precision]), group)
    return found


def _preferring(shared: Recommendation, ranked: list[Advised]) -> list[Advised]:
    bar = _NEAR_ENOUGH * ranked[0].advice.expected_share
    return sorted(ranked, key=lambda x: x.advice.params != shared.params or x.advice.expected_share < bar)


def advice_by_class(
    adviser: Adviser, layer: Operation, optimised: Collection[int], group: Group
) -> list[list[Advised]]:
    """For each of `tops_of`, a list from which a device takes the first that it can run."""
    tops = tops_of(layer, optimised)
    classes: list[list[Advised]] = []
    larger = None
    for top in reversed(tops):
        ranked = _ranked(adviser, layer.but(m=top), group)
        if top - 1 in (0, *tops) and top != tops[-1]:
            ranked = [replace(each, baked=True) for each in ranked]
        elif ranked:
            ranked = _preferring(larger, ranked) if larger else ranked
            larger = ranked[0].advice
        classes.insert(0, ranked)
    return classes
