"""Correctness only: every kernel's presets, with no timing."""

from webgemm.model import Operation, Shape
from webgemm.model.operation import precisions_for
from webgemm.model.tensors import round_up
from webgemm.plans.protocol import Entry
from webgemm.plans.stages.fitting import fitted_preset
from webgemm.plans.stages.rivals import rivals_in
from webgemm.plans.stages.trials import Context, Plan, Stage, each_once

# More than one tile of any preset each way, with a ragged edge on all three sides.
_SHAPE = Shape(m=131, n=133, k=71)


def _shape(ctx: Context) -> Shape:
    return _SHAPE.model_copy(update={"k": round_up(_SHAPE.k, ctx.settings.depth_multiple)})


def _entries(ctx: Context, op: Operation) -> list[Entry]:
    entries = []
    for kernel in ctx.families(op):
        presets = [fitted_preset(kernel, name, op, ctx.environment) for name in kernel.presets]
        own = presets or [Entry(kernel=kernel.name, params=kernel.defaults)]
        if not any(ctx.can_run(entry, op) for entry in own):
            # Presets may name shapes that this adapter lacks, while its starting points follow the device.
            own += [
                Entry(kernel=kernel.name, params=kernel.defaults | p)
                for p in kernel.starts(op, ctx.environment)
            ]
        entries += own
    if not ctx.settings.precisions and op.precision != "f32":
        entries = [entry for entry in entries if ctx.can_run(entry, op)]
    return entries + [
        Entry(kernel=rival.name, params=rival.defaults) for rival in rivals_in(ctx.settings, op)
    ]


def _stages(ctx: Context) -> Stage[None]:
    work = {
        op: _entries(ctx, op) for op in ctx.settings.operations([_shape(ctx)], precisions_for(ctx.settings))
    }
    progress = len(ctx.history) / max(1, sum(map(len, work.values())))
    for op, entries in work.items():
        yield from each_once(
            ctx,
            entries,
            op,
            part=op.key,
            stage="check",
            mode="check",
            label=f"Checking {op}",
            progress=progress,
        )


PLANS = [
    Plan("check", "Check that every kernel is right on this GPU, with no timing.", _stages, lambda ctx: 60)
]
