"""All that decides what a sweep measures. The journal keeps it, so a resumed sweep is the same one."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from webgemm.errors import InputError, choose, explain
from webgemm.headless.browser import default_flags
from webgemm.headless.sweepfile import JOB_KEYS, deal, read_shard, read_sweep_file
from webgemm.kernels import find_kernel, kernels
from webgemm.model import RIVALS, Run
from webgemm.model.files import load_run
from webgemm.plans.like import settings_like
from webgemm.plans.planner import checked, plans
from webgemm.plans.settings import Entry, RunSettings
from webgemm.plans.stages.rivals import require_installed

MAX_REPEAT = 100

_NARROWING = ("shapes", "kernels", "precisions", "seed", "peers")


class Job(BaseModel):
    settings: RunSettings = RunSettings()
    repeat: int = Field(default=1, ge=1, le=MAX_REPEAT)
    native: bool = False
    require_hardware: bool = False
    flags: list[str] = Field(default_factory=default_flags, max_length=100)
    shard: str | None = None

    def choices(self) -> dict[str, Any]:
        """Each option that is not at its default."""
        given, usual = ({**dict(job.settings), **dict(job)} for job in (self, Job()))
        return {name: value for name, value in given.items() if value != usual[name] and name != "settings"}


def _listed(
    options: dict[str, Any], grid: list[Entry], only: Sequence[str]
) -> tuple[RunSettings, list[Entry]]:
    """A kernel that is named, but has no grid of its own, runs with its defaults."""
    settings = RunSettings.model_validate({"plan": "grid" if grid else "quick", **options}).named_from(
        kernels()
    )
    plan = plans()[choose("plan", settings.plan, plans())]
    if not plan.needs_entries:
        if grid:
            raise InputError(f"plan {plan.name} picks its own settings; a grid needs plan grid or retime")
        return settings, []
    gridded = {entry.kernel for entry in grid}
    plain = [name for name in settings.kernels if name not in gridded]
    entries = [
        Entry(kernel=name, params={} if name in RIVALS else find_kernel(name).defaults) for name in plain
    ]
    entries += [entry for entry in grid if not only or entry.kernel in settings.kernels]
    if entries and not settings.shapes:
        raise InputError(f"plan {plan.name} needs a shape: give --shape, or list shapes in the file")
    return settings.model_copy(update={"kernels": []}), entries


def make_job(
    asked: Mapping[str, Any],
    *,
    flags: Sequence[str],
    file: Path | None = None,
    like: Path | Run | None = None,
    shard: str | None = None,
    notice: Callable[[str], None] = lambda text: None,
) -> Job:
    """`asked` holds options under the names that a sweep file uses, and overrides the file's."""
    asked = {
        name: value
        for name, value in asked.items()
        if value is not None and value is not False and value != []
    }
    if file and like:
        raise InputError("give a sweep file or --like, not both")
    listed = read_sweep_file(file) if file else None
    options = {**(listed.options if listed else {}), **asked}
    extras = {name: options.pop(name) for name in JOB_KEYS if name in options}
    try:
        if like:
            if fixed := [name for name in options if name not in _NARROWING]:
                raise InputError(
                    f"--like takes what to measure from the run; drop --{fixed[0].replace('_', '-')}"
                )
            base, origin = (like, "the run") if isinstance(like, Run) else (load_run(like), like)
            settings = settings_like(base, origin, RunSettings.model_validate(options).named_from(kernels()))
            entries = settings.entries
            if options.get("peers") and not settings.peers:
                raise InputError(f"--like adds no kernels, and {origin} has no rival's figure; drop --peers")
            if "kernels" not in options and any(r.api == "native" and r.published for r in base.results):
                extras["native"] = True
        else:
            settings, entries = _listed(options, listed.entries if listed else [], asked.get("kernels", ()))
            require_installed(settings)
        if shard is not None:
            index, total = read_shard(shard)
            if not entries:
                raise InputError("--shard splits a sweep file's grid, or the kernels of --like")
            entries, shard = deal(entries, settings, index, total), f"{index}/{total}"
        settings = checked(settings.model_copy(update={"entries": entries}))
        job = Job(settings=settings, flags=list(flags), shard=shard, **extras)
    except ValidationError as error:
        raise InputError(explain(error)) from None
    if listed and listed.skipped:
        notice(f"The grid has {len(listed.entries):,} settings; {listed.skipped:,} more break a constraint.")
    return job
