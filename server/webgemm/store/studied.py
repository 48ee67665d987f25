"""What a run tells the study that it is labelled with."""

from collections.abc import Iterable
from typing import Any

from webgemm.kernels import kernels
from webgemm.model import Result, Run
from webgemm.model.labels import STUDY

MAX_STUDY_TRIALS = 2000

_LONGEST_REASON = 300


def study_of(run: Run) -> str | None:
    return (run.labels or {}).get(STUDY)


def kept_apart(run: Run) -> bool:
    """Whether it ran a user's kernel for a study, and so is shown only there."""
    return bool(study_of(run)) and any(r.own or (r.ours and r.kernel not in kernels()) for r in run.results)


def _weight(result: Result) -> tuple[bool, ...]:
    return result.status != "wrong", not result.final, result.status != "ok"


def study_trials(results: Iterable[Result]) -> list[dict[str, Any]]:
    """One for each setting and product: a wrong answer if it gave any, or else its final, or its first."""
    chosen: dict[object, Result] = {}
    for result in sorted((r for r in results if r.ours and r.stage != "sizing"), key=_weight):
        chosen.setdefault((result.operation, result.kernel, frozenset(result.params.items())), result)
    return [
        {
            "operation": r.operation.model_dump(exclude_defaults=True),
            **r.model_dump(include={"kernel", "kernel_version", "params", "status", "final", "gflops"}),
            # PostgreSQL's text cannot hold a zero byte.
            "reason": (r.reason or "")[:_LONGEST_REASON].replace("\0", ""),
        }
        for r in list(chosen.values())[:MAX_STUDY_TRIALS]
    ]
