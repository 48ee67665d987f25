"""One figure from several fresh browsers: their samples end to end, with `repeats` counting them."""

import statistics
from collections.abc import Hashable, Sequence
from itertools import accumulate, pairwise

from webgemm.kernels import kernels
from webgemm.model import Result, Run


def setting_key(result: Result) -> Hashable:
    """Equal for one setting on one product. A parameter that a kernel gained later counts as its default."""
    kernel = kernels().get(result.kernel)
    params = {**(kernel.defaults if kernel else {}), **result.params}
    return result.operation, result.api, result.kernel, frozenset(params.items())


def browser_medians(result: Result) -> list[float]:
    """The median time in each browser that measured this result."""
    samples = result.samples_ms
    counts = result.repeats or []
    if sum(counts) != len(samples):
        counts = [len(samples)] if samples else []
    return [statistics.median(samples[start:end]) for start, end in pairwise([0, *accumulate(counts)])]


def spread(result: Result) -> float | None:
    """How much longer the slowest browser took than the fastest, as a share."""
    medians = browser_medians(result)
    return max(medians) / min(medians) - 1 if len(medians) > 1 else None


def _pooled(first: Result, later: Sequence[Result]) -> Result:
    if wrong := next((result for result in later if result.status == "wrong"), None):
        return wrong
    timed = [first, *(result for result in later if result.published)]
    timers = {result.timer for result in timed}
    changes = {
        "samples_ms": [ms for result in timed for ms in result.samples_ms],
        "repeats": [len(result.samples_ms) for result in timed],
        "error": max((result.error for result in timed if result.error is not None), default=None),
        "timer": first.timer if len(timers) == 1 else "mixed",
    }
    return Result.model_validate({**first.model_dump(), **changes})


def pool_repeats(runs: Sequence[Run]) -> Run:
    """The first run, with the samples of the others. A kernel that was wrong in any of them is wrong."""
    first, *others = runs
    if not others:
        return first
    later = [{setting_key(result): result for result in run.results} for run in others]
    results = [
        _pooled(result, [found[key] for found in later if (key := setting_key(result)) in found])
        if result.published
        else result
        for result in first.results
    ]
    failed = (r for run in others for r in run.results if r.status not in ("ok", "wrong"))
    # One for each setting, however many browsers it failed in, so that a run stays within its limit.
    failures = {setting_key(result): result for result in failed}.values()
    results += [failure.model_copy(update={"final": False, "stage": "repeat"}) for failure in failures]
    return first.model_copy(update={"results": results})
