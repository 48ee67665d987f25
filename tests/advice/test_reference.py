"""The advice, replayed against the trials that were recorded on an H200."""

import json
import random
import statistics
from collections import defaultdict
from itertools import product
from typing import get_args

import pytest

from benchmarks.compilers import COVERS
from tests.releases.surface import H200
from tests.support import ROOT
from webgemm.advice.best import recommend
from webgemm.advice.caller import UNKNOWN_GPU, Caller
from webgemm.advice.defaults import default_setting
from webgemm.advice.reference import store_of
from webgemm.advice.table import offline_table
from webgemm.errors import InputError
from webgemm.kernels import kernels
from webgemm.kernels.counts import case_for_compilers, fitting_tilings
from webgemm.kernels.starts import fastest, standing
from webgemm.kernels.timing import FITTED_CORES, class_of
from webgemm.model import CORE_LIMITS, Operation, Shape
from webgemm.model.files import load_run
from webgemm.model.operation import precisions_for
from webgemm.model.variant import Variant, Weights
from webgemm.model.weights import WEIGHT_FORMATS
from webgemm.resources import REFERENCE_RUNS
from webgemm.web.crowd.queries import BestQuery, ShipQuery

TILED = kernels()["tiled"]
RUNS = [load_run(REFERENCE_RUNS / f"h200-{name}.json") for name in ("sizes", "table", "quick", "tune")]
GRANTED = RUNS[0].environment.webgpu.limits
SHAPES = [
    *("128", "256", "512", "1536", "4096", "100", "900", "2560", "777x1023x515", "197x768x3072"),
    *("1x4096x4096", "4x1024x4096", "24x3584x3584", "4000x16x4000", "4096x1x4096", "3000x5000x24"),
]


def recorded():
    """For each product, the GFLOPS of every setting of `tiled` that was timed on it."""
    speeds = defaultdict(dict)
    for result in (result for run in RUNS for result in run.results):
        if result.kernel == "tiled" and result.gflops:
            speeds[result.operation][tuple((TILED.defaults | result.params).items())] = result.gflops
    return {op: timed for op, timed in speeds.items() if len(timed) > 2}


def test_the_cost_model_picks_well_among_recorded_trials():
    shares = [
        timed[min(timed, key=lambda setting: -standing(TILED, dict(setting), op, FITTED_CORES))]
        / max(timed.values())
        for op, timed in recorded().items()
    ]
    assert len(shares) > 10 and min(shares) > 0.9 and statistics.fmean(shares) > 0.97


@pytest.mark.parametrize("name", ["h200", "h200-2048"])
def test_the_cost_model_picks_well_in_complete_grids(name):
    grid = json.loads((ROOT / f"tests/search/recorded/{name}.json").read_text())
    op = Operation.of(Shape.parse(grid["shape"]))
    timed = [
        (
            -standing(
                TILED,
                TILED.defaults | grid["other_params"] | dict(zip(grid["axes"], values, strict=True)),
                op,
                FITTED_CORES,
            ),
            ms,
        )
        for *values, ms in grid["rows"]
        if isinstance(ms, float)
    ]
    assert min(ms for _, ms in timed) / min(timed)[1] > 0.8


def test_advice_for_a_size_that_was_left_out():
    """Only where the advised setting was also timed at that size can it be scored."""
    shares = []
    for op, timed in recorded().items():
        if op.m == op.n == op.k:
            rest = [
                r.model_copy(update={"results": [x for x in r.results if x.operation != op]}) for r in RUNS
            ]
            with store_of(rest) as evidence:
                advised = recommend(evidence, Caller.of(RUNS[0].environment), op)
            if gflops := timed.get(tuple(advised.params.items())):
                shares.append(gflops / max(timed.values()))
    assert len(shares) >= 5 and min(shares) > 0.7 and statistics.fmean(shares) > 0.9


@pytest.fixture(scope="module")
def table(reference):
    return offline_table(reference)


def best(store, op, **device):
    device = {name: [json.dumps(value)] if name == "limits" else value for name, value in device.items()}
    query = BestQuery(shape=str(op.shape), precision=op.precision, **op.variant, **device)
    try:
        found = recommend(store, query.caller(), op)
    except InputError:
        return None
    return {name: getattr(found, name) for name in ("kernel", "kernel_version", "params", "match", "runs")}


