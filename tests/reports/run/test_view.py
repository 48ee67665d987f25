from tests.reports.made_up import result, run_of
from webgemm.reports.run.view import RunView


def facts(*results):
    return {fact.name: fact.value for fact in RunView(run_of(*results)).headline.facts}


def test_the_best_rival_may_be_on_the_other_api():
    ours, beside = result([1], part="gpu"), result([8], "jax-js", part="gpu")
    other = result([2], "tfjs-webgl", api="webgl2", part="gl")
    assert facts(ours, beside, other)["Against the best rival"] == "2.00×"
    assert "Against the best rival" not in facts(ours, other), "ours was not timed on a rival's clock"


def test_drift_is_the_largest_signed_change_or_else_that_between_halves():
    timings = [("panel", 1), ("drift", 0.95), ("drift", 1.25)]
    trials = [result([ms], final=False, stage=stage) for stage, ms in timings]
    final = result([1.1, 1.1, 1, 1])
    assert (facts(*trials, final)["Drift"], facts(final)["Drift"]) == ("\N{MINUS SIGN}20%", "+10%")


def test_products_that_read_alike_stay_apart():
    run = run_of(result([1], alpha=1.0000001), result([2], alpha=1.0000002))
    assert [len(product.ours) for product in RunView(run).products] == [1, 1]
