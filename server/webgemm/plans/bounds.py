"""Refuses, before it starts, a sweep whose run no server would take."""

from webgemm.errors import InputError
from webgemm.model.json_limits import LARGE
from webgemm.plans.settings import MAX_TRIALS, RunSettings

# The most that a result, with its place in the settings, holds besides its parameters and samples.
_VALUES_A_RESULT = 60
_USUAL_PARAMS = 24
_SAMPLES_A_FINAL = 15
_FINALS_A_PRODUCT = {"ladder": 48}
_USUAL_FINALS = 12
# A plan that is given no shapes chooses up to this many.
_CHOSEN_SHAPES = 16


def require_uploadable(settings: RunSettings, repeat: int) -> None:
    """Counts JSON values, which are what a run of many samples runs out of first."""
    products = len(settings.operations([])) or _CHOSEN_SHAPES * max(1, len(settings.precisions))
    if settings.plan == "retime":
        finals = settings.listed_trials
    elif settings.entries:
        finals = min(settings.listed_trials, 3 * products * len({e.kernel for e in settings.entries}))
    else:
        finals = products * _FINALS_A_PRODUCT.get(settings.plan, _USUAL_FINALS)
    params = max((len(entry.params) for entry in settings.entries), default=_USUAL_PARAMS)
    results = settings.listed_trials or MAX_TRIALS
    # A result's parameters are listed in the settings too.
    values = results * (_VALUES_A_RESULT + 2 * params) + finals * _SAMPLES_A_FINAL * repeat
    if values > LARGE.values:
        raise InputError(
            f"this run could hold {values:,} values, and one that can be uploaded holds {LARGE.values:,}; "
            "use a lower --repeat, fewer shapes or settings, or --shard"
        )