@pytest.mark.parametrize("limits", [{}, GRANTED], ids=["core", "granted"])
def test_every_route_gives_the_same_tuned_kernel(reference, limits):
    for shape in SHAPES:
        found = best(reference, Operation.of(Shape.parse(shape)), renderer=H200, limits=limits)
        shipped = ShipQuery(gpu=[H200], shape=shape, limits=[json.dumps(limits)]).answer(reference).choice
        assert kernels()[found["kernel"]].role == "contender"
        assert (shipped.kernel, shipped.params) == (found["kernel"], found["params"])


@pytest.mark.slow
def test_the_lookup_equals_the_server_at_the_tables_own_shapes_in_every_format(reference, table, look_up):
    ops, rng = [Operation(**shape) for shape in table["shapes"]], random.Random(0)
    measured = sorted({op for run in RUNS for op in run.operations()} & {*ops}, key=str)
    gpus = [{"renderer": H200}, {"vendor": "nvidia"}, {"vendor": "apple"}, {"vendor": "arm"}, {}]
    grants = [{}, {"limits": GRANTED}, {"limits": GRANTED, "features": RUNS[0].environment.webgpu.features}]
    asked = [(op, {"renderer": H200} | grant) for op in measured for grant in grants]
    asked += [(op, rng.choice(gpus) | rng.choice(grants)) for op in rng.sample(ops, 600)]
    assert {op.weights for op, _ in asked} == {*get_args(Weights)}
    answers = look_up(table, [op.model_dump() | device for op, device in asked])
    for (op, device), answer in zip(asked, answers, strict=True):
        assert (answer and {n: v for n, v in answer.items() if n != "safe_range"}) == best(
            reference, op, **device
        )


@pytest.mark.slow
def test_between_its_shapes_the_lookup_gives_a_vendor_what_fits_the_format(table, look_up):
    asked = [
        (vendor, Operation(m=m, n=n, k=k, weights=weights, precision=precision))
        for weights in WEIGHT_FORMATS
        for precision in {"f32", "i8"} & {*precisions_for(Variant(weights=weights))}
        for m, n, k in ((1, 96, 256), (8, 16384, 4096), (1024, 4, 4096), (4096, 4096, 256))
        for vendor in ("amd", "intel", "qualcomm", "arm", "apple")
    ]
    answers = look_up(table, [op.model_dump() | {"vendor": vendor} for vendor, op in asked])
    for (vendor, op), found in zip(asked, answers, strict=True):
        kernel = kernels()[found["kernel"]]
        fitting = (name.split() for name in fitting_tilings()[vendor][case_for_compilers(op)])
        settings = [
            kernel.defaults | {name: int(value) for name, value in (word.split("=") for word in words)}
            for family, *words in fitting
            if family == kernel.name
        ]
        assert found["params"] | {"split_k": 1} in settings, (vendor, op)


@pytest.mark.slow
def test_between_its_shapes_the_lookup_gives_what_core_webgpu_can_run(table, look_up):
    variants = [
        {},
        {"trans_a": True},
        {"trans_b": True},
        {"weights": "q4"},
        {"weights": "q8", "precision": "i8"},
    ]
    ops = [Operation.of(Shape.parse(shape), **variant) for shape in SHAPES for variant in variants]
    for op, found in zip(
        ops, look_up(table, [{**op.model_dump(), "renderer": H200} for op in ops]), strict=True
    ):
        roomy = UNKNOWN_GPU.with_webgpu(limits={n: v for n, v in GRANTED.items() if "Buffer" in n})
        assert roomy.can_run(kernels()[found["kernel"]], found["params"], op), op


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "fields", "kernel"),
    [
        ("1x4096x4096", {}, "matvec"),
        ("4096x2x4096", {"precision": "f16"}, "matvec"),
        ("1x4096x4096", {"weights": "q4"}, "qmatvec"),
        ("512x4096x4096", {"weights": "q4_k", "bias": True}, "tiled"),
        ("512x4096x4096", {"weights": "q8", "precision": "i8"}, "qtiled"),
        ("4000x4000x16", {"vendor": "nvidia"}, "rank-update"),
        ("4096x4096x16", {"vendor": "nvidia"}, "rank-update"),
        ("4000x4000x16", {}, "tiled"),  # rank-update would leave Vega three waves
        ("8192", {}, "tiled"),
    ],
)
def test_the_default_suits_the_product(table, look_up, shape, fields, kernel):
    vendor = fields.pop("vendor", "unknown")
    op = Operation.of(Shape.parse(shape), **fields)
    family, params = default_setting(op, vendor)
    unmeasured = table | {"groups": [group for group in table["groups"] if not group["measured"]]}
    [offline] = look_up(unmeasured, [op.model_dump() | {"vendor": vendor}])
    assert family.name == offline["kernel"] == kernel and offline["params"] == params


