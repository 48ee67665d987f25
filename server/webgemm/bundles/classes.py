"""A layer's classes of M, and the advice for each."""

from collections.abc import Collection
from dataclasses import dataclass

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
_CANDIDATES = {"measured": 3, "other": 2}


@dataclass(frozen=True)
class Advised:
    op: Operation
    """What it is rendered for."""
    advice: Recommendation


def most_rows(layer: Operation) -> int:
    return min(MAX_SIZE, MAX_ELEMENTS // (layer.batch * max(layer.n, layer.k)))


def tops_of(layer: Operation, optimised: Collection[int]) -> list[int]:
    return sorted({*optimised, *(min(top, most_rows(layer)) for top in USUAL_TOPS)})


def _ranked(adviser: Adviser, op: Operation, group: Group) -> list[Advised]:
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
    classes: list[list[Advised]] = []
    for top in reversed(tops_of(layer, optimised)):
        ranked = _ranked(adviser, layer.but(m=top), group)
        if classes and classes[0] and ranked and top not in optimised:
            ranked = _preferring(classes[0][0].advice, ranked)
        classes.insert(0, ranked)
    return classes
