"""Finds the tilings that fit each vendor's compilers, and records their reports on the defaults.

It needs `webgemm compilers build`, and no GPU. A tiling is struck off for a case once it spills on any
product of that case, or leaves too few waves on a plain one. Each is first compiled on a few products. Then
the defaults are compiled on all, again and again, until none is struck.
"""

import json
import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import cycle, product
from typing import Any, NamedTuple

from benchmarks.shared import Show, markdown
from webgemm.bundles import forms
from webgemm.bundles.grid import alignments_of
from webgemm.compilers.inspection import inspect
from webgemm.compilers.spirv import Shader
from webgemm.compilers.targets import TARGETS, Report, Target
from webgemm.kernels.counts import FITS, Count, case_for_compilers
from webgemm.kernels.declaration import Kernel, Setting
from webgemm.kernels.sizes import Sizes
from webgemm.kernels.starts import Form, counted, fastest, unsplit_forms
from webgemm.kernels.timing import class_of
from webgemm.model import Operation, Variant
from webgemm.model.operation import precisions_for
from webgemm.model.program import code_hash
from webgemm.model.tensors import NBITS
from webgemm.model.weights import WEIGHT_FORMATS

REPORTS = FITS.with_name("reports.json")

ENOUGH = {"amd": 0.4, "intel": 0.25, "qualcomm": 0.375, "arm": 0.5, "apple": 0.6}
"""Occupancy: 4 waves of 10 on Vega, 6 of 16 on Adreno, 640 threads on Apple. The others never have less."""
COVERS = {vendor: [vendor] for vendor in ENOUGH} | {"unknown": ["amd", "intel", "apple"]}

_QUANTISED = [{"weights": name} for name in WEIGHT_FORMATS]
_FORMATS: list[dict[str, Any]] = [
    {},
    {"trans_b": True},
    *_QUANTISED,
    *(q | {"precision": "i8"} for q in _QUANTISED if "i8" in precisions_for(Variant.model_validate(q))),
]
_ROWS = (1, 2, 4, 8, 16, 64, 512, 4096)
_LAYERS = ((4096, 14336), (14336, 4096), (3072, 768))
_FUSED = {"batch": 3, "alpha": 0.5, "beta": 2, "bias": True, "activation": "gelu"}
_LONG = 2**17


class Product(NamedTuple):
    op: Operation
    plain: bool = True
    any_rows: bool = False
    """M comes with the call, as in a bundle."""
    alignment: forms.Alignment | None = None
    """Every size comes with the call, as in the library, and only this is known of them."""


def _awkward(fields: Mapping[str, Any], m: int) -> Iterator[Product]:
    """With edges, and with all that costs registers."""
    loaded = [Operation(m=m, n=1000, k=1280, **{"precision": "f16", **fields}, **_FUSED)]
    if fields.get("weights") in NBITS:
        loaded += [Operation(m=m, n=999, k=1001, block=16, zero_points=True, **fields)]
        loaded += [Operation(m=m, n=1024, k=768, block=64, zero_points=True, bias=True, **fields)]
    elif loaded[0].storage in ("columns", "floats"):
        loaded += [Operation(m=m, n=999, k=1001, **fields)]
    elif "weights" not in fields:
        yield from (Product(Operation(m=m, n=n, k=k, **fields)) for n, k in ((999, 1001), (1000, 1000)))
        loaded += [Operation(m=m, n=1000, k=1000, trans_a=True, precision="f16acc", **fields)]
    yield from (Product(op, plain=False) for op in loaded)


def _open(fields: Mapping[str, Any], m: int) -> Iterator[Product]:
    if "precision" not in fields:
        first, *_, last = alignments_of(Variant.model_validate(fields))
        for known in (first, last):
            op = Operation(m=m, n=4096 - known.n % 4, k=4096 - (known.k == 1), **fields)
            yield Product(op, plain=False, alignment=known)


@cache
def products() -> list[Product]:
    found = []
    for fields in _FORMATS:
        sizes = zip(_ROWS, cycle(_LAYERS))
        found += [Product(Operation(m=m, n=n, k=k, **fields)) for m, (n, k) in sizes]
        found += [Product(Operation(m=m, n=4096, k=4096, **fields), any_rows=True) for m in (4, 16, 512)]
        found += [asked for m in (1, 2, 7, 777) for asked in _awkward(fields, m)]
        found += [asked for m in (1, 8, 1024) for asked in _open(fields, m)]
    columns = [Operation(m=4096, n=n, k=4096) for n in (1, 2, 3, 4, 7, 8, 16)]
    return [*found, *map(Product, (*columns, Operation(m=4000, n=4000, k=16)))]


