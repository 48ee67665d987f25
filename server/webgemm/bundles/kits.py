"""A kit is the few tilings that together come nearest to the advice, over many shapes.

The library cannot ship, nor a device compile, every setting that is best somewhere.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from webgemm.advice.ranking import Ranked
from webgemm.advice.table import needs
from webgemm.bundles.forms import KERNELS, Form
from webgemm.model import Operation
from webgemm.store.settings import read_setting

_CORE_WEIGHT = 0.3
"""Of a device that was given only core WebGPU's limits, against one that was given its adapter's."""
_AFTER_A_TIE = 0.9
"""Where no speed is foreseen, shares are equal, and only the order says which is better."""
_UNWEIGHED = 0.6
"""What a tiling that was not weighed is taken to reach, against the last that was."""
_LEAST_SHARE = 0.1
_ONE_ROW_AS, _FEW_AS = 4096, 256
_RIVAL_SHARE = 0.7
_NEW_TILING_COST = 2
"""A tiling that no other kit has makes the library larger, so it must gain this many times as much."""


class Option(NamedTuple):
    ranked: Ranked
    form: Form
    tiling: Form
    """The form with no split."""
    fits_core: bool


@cache
def _form_of(setting: str, tall: bool, quantised: bool) -> tuple[Form, Form, bool] | None:
    kernel, params = read_setting(setting)
    if kernel.name not in KERNELS:
        return None
    splits = (min(2, int(params["split_k"])), 1)
    form, tiling = (
        Form.of(kernel.name, tuple((params | {"split_k": split}).items()), tall and kernel.name == "matvec")
        for split in splits
    )
    past_core = needs(setting, Operation(m=8, n=8, k=32, weights="q4" if quantised else "dense"))["anywhere"]
    return form, tiling, not past_core


def option_of(ranked: Ranked, op: Operation) -> Option | None:
    """None if the library cannot hold it."""
    found = _form_of(ranked.setting, op.m > op.n, op.quantised)
    return found and Option(ranked, *found)


class Options:
    """One ranking's, read only as far as is needed."""

    def __init__(self, ranking: Iterable[Ranked], op: Operation, depth: int = 1) -> None:
        """Those past `depth` count for nothing in choosing a kit."""
        self.op, self._depth = op, depth
        self._rest = filter(None, (option_of(ranked, op) for ranked in ranking))
        self._read: list[Option] = []

    def __iter__(self) -> Iterator[Option]:
        yield from self._read
        for option in self._rest:
            self._read.append(option)
            yield option

    def weighed(self) -> list[Option]:
        return list(islice(self, self._depth))

    def picks(self, kit: Collection[Form]) -> list[Option]:
        """The best in the kit, and then the best within core limits."""
        found: list[Option] = []
        for option in self if kit else ():
            if option.tiling in kit and (option.fits_core or not found):
                found.append(option)
                if option.fits_core:
                    break
        return found


def _shares(options: list[Option]) -> dict[Form, float]:
    found: dict[Form, float] = {}
    ties = 0
    for place, option in enumerate(options):
        ties += place > 0 and option.ranked.share == options[place - 1].ranked.share
        found.setdefault(option.tiling, option.ranked.share / options[0].ranked.share * _AFTER_A_TIE**ties)
    return found


def _weight(op: Operation) -> float:
    """Applications spend their time on large products, and on one row times a large matrix."""
    few = _ONE_ROW_AS if op.m == 1 else max(_FEW_AS, min(op.m, op.n))
    return float((few * max(op.m, op.n) * op.k) ** (1 / 8))


def kit_for(cells: Sequence[Options], least_gain: float, shipped: Collection[Form]) -> set[Form]:
    """Takes tilings for as long as one raises the geometric mean of the shares by `least_gain`."""
    shares = [
        _shares([option for option in weighed if option.fits_core or not core])
        for weighed in map(Options.weighed, cells)
        for core in (False, True)
    ]
    tilings = list(dict.fromkeys(tiling for each in shares for tiling in each))
    places = {tiling: place for place, tiling in enumerate(tilings)}
    table = np.zeros((len(shares), len(tilings)))
    for row, each in enumerate(shares):
        table[row] = _UNWEIGHED * min(each.values(), default=0)
        table[row, [places[tiling] for tiling in each]] = list(each.values())
    table = np.log(np.maximum(table / _LEAST_SHARE, 1))
    weights = np.outer([_weight(options.op) for options in cells], (1, _CORE_WEIGHT)).ravel()
    costs = least_gain * np.array([1 if tiling in shipped else _NEW_TILING_COST for tiling in tilings])
    kit: set[Form] = set()
    reached = np.zeros(len(shares))
    while tilings:
        # Rounded, so that a tie falls the same way on every machine.
        gains = np.round(weights @ np.maximum(table - reached[:, None], 0) / weights.sum() - costs, 9)
        if gains.max() < 0:
            break
        kit.add(tilings[gains.argmax()])
        reached = np.maximum(reached, table[:, gains.argmax()])
    return kit


def _sort_of(form: Form) -> tuple[object, ...]:
    """Paces hold for the products that a form was timed on: any for a tile, and otherwise so few rows."""
    params = dict(form.params)
    return () if form.kernel == "tiled" else (form.tall, params.get("vectors"), params.get("rows"))


def with_rivals(picks: Mapping[Options, list[Option]]) -> dict[Options, list[Option]]:
    """For each cell, all cells' picks of the sorts that do well in it. The library orders them."""
    every = {(x.form, x.ranked.setting): x for each in picks.values() for x in each}.values()

    @cache
    def of_sorts(sorts: frozenset[object]) -> list[Option]:
        return [option for option in every if _sort_of(option.form) in sorts]

    def sorts_of(options: Options) -> frozenset[object]:
        weighed = options.weighed()
        near = (x for x in weighed if x.ranked.share > _RIVAL_SHARE * weighed[0].ranked.share)
        return frozenset(_sort_of(x.form) for x in (*picks[options], *near))

    return {options: of_sorts(sorts_of(options)) for options in picks}
