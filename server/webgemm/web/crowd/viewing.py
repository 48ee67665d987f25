"""Arranges one run, or two, for reading."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from webgemm.gpus import Identity, identify_device
from webgemm.kernels.address import shader_url
from webgemm.model import Operation, Result, Run
from webgemm.store.derive import APIS, judge
from webgemm.store.settings import read_setting


@dataclass(frozen=True)
class Line:
    """A published figure, and what this site makes of it."""

    result: Result
    flagged: bool
    objection: str | None
    setting: str | None

    @property
    def shader_url(self) -> str | None:
        """Rendered from this site's own templates. An upload never supplies shader text."""
        if self.setting is None:
            return None
        return shader_url(self.result.kernel, read_setting(self.setting)[1], self.result.operation)


@dataclass(frozen=True)
class Pair:
    op: Operation
    first: Result | None
    second: Result | None

    @property
    def either(self) -> Result:
        found = self.first or self.second
        assert found
        return found

    @property
    def ratio(self) -> float | None:
        """The second's speed over the first's."""
        return (self.second.gflops or 0) / (self.first.gflops or 1) if self.first and self.second else None

    @property
    def overlapping(self) -> bool:
        both = [result for result in (self.first, self.second) if result]
        return max(r.gflops_low or 0 for r in both) <= min(r.gflops_high or 0 for r in both)

    @property
    def same_versions(self) -> bool:
        return (
            len({(str(r.kernel_version), str(r.method_version)) for r in (self.first, self.second) if r}) == 1
        )


def identities(run: Run) -> dict[str, Identity]:
    return {api: identify_device(run.environment, api) for api in APIS if run.environment.device(api)}


def lines_by_operation(run: Run) -> dict[Operation, list[Line]]:
    """Published figures, fastest first, under each operation in the order it was measured."""
    devices = identities(run)
    lines: dict[Operation, list[Line]] = defaultdict(list)
    for result in run.results:
        if result.published:
            op = result.operation
            setting, objection = judge(result, devices.get(result.api, Identity()))
            lines[op].append(
                Line(result, run.needed_flags(result), objection if result.ours else None, setting)
            )
    return {op: sorted(found, key=lambda line: -(line.result.gflops or 0)) for op, found in lines.items()}


def _fastest_of_each_kernel(run: Run) -> dict[tuple[Any, ...], Result]:
    fastest: dict[tuple[Any, ...], Result] = {}
    for op, lines in lines_by_operation(run).items():
        for line in lines:
            fastest.setdefault((op, line.result.api, line.result.kernel), line.result)
    return fastest


def pair_up(first: Run, second: Run) -> list[Pair]:
    """Each kernel's fastest figure on each operation. What both runs measured comes first."""
    left, right = _fastest_of_each_kernel(first), _fastest_of_each_kernel(second)
    pairs = [Pair(key[0], left.get(key), right.get(key)) for key in left | right]
    return sorted(pairs, key=lambda pair: pair.ratio is None)