def products_of(group: str) -> list[Product]:
    """On Mali only tiles of 2 by 2 fit with open sizes, and they would cost other products threefold."""
    return [asked for asked in products() if not (asked.alignment and group == "arm")]


def targets_of(group: str) -> list[Target]:
    return [target for target in TARGETS.values() if target.driver.vendor in COVERS[group]]


@cache
def _passes(kernel: Kernel, params: tuple[Any, ...], asked: Product) -> list[tuple[bool, Shader]]:
    if asked.alignment:
        _, sources = forms.open_rendering(
            forms.Form.of(kernel.name, params, False), asked.op, asked.alignment
        )
    else:
        blueprint = kernel.sized(dict(params), Sizes(asked.op, {"M": "uniform"} if asked.any_rows else {}))
        sources = list(blueprint.sources(kernel.name, dict(params), asked.op))
    return [(step.label == "multiply", Shader(source)) for step, source in sources]


def passes(form: Form, asked: Product) -> list[tuple[bool, Shader]]:
    """Each one, after whether it is the one that multiplies."""
    return _passes(form.kernel, tuple(form.params.items()), asked)


def _main_pass(form: Form, asked: Product) -> Shader:
    return next(shader for main, shader in passes(form, asked) if main)


def default_form(group: str, op: Operation) -> Form:
    return fastest(op, class_of(group))[0][1]


def recorded() -> dict[str, dict[str, Report]]:
    """By the hash of a pass, and the target."""
    found = json.loads(REPORTS.read_text(encoding="utf-8"))
    return {code: {target: Report(*each) for target, each in named.items()} for code, named in found.items()}


def faults(
    group: str, form: Form, asked: Product, reports: Mapping[str, Mapping[str, Report]]
) -> Iterator[str]:
    for (main, shader), target in product(passes(form, asked), targets_of(group)):
        if not (report := reports.get(code_hash(shader.code), {}).get(target.name)):
            yield f"has no report for {target.name}"
        elif report.spills or (main and asked.plain and report.occupancy < ENOUGH[target.driver.vendor]):
            yield f"on {target.name} has {report}"


