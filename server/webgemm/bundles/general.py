"""The part of a bundle that serves any sizes: the advice on a grid of shapes, and the forms that it names."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, product

from webgemm.advice.best import why
from webgemm.advice.caller import UNKNOWN_GPU, Caller
from webgemm.advice.ranking import Ranked, defaults, is_fitted, vouched
from webgemm.advice.table import Group, Table, default_groups
from webgemm.bundles.code import Entry, Shaders, in_runs
from webgemm.bundles.forms import STORED_PRECISIONS, Alignment, Form, Forms, tensors_of
from webgemm.bundles.grid import COMPACT, WIDE, Reach, alignments_of, ranked_as, roughly
from webgemm.bundles.kits import Option, Options, kit_for, option_of, with_rivals
from webgemm.bundles.paced import cost_function, paced, paces_for
from webgemm.kernels import kernels
from webgemm.kernels.timing import CLASSES, FITTED_CORES, class_of
from webgemm.model import Operation, Precision, Variant
from webgemm.model.operation import ARITHMETIC, precisions_for
from webgemm.model.shape import MAX_ELEMENTS, MAX_SIZE
from webgemm.model.tensors import NBITS
from webgemm.model.variant import MAX_FACTOR, Weights
from webgemm.store import Store
from webgemm.store.settings import setting_key

PLAINER: dict[Precision, Precision] = {"f16acc": "f16", "i8": "f32", "f32split": "f32"}
"""Has the same tensors and no more error, and needs no feature."""
SPARE = Ranked(str(setting_key(kernels()["tiled"], kernels()["tiled"].preset("phone"))), 1)
"""What any device can run at any size."""
# Primes, so that no tile's size is a multiple of the period with which `tune` repeats them.
SAMPLE = {"m": 7, "n": 61, "batch": 3}

_DEFAULT_REASON = "The default for a product of about this size."
# Two groups that rank alike at every so many shapes are taken to do so at all.
_TELLING = 47
_LEAST_LAYER = 1000
_LIGHT_WORK_A_CORE = 4
_KNOWN_DEPTH, _GUESSED_DEPTH = 16, 3


def _is_paced(group: Group) -> bool:
    return not group.scope and class_of(group.gpu.vendor).cores == FITTED_CORES


def _is_known(group: Group) -> bool:
    """Whether its speeds were measured, or fitted to measurements."""
    return bool(group.scope) or _is_paced(group)


def _light_work(group: Group) -> int:
    """Multiply-adds that even the spare does in a small part of the time that one value takes to upload."""
    if group.gpu.software:
        return 0
    # An unknown GPU may be a phone's.
    return _LIGHT_WORK_A_CORE * CLASSES.get(group.gpu.vendor, CLASSES["arm"]).cores


def _choosing(cells: list[Options]) -> list[Options]:
    """Quantised weights are a model's layers, so their kit is chosen at a layer's sizes."""
    return [cell for cell in cells if not cell.op.quantised or min(cell.op.n, cell.op.k) >= _LEAST_LAYER]


class _General:
    def __init__(self, store: Store, groups: Sequence[Group], reach: Reach, shaders: Shaders) -> None:
        self.table, self.forms = Table(store, self._described), Forms(shaders)
        self._groups, self._reach = groups, reach
        self._sources = [self.table.source_of(group) for group in groups]
        self._lists: list[dict[Operation, int]] = [{} for _ in groups]
        self._listed: dict[object, int] = {}
        self._options = cache(self._ranking)

    def _form_place(self, form: Form) -> int:
        usual = kernels()[form.kernel].defaults
        self.table.place("kernels", {"name": form.kernel, "defaults": usual})
        changed = {name: value for name, value in form.params if value != usual[name]}
        return self.table.place("forms", {"kernel": form.kernel, "params": changed, "tall": form.tall})

    def _described(self, ranked: Ranked, op: Operation) -> tuple[Entry, Entry]:
        option = option_of(ranked, op)
        assert option
        setting = {"form": self._form_place(option.form), "split": ranked.kernel_and_params[1]["split_k"]}
        return setting, {"match": ranked.match, "why": why(ranked, op) if ranked.finding else _DEFAULT_REASON}

    def _ranking(self, place: int, op: Operation) -> Options:
        group = self._groups[place]
        if group.scope:
            source, vendor = self._sources[place], group.gpu.vendor
            # A winner was timed with its sizes baked in, and the paces are of these very shaders.
            return Options(() if is_fitted(source, vendor) else vouched(source, vendor, op), op, 2)
        usual = defaults(Caller(UNKNOWN_GPU.environment, "webgpu", group.gpu), op)
        if not _is_known(group):
            return Options(usual, op, _GUESSED_DEPTH)
        return Options(chain(paced(op, self._reach.somewhere_in(op)), usual), op, _KNOWN_DEPTH)

    def _list(self, picks: list[Option], op: Operation) -> int:
        ranking = [option.ranked for option in picks]
        key = op.m > op.n, *((r.setting, r.match, r.finding and r.finding.operation) for r in ranking)
        if key not in self._listed:
            self._listed[key] = self.table.listed(ranking, op, len(picks))
        return self._listed[key]

    def _advise(self, layout: Operation, ragged: bool) -> tuple[int, dict[Form, Entry]]:
        """Gives the first shape's place in the table, and the forms that some group uses, with any paces."""
        reach, ops = self._reach, self._reach.shapes(layout, ragged)
        first, *_ = map(self.table.shape, ops)
        exact = list(map(ranked_as, ops))
        rough = list(map(roughly, exact))
        used: dict[Form, Form] = {}
        paces: dict[Form, Entry] = {}
        answers: dict[object, list[int]] = {}
        for place, group in enumerate(self._groups):
            asked, gains = (
                (exact, reach.least_gains) if _is_known(group) else (rough, reach.least_guessed_gains)
            )
            telling = (self._options(place, op).weighed() for op in asked[::_TELLING])
            key = (
                place
                if group.scope
                else tuple((x.ranked.setting, x.ranked.share) for w in telling for x in w)
            )
            if key not in answers:
                cells = [self._options(place, op) for op in asked]
                kit = kit_for(_choosing(cells), gains.least(layout, ragged), set(used.values()))
                picks = {options: options.picks(kit) for options in dict.fromkeys(cells)}
                used |= (own := {option.form: option.tiling for each in picks.values() for option in each})
                if _is_paced(group):
                    paces = {f: {"paces": self.table.place("paces", paces_for(f, ops[-1]))} for f in own}
                    picks = with_rivals(picks)
                answers[key] = [
                    self._list(picks[options], op) for options, op in zip(cells, ops, strict=True)
                ]
            self._lists[place] |= zip(ops, answers[key], strict=True)
        return first, {form: paces.get(form, {}) for form in used}

    def _layout(self, layout: Operation) -> list[Entry]:
        """An entry for each alignment."""
        advice, alignments = [self._advise(layout, ragged) for ragged in (False, True)], alignments_of(layout)
        [spare] = Options([SPARE], layout)

        @cache
        def rendered(form: Form, alignment: Alignment) -> Entry:
            return self.forms.program(form, layout, alignment)

        def program(form: Form, alignment: Alignment, paces: Entry) -> int:
            return self.table.place("programs", rendered(form, alignment) | paces)

        return [
            {
                **alignment._asdict(),
                "shape": advice[place > 0][0],
                "programs": {
                    self._form_place(form): program(form, form.aligned(alignment, alignments), paces)
                    for form, paces in advice[place > 0][1].items()
                },
                "spare": program(spare.form, alignments[-1], {}),
            }
            for place, alignment in enumerate(alignments)
        ]

    def _format(self, weights: Weights) -> Entry:
        variant = Variant(weights=weights)
        plain = Operation(m=1, n=1, k=variant.depth_multiple, weights=weights)
        turns = product((False, True), (False,) if plain.quantised else (False, True))
        return {
            "precisions": {name: PLAINER.get(name, name) for name in precisions_for(variant)},
            "multiple": variant.depth_multiple,
            "blocked": weights in NBITS,
            "tensors": tensors_of(plain),
            "layouts": {
                f'"{a},{b}"'.lower(): self._layout(plain.but(trans_a=a, trans_b=b)) for a, b in turns
            },
        }

    def whole(self, formats: Iterable[Weights]) -> Entry:
        held = {weights: self._format(weights) for weights in formats}
        setting, _ = self._described(SPARE, Operation(m=1, n=1, k=1))
        # Apart from the same setting as advice, which has a program for aligned sizes.
        spare = self.table.place("settings", setting | {"spare": True})
        for group, lists in zip(self._groups, self._lists, strict=True):
            self.table.add(group, lists)
        table = self.table.whole([group.gpu for group in self._groups if group.scope])
        return table | {
            "groups": [
                entry | {"lightWork": _light_work(group), "paced": _is_paced(group)}
                for entry, group in zip(table["groups"], self._groups, strict=True)
            ],
            "cells": in_runs((list(cells.values()) for cells in table["cells"]), len(self._reach.depths)),
            "grid": {name: getattr(self._reach, name) for name in ("rows", "columns", "depths")},
            "paces": table.get("paces", []),
            "cost": cost_function(),
            "formats": held,
            "holes": self.forms.holes,
            "spare": spare,
            "spareTile": {side: SPARE.kernel_and_params[1][f"tile_{side}"] for side in "mn"},
            "sample": SAMPLE,
            "allowedErrors": {name: ARITHMETIC[name].allowed_error for name in STORED_PRECISIONS},
            "most": {"size": MAX_SIZE, "elements": MAX_ELEMENTS, "factor": MAX_FACTOR},
        }


def general_part(
    store: Store, formats: Iterable[Weights], groups: Sequence[Group], shaders: Shaders
) -> Entry:
    return _General(store, groups, WIDE, shaders).whole(formats)


def compact_part(store: Store, formats: Iterable[Weights], shaders: Shaders) -> Entry:
    """For a bundle whose room goes to its layers: a few forms, and no vendor's own."""
    groups = [group for group in default_groups() if "vendor" not in group.facts]
    return _General(store, groups, COMPACT, shaders).whole(formats)
