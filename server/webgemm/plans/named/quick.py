"""The default plan: about 30 seconds, on sizes that suit the device."""

from webgemm.kernels import kernels
from webgemm.kernels.families.tiled_starts import PANEL
from webgemm.model import Precision
from webgemm.plans.protocol import Entry
from webgemm.plans.stages.contest import Contest
from webgemm.plans.stages.probing import ceilings
from webgemm.plans.stages.sizing import suitable_shape
from webgemm.plans.stages.trials import Context, Event, Plan, Stage

_SECONDS = 30
_CONTESTS_SECONDS = 23
_WEIGHTS = {"webgpu": 5, "webgl2": 1}
_DEFAULT_PRECISIONS: dict[str, list[Precision]] = {"webgpu": ["f32"], "webgl2": ["f32", "f16"]}


def _panel() -> list[Entry]:
    tiled = kernels()["tiled"]
    return [Entry(kernel="tiled", params=tiled.resolve(tiled.presets[name]), label=name) for name in PANEL]


def _events(ctx: Context) -> list[Event]:
    """Each API and precision that has a kernel to run. The product's size is yet to be chosen."""
    events = [
        (api, ctx.settings.operation(ctx.settings.any_shape, precision))
        for api in _WEIGHTS
        for precision in ctx.settings.precisions or _DEFAULT_PRECISIONS[api]
    ]
    return [(api, op) for api, op in events if ctx.contested(op, api)]


def _stages(ctx: Context) -> Stage[None]:
    settings, events = ctx.settings, _events(ctx)
    if events and not settings.kernels:
        yield from ceilings(ctx)
    for api, op in events:
        if settings.budget:
            whole, sharers = settings.budget, [event for event in events if event[1] == op]
        else:
            whole, sharers = _CONTESTS_SECONDS / max(1, len(settings.shapes)), events
        budget = whole * ctx.budget_share((api, op), sharers, _WEIGHTS)
        for shape in settings.shapes or [(yield from suitable_shape(ctx, api))]:
            yield from Contest(ctx, settings.operation(shape, op.precision), api, budget, _panel()).run()


def _seconds(ctx: Context) -> float:
    contests = max(1, len(ctx.settings.shapes)) * len({op.precision for _, op in _events(ctx)})
    return ctx.settings.budget * contests if ctx.settings.budget else _SECONDS


PLANS = [Plan("quick", "About 30 seconds: the baseline, a tuned kernel and WebGL2.", _stages, _seconds)]