def test_tilings_are_valid_and_have_paces_and_the_small_ones_fit_core_limits():
    variants = [{}, {"trans_a": True}, {"trans_b": True}, {"weights": "q4"}, {"weights": "q4_0"}]
    variants += [{"weights": "q8", "precision": "i8"}, {"trans_a": True, "trans_b": True}]
    for variant, m, n, k in product(variants, (1, 2, 3, 8, 999), (1, 2, 4, 9, 999, 1024), (32, 1024)):
        op = Operation(m=m, n=n, k=k, **variant)
        assert all(form.kernel.contains(form.params) for _, form in fastest(op, class_of("nvidia")))
        for vendor in COVERS:
            small = [form for _, form in fastest(op, class_of(vendor))]
            assert small and all(form.kernel.contains(form.params) for form in small)
            assert all(UNKNOWN_GPU.can_run(form.kernel, form.params, op) for form in small)


def test_tensor_cores_go_to_the_gpu_that_has_them_and_a_phone_gets_what_fits_it(reference):
    op, h200 = Operation(m=2048, n=2048, k=2048, precision="f16"), Caller.of(RUNS[0].environment)
    assert "chromium-experimental-subgroup-matrix" in recommend(reference, h200, op).features
    phone = BestQuery(vendor="arm").caller()
    assert recommend(reference, phone, op).params == default_setting(op, "arm")[1]


@pytest.mark.parametrize("name", ["H200", " h200", "NVIDIA H200", "nvidia-h200"])
def test_a_gpu_to_ship_to_may_be_named_by_its_model_alone(reference, name):
    shipment = ShipQuery(gpu=[name, "H20"]).answer(reference)
    assert ([figure.gpu for figure in shipment.gpus], shipment.unmeasured) == (["nvidia-h200"], ["H20"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("told", "vendor"),
    [
        ({"vendor": "img-tec", "architecture": "rogue"}, "imagination"),
        ({"vendor": "4112"}, "imagination"),
        ({"vendor": "4098", "renderer": "AMD Radeon RX 7900 XTX (RADV NAVI31)"}, "amd"),
        ({"vendor": "32902"}, "intel"),
        ({"vendor": "20803"}, "qualcomm"),
        ({"vendor": "5045", "renderer": "Mali-G610"}, "arm"),
        ({"vendor": "0", "renderer": "Apple M2"}, "apple"),
        ({"vendor": "4318"}, "nvidia"),
        ({"vendor": "nvidia"}, "nvidia"),
        ({"vendor": "4318", "renderer": "NVIDIA GeForce RTX 3060"}, "nvidia"),
    ],
    ids=str,
)
def test_an_adapter_is_known_by_what_browsers_and_deno_send(reference, table, look_up, told, vendor):
    op = Operation(m=4096, n=4096, k=4096)
    assert BestQuery(**told).caller().identity.vendor == vendor
    [offline] = look_up(table, [op.model_dump() | told])
    assert offline == best(reference, op, **told)
    assert offline["match"] == ("vendor" if vendor == "nvidia" else "default")
    assert vendor == "nvidia" or offline["params"] == default_setting(op, vendor)[1]


@pytest.mark.parametrize("m", [512, 1024, 2048, 8192])
def test_advice_for_many_rows_of_quantised_weights_asks_only_for_scratch_that_it_gets(
    reference, monkeypatch, m
):
    op, limits = Operation(m=m, n=4096, k=14336, weights="q4"), dict.fromkeys(CORE_LIMITS, 2**31)
    found = best(reference, op, renderer=H200, limits=limits)
    monkeypatch.setattr("webgemm.kernels.operands.MOST_SCRATCH", 2**40)
    assert sum(kernels()[found["kernel"]].render(found["params"], op).buffers.values()) <= 64e6
