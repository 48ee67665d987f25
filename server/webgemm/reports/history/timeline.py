"""Puts runs in order, and finds what changed from each to the next."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from webgemm.model import Operation, Result, Run
from webgemm.reports.compare.pairing import by_family, fastest
from webgemm.reports.devices import (
    API_NAMES,
    browser_name,
    browsers_differ,
    device_differences,
    reported_name,
)
from webgemm.reports.run.repeats import setting_key


class Change(NamedTuple):
    kind: str
    text: str
    operation: Operation | None = None
    """The one product that it bears on, if not all."""


def _begun(run: Run) -> datetime | None:
    try:
        moment = datetime.fromisoformat(run.created or "")
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        return None


@dataclass
class Moment:
    """One run's place in a history."""

    number: int
    run: Run
    changes: list[Change]

    @cached_property
    def begun(self) -> datetime | None:
        return _begun(self.run)

    @cached_property
    def figures(self) -> list[Result]:
        """Each kernel's best on each product."""
        return list(map(fastest, by_family(r for r in self.run.results if r.published).values()))


def _of_surroundings(earlier: Run, later: Run) -> Iterator[Change]:
    before, after = earlier.environment, later.environment
    if browsers_differ(before, after):
        yield Change("browser", f"{browser_name(before)} to {browser_name(after)}")
    if flags := sorted(set(before.flags) ^ set(after.flags)):
        yield Change("flags", " ".join(flags))
    if differences := device_differences(before, after):
        yield Change("GPU", "; ".join(differences))
        return
    for api in API_NAMES:
        old, new = reported_name(before, api), reported_name(after, api)
        if old and new and old != new:
            yield Change("driver", f"{old} to {new}")


def _of_shaders(latest: dict[object, object], run: Run) -> Iterator[Change]:
    """Another winner of a search is no edit, so each setting meets itself, as it was last seen."""
    found: dict[object, object] = {}
    for result in (r for r in run.results if r.ours and r.shader_hash):
        family = result.operation, result.kernel
        now = {family: str(result.kernel_version), setting_key(result): result.shader_hash}
        if any(latest.get(key, value) != value for key, value in now.items()):
            yield Change("shader", f"{result.kernel} changed", result.operation)
        found |= now
    latest |= found


def timeline(runs: Sequence[Run]) -> list[Moment]:
    """Oldest first, or as given if any run does not say when it began."""
    if all(map(_begun, runs)):
        runs = sorted(runs, key=lambda run: _begun(run) or 0)
    shaders: dict[object, object] = {}
    moments: list[Moment] = []
    for run in runs:
        changes = [*(_of_surroundings(moments[-1].run, run) if moments else ()), *_of_shaders(shaders, run)]
        moments.append(Moment(len(moments) + 1, run, list(dict.fromkeys(changes))))
    return moments