class _Search:
    def __init__(self) -> None:
        self.reports: dict[str, dict[str, Report]] = defaultdict(dict)
        self.fits: dict[str, dict[str, dict[str, Count]]] = {group: defaultdict(dict) for group in COVERS}

    def compile(self, jobs: Iterable[tuple[Shader, Target]]) -> None:
        fresh = [
            (shader, target)
            for shader, target in jobs
            if target.name not in self.reports[code_hash(shader.code)]
        ]
        print(f"Compiling {len(set(fresh)):,} shaders", flush=True)
        for (shader, target), outcome in inspect(fresh).items():
            assert outcome.report, f"{target.name}: {outcome.error}\n{shader.code}"
            self.reports[code_hash(shader.code)][target.name] = outcome.report

    def instructions(self, shader: Shader, group: str) -> float:
        return statistics.fmean(
            self.reports[code_hash(shader.code)][t.name].instructions for t in targets_of(group)
        )

    def count(self) -> None:
        """K is long, so that no compiler writes the loop out. What is left without the loop is the rest."""
        probes: dict[tuple[str, str], dict[str, tuple[Form, Product]]] = defaultdict(dict)
        for op, plain, *_ in sorted(products(), key=lambda asked: not asked.plain):
            probe = Product(op.but(k=_LONG + op.k % 16, n=min(op.n, 4096)), plain)
            case, kind = case_for_compilers(op), f"{op.precision} {op.variant}"
            for form in unsplit_forms(op, small=True):
                if not form.kernel.name.endswith("tiled") or op.m > 512 or case.endswith("columns"):
                    probes[case, form.name].setdefault(kind, (form, probe))
        # A tiling that fails one probe is spared the next.
        left = [(group, list(kinds.values())) for kinds, group in product(probes.values(), COVERS)]
        for turn in range(max(map(len, probes.values()))):
            self.compile(_jobs((group, *own[turn]) for group, own in left if turn < len(own)))
            left = [
                (g, own) for g, own in left if not any(faults(g, *own[min(turn, len(own) - 1)], self.reports))
            ]
        fitting = [(group, *own[0], _main_pass(*own[0])) for group, own in left]
        self.compile((_without_loop(main), each) for group, *_, main in fitting for each in targets_of(group))
        for group, form, probe, main in fitting:
            whole, rest = (self.instructions(shader, group) for shader in (main, _without_loop(main)))
            needs = form.kernel.blueprint(Setting(**form.params), probe.op).required_limits(probe.op)
            threads = needs["maxComputeWorkgroupSizeX"]
            each = (whole - rest) * threads / _written_out(form, probe.op)
            count = Count(threads, round(rest * threads), round(each, 2))
            self.fits[group][case_for_compilers(probe.op)][form.name] = count

    def best(self, group: str, op: Operation) -> Form:
        like = op.but(precision="f32") if op.precision == "f16" else op
        ranked = counted(like, class_of(group).cores, self.fits[group][case_for_compilers(op)])
        assert ranked, f"no tiling fits {group} at {op}"
        return ranked[0][1]

    def strike(self) -> list[tuple[str, Form, Product]]:
        """Returns the defaults, once none has a fault."""
        while True:
            chosen = [(g, self.best(g, asked.op), asked) for g in COVERS for asked in products_of(g)]
            self.compile(_jobs(chosen))
            failed = [
                (g, form, asked, fault)
                for g, form, asked in chosen
                if (fault := next(faults(g, form, asked, self.reports), None))
            ]
            for group, form, asked, fault in failed:
                if self.fits[group][case_for_compilers(asked.op)].pop(form.name, None):
                    print(f"{group}: {form.name} at {asked.op} {fault}")
            if not failed:
                return chosen


def _jobs(chosen: Iterable[tuple[str, Form, Product]]) -> Iterator[tuple[Shader, Target]]:
    for group, form, asked in chosen:
        yield from product((shader for _, shader in passes(form, asked)), targets_of(group))


def _without_loop(shader: Shader) -> Shader:
    loops = re.finditer(r"(?ms)^( +)for \([^\n]*\{$.*?^\1\}$", shader.code)
    return Shader(shader.code.replace(max((loop[0] for loop in loops), key=len), ""))


def _written_out(form: Form, op: Operation) -> float:
    """The multiply-adds of a workgroup's loop, as its text has them. In floats, `qmatvec` has half a unit."""
    return math.prod(form.cut) / (2 if form.kernel.name == "qmatvec" and op.precision != "i8" else 1)


def _lines(named: Mapping[str, Any], depth: int) -> str:
    """JSON with a line for each thing at that depth, which git can compare."""
    items = (
        f'"{name}": {_lines(each, depth - 1) if depth else json.dumps(each)}'
        for name, each in sorted(named.items())
    )
    return "{\n" + ",\n".join(items) + "\n}"


def table() -> str:
    reports, rows = recorded(), []
    for target in TARGETS.values():
        vendor = target.driver.vendor
        own = [
            (asked, reports[code_hash(_main_pass(default_form(vendor, asked.op), asked).code)][target.name])
            for asked in products_of(vendor)
        ]
        plain = [report for asked, report in own if asked.plain]
        row = {
            "Target": f"`{target.name}`",
            "Products that spill": f"{sum(report.spills > 0 for _, report in own)} of {len(own)}",
        }
        row |= {"Most registers": str(max(report.registers for report in plain))}
        rows.append(row | {"Least occupancy": f"{min(report.occupancy for report in plain):.0%}"})
    return markdown(rows)


def main(show: Show = False) -> None:
    if not show:
        search = _Search()
        search.count()
        kept: dict[str, dict[str, Report]] = defaultdict(dict)
        for shader, target in _jobs(search.strike()):
            kept[code_hash(shader.code)][target.name] = search.reports[code_hash(shader.code)][target.name]
        FITS.parent.mkdir(exist_ok=True)
        FITS.write_text(_lines(search.fits, 2) + "\n", encoding="utf-8")
        REPORTS.write_text(_lines(kept, 0) + "\n", encoding="utf-8")
    print(table())
