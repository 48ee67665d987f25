"""Long runs: what a request carries, how many there are, and that the run can be uploaded."""

from itertools import islice, product

import pytest

from tests.plans import simulation
from tests.plans.simulation import asked, play
from webgemm.errors import InputError
from webgemm.kernels import kernels
from webgemm.plans.bounds import require_uploadable
from webgemm.plans.planner import next_step
from webgemm.plans.protocol import HEAT, Outcome, PlanRequest
from webgemm.plans.settings import Entry, RunSettings
from webgemm.plans.stages import contest


def unknown(count):
    """Settings that need no rendering."""
    return [Entry(kernel="naive", params={"number": number}) for number in range(count)]


def tiled(count):
    kernel = kernels()["tiled"]
    space = (dict(zip(kernel.space, values, strict=True)) for values in product(*kernel.space.values()))
    return [Entry(kernel="tiled", params=params) for params in islice(space, count)]


@pytest.mark.parametrize("plan", ["grid", "retime"])
def test_a_longer_list_takes_no_more_requests(plan):
    steps, _ = play(plan=plan, shapes=[64], entries=unknown(2100))
    assert [result.params["number"] for result in asked(steps)] == list(range(2100))
    assert len(steps) <= 32


def test_finalists_come_a_heat_at_a_time():
    steps, _ = play(plan="retime", shapes=[64], entries=unknown(70))
    assert [(len(step.trials), step.heat) for step in steps] == [(HEAT, HEAT), (HEAT, HEAT), (6, HEAT)]


def test_no_history_makes_a_contests_finals_larger():
    request = PlanRequest(
        settings=RunSettings(plan="tune", shapes=[64], kernels=["naive"]), environment=simulation.BOTH_APIS
    )
    known = {"part": next_step(request).step.trials[0].result.part, "status": "ok", "ms": 1, "spent_s": 1}
    request.history = [
        Outcome(kernel=e.kernel, params=e.params, **known, stage="baseline") for e in unknown(1000)
    ]
    request.history.append(Outcome(kernel="naive", **known, stage="final"))
    assert len(next_step(request).step.trials) == HEAT


@pytest.mark.parametrize("plan", ["tune", "quick"])
def test_a_shortened_history_plans_the_same_run(plan, monkeypatch):
    sizes = []

    def noting(request, *rest):
        sizes.append(len(request.history))
        return next_step(request, *rest)

    monkeypatch.setattr(simulation, "next_step", noting)
    settings = {"plan": plan, "shapes": [64, 128, 256], "kernels": ["naive", "tiled"], "budget": 5}
    short, short_s = play(**settings)
    carried = sizes[-1]
    whole, whole_s = play(**settings, forgetful=False)
    assert asked(short) == asked(whole) and short_s == pytest.approx(whole_s)
    assert carried < sizes[-1] - 10


def test_a_search_ends_before_its_run_is_full(monkeypatch):
    monkeypatch.setattr(contest, "MAX_TRIALS", 20)
    steps, _ = play(plan="tune", shapes=[64, 128], kernels=["tiled"], budget=86_400)
    assert [result.m for result in asked(steps, "search")] == [64] * 10 + [128] * 10
    assert {result.m for result in asked(steps, "final")} == {64, 128}


def test_a_sweep_that_could_not_be_uploaded_is_refused():
    entries = tiled(10_000)
    require_uploadable(RunSettings(plan="grid", shapes=[64], entries=entries), 100)
    require_uploadable(RunSettings(plan="retime", shapes=[64], entries=entries), 1)
    require_uploadable(RunSettings(plan="tune", budget=86_400), 100)
    with pytest.raises(InputError, match=r"can be uploaded holds 2,000,000; use a lower --repeat"):
        require_uploadable(RunSettings(plan="retime", shapes=[64], entries=entries[:2000]), 100)


def slow_to_begin(monkeypatch, seconds):
    """The first trial takes so much longer, as it does where it makes large operands."""
    measure, extra = simulation._measure, [seconds]

    def slower(*arguments):
        outcome = measure(*arguments)
        return outcome.model_copy(update={"spent_s": outcome.spent_s + (extra.pop() if extra else 0)})

    monkeypatch.setattr(simulation, "_measure", slower)
    monkeypatch.setattr(contest, "_SEARCH_BATCH", 1)


def searched(shape, budget):
    nvidia = simulation.device(vendor="nvidia")
    steps, _ = play(
        nvidia, plan="tune", shapes=[shape], weights="q4", kernels=["qmatvec", "tiled"], budget=budget
    )
    return [result.kernel for result in asked(steps, "search")]


def test_making_a_large_layer_leaves_time_to_search_and_a_slow_compile_does_not(monkeypatch):
    slow_to_begin(monkeypatch, 4)
    assert len(searched("1x4096x14336", 4)) >= 3
    slow_to_begin(monkeypatch, 4)
    assert len(searched("1x256x256", 4)) == 1


def test_a_family_that_is_far_behind_gets_one_early_trial():
    assert searched("1x4096x14336", 30)[:6].count("tiled") == 1
    assert searched("64x4096x14336", 30)[:6].count("tiled") == 3
