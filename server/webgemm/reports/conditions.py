"""What about the browser or the device limited a run, as a lead and a sentence for each."""

from collections.abc import Iterator

from webgemm.model import Run
from webgemm.reports.devices import API_NAMES
from webgemm.reports.wording import duration


def conditions(run: Run) -> Iterator[tuple[str, str]]:
    devices = {name: device for api, name in API_NAMES.items() if (device := run.environment.device(api))}
    if coarse := {name: device.grain_ms for name, device in devices.items() if device.coarse_clock}:
        yield (
            f"This browser's clock is coarse: it times {' and '.join(coarse)} "
            f"only to about {duration(max(coarse.values()))}.",
            "To keep to its time the run tried fewer settings, took fewer and longer samples, "
            "and widened its intervals.",
        )
    if run.environment.webgpu and run.environment.webgpu.feature_level == "compatibility":
        yield "WebGPU ran in compatibility mode.", "Its lower limits rule out the larger settings."
    if budgets := [device.memory_budget for device in devices.values() if device.memory_budget]:
        yield (
            f"This device has a memory budget of {min(budgets) >> 20:,} MiB.",
            "Sizes that the run chose keep within it, since a phone closes a tab that uses more.",
        )
