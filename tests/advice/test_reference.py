"""The advice, replayed against the trials that were recorded on an H200."""

import json
import statistics
from collections import defaultdict

import pytest

from tests.releases.surface import H200
from tests.support import ROOT
from webgemm.advice.adviser import Adviser
from webgemm.advice.best import recommend
from webgemm.advice.caller import UNKNOWN_GPU, Caller
from webgemm.advice.defaults import default_setting
from webgemm.advice.table import offline_table
from webgemm.kernels import kernels
from webgemm.kernels.families.tiled_cost import microseconds
from webgemm.kernels.families.tiled_starts import PORTABLE, TILINGS, fastest_forms
from webgemm.model import Operation, Shape
from webgemm.model.files import load_run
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
        timed[min(timed, key=lambda setting: microseconds(dict(setting), op))] / max(timed.values())
        for op, timed in recorded().items()
    ]
    assert len(shares) > 10 and min(shares) > 0.9 and statistics.fmean(shares) > 0.97


@pytest.mark.parametrize("name", ["h200", "h200-2048"])
def test_the_cost_model_picks_well_in_complete_grids(name):
    grid = json.loads((ROOT / f"tests/search/recorded/{name}.json").read_text())
    op = Operation.of(Shape.parse(grid["shape"]))
    timed = [
        (
            microseconds(
                TILED.defaults | grid["other_params"] | dict(zip(grid["axes"], values, strict=True)), op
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
            with Adviser.from_runs(rest) as adviser:
                [advised] = adviser.rank(op, Caller.of(RUNS[0].environment), count=1)
            if gflops := timed.get(tuple(advised.params.items())):
                shares.append(gflops / max(timed.values()))
    assert len(shares) >= 5 and min(shares) > 0.7 and statistics.fmean(shares) > 0.9


@pytest.mark.parametrize("limits", [{}, GRANTED], ids=["core", "granted"])
def test_every_route_gives_the_same_tuned_kernel(reference, look_up, limits):
    queries, expected = [], []
    for shape in SHAPES:
        asked = {"shape": shape, "limits": [json.dumps(limits)]}
        query = BestQuery(renderer=H200, **asked)
        found = recommend(reference.store, query.caller(), query.operation())
        shipped = ShipQuery(gpu=[H200], **asked).answer(reference.store).choice
        assert kernels()[found.kernel].role == "contender"
        assert (shipped.kernel, shipped.params) == (found.kernel, found.params)
        queries.append({**dict(Shape.parse(shape)), "renderer": H200, "limits": limits})
        expected.append(
            {n: getattr(found, n) for n in ("kernel", "kernel_version", "params", "match", "runs")}
        )
    answers = look_up(offline_table(reference.store), queries)
    assert dict(zip(SHAPES, answers, strict=True)) == dict(zip(SHAPES, expected, strict=True))


def test_the_released_module_reads_today_s_table(reference, look_up):
    queries = [{"m": 4096, "n": 4096, "k": 4096, "renderer": name, "limits": GRANTED} for name in (H200, "")]
    table = offline_table(reference.store)
    known, unknown = look_up(table, queries, ROOT / "tests/releases/32c93f7/lookup.js")
    assert known == look_up(table, queries)[0] and known["match"] == "model"
    assert (unknown["kernel"], unknown["match"]) == ("tiled", "default")


@pytest.mark.parametrize(
    ("shape", "fields", "kernel"),
    [
        ("1x4096x4096", {}, "matvec"),
        ("4096x2x4096", {"precision": "f16"}, "matvec"),
        ("1x4096x4096", {"weights": "q4"}, "qmatvec"),
        ("512x4096x4096", {"weights": "q4_k", "bias": True}, "tiled"),
        ("512x4096x4096", {"weights": "q8", "precision": "i8"}, "qtiled"),
        ("4000x4000x16", {}, "rank-update"),
        ("8192", {}, "tiled"),
    ],
)
def test_the_default_suits_the_product(reference, look_up, shape, fields, kernel):
    op = Operation.of(Shape.parse(shape), **fields)
    family, params = default_setting(op)
    [offline] = look_up(offline_table(reference.store), [op.model_dump()])
    assert family.name == offline["kernel"] == kernel and offline["params"] == params


def test_tilings_are_valid_and_the_portable_ones_fit_core_limits():
    for op in (Operation(m=999, n=999, k=999), Operation(m=1024, n=1024, k=1024, trans_b=True)):
        assert all(TILED.contains(TILED.defaults | params) for params in fastest_forms(TILINGS, op))
        assert all(UNKNOWN_GPU.can_run(TILED, TILED.defaults | p, op) for p in fastest_forms(PORTABLE, op))


def test_each_group_s_list_ends_within_core_limits(reference):
    groups = {group.name: group for group in reference.groups()}
    assert {"model:nvidia-h200", "vendor:nvidia", "vendor:arm"} < groups.keys() and [*groups][-1] == "default"
    op = Operation(m=2048, n=2048, k=2048, precision="f16")
    lists = {name: reference.rank_for_group(op, group) for name, group in groups.items()}
    for listed in lists.values():
        assert any(UNKNOWN_GPU.can_run(kernels()[each.kernel], each.params, op) for each in listed)
    assert "chromium-experimental-subgroup-matrix" in lists["model:nvidia-h200"][0].features
    assert "maxComputeWorkgroupStorageSize" not in lists["vendor:arm"][0].limits


@pytest.mark.parametrize("name", ["H200", " h200", "NVIDIA H200", "nvidia-h200"])
def test_a_gpu_to_ship_to_may_be_named_by_its_model_alone(reference, name):
    shipment = ShipQuery(gpu=[name, "H20"]).answer(reference.store)
    assert ([figure.gpu for figure in shipment.gpus], shipment.unmeasured) == (["nvidia-h200"], ["H20"])
