"""Who reaches a contest's finals, and how long those take."""

from collections.abc import Sequence

from webgemm.model import WebGl, WebGpu
from webgemm.plans.protocol import Outcome
from webgemm.plans.stages.trials import fastest_first

FINALISTS = 3
# Screening is good to a few percent, so a setting further behind than this cannot win the finals.
_FINALIST_MARGIN = 1.08
# Past this many, it is the device that is failing and not the settings.
_MOST_REPLACED = 3
# Entering, three of the shortest samples and both checks again, in steps and idle waits of a coarse clock.
_GRAINS_A_FINALIST = 55


def finalists(outcomes: Sequence[Outcome], most: int = FINALISTS) -> list[Outcome]:
    ranked = fastest_first(outcomes)
    return [o for o in ranked[:most] if (o.ms or 0) <= (ranked[0].ms or 0) * _FINALIST_MARGIN]


def still_standing(screened: Sequence[Outcome], finals: Sequence[Outcome]) -> list[Outcome]:
    """Without those that crashed or failed in the finals, so that the next best takes the place."""
    lost = [outcome.key for outcome in finals if outcome.status != "ok"][:_MOST_REPLACED]
    return [outcome for outcome in screened if outcome.key not in lost]


def finals_s(field: Sequence[Outcome], rounds: int) -> float:
    # Besides its rounds, a finalist is paced, warmed up and checked twice.
    return sum(1.2 * (rounds + 4) * o.sample_s + 2 * o.check_s for o in field)


def hurried_finalist_s(device: WebGpu | WebGl | None) -> float:
    """The least that a finalist takes under a coarse clock, or 0 under any other."""
    if device is None or not device.coarse_clock:
        return 0
    return _GRAINS_A_FINALIST * device.grain_ms / 1000
