"""The one ranking of settings for a device and an operation, by expected share of the best speed."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

from webgemm.advice.caller import Caller, Match
from webgemm.advice.defaults import default_settings
from webgemm.advice.evidence import Contender, fault_counts
from webgemm.advice.findings import Finding, Source, measured_cores, role_of, ruled_out, sources
from webgemm.advice.likeness import carries
from webgemm.advice.reader import Reader
from webgemm.kernels import Kernel
from webgemm.kernels.families.tiled_cost import FITTED_CORES
from webgemm.kernels.families.tiled_starts import class_of
from webgemm.model import Operation, Params
from webgemm.store import Store
from webgemm.store.settings import read_setting, setting_key

SHARES = {
    # What a measured share is worth: by whose runs it comes from, and for each doubling of distance.
    "model": 1.0,
    "architecture": 0.97,
    "vendor": 0.94,
    "any_backend": 0.985,
    "doubling": 0.997,
    # On another GPU than the cost model's, for each doubling past the nearest that a group measured.
    "past_nearest": 0.97,
    # The first default: usually, at least, and on a GPU as large as the one that the defaults were fitted to.
    "default": 0.7,
    "least_default": 0.5,
    "fitted_default": 0.92,
    "fitted_model_default": 0.96,
    "next_default": 0.97,
}


@dataclass(frozen=True)
class Ranked:
    setting: str
    share: float
    match: Match = "default"
    finding: Finding | None = None
    contender: Contender | None = None

    @property
    def kernel_and_params(self) -> tuple[Kernel, Params]:
        return read_setting(self.setting)


class Ranking:
    def __init__(self, store: Store | Reader, caller: Caller, op: Operation) -> None:
        self.reader = reader = store if isinstance(store, Reader) else Reader(store)
        self.caller, self.op = caller, op
        self.sources = list(sources(reader, caller, op))
        sized_by, self.cores = measured_cores(reader, caller) or (
            None,
            class_of(caller.identity.vendor).cores,
        )
        self._faults = cache(partial(fault_counts, reader))
        self._fitted = fitted = sized_by and self.cores == FITTED_CORES and caller.identity.vendor == "nvidia"
        self._default_share = SHARES[
            "default" if not fitted else "fitted_model_default" if sized_by == "model" else "fitted_default"
        ]

    def own_sources(self) -> list[Source]:
        """The runs of the caller's GPU alone. If it is masked, that is all who gave the same description."""
        if not self.caller.identity.masked:
            return [source for source in self.sources if source.match == "model"]
        gpu = self.caller.identity.slug
        return list(sources(self.reader, self.caller, self.op, [("model", {"gpu": gpu})]))

    def _usable(self, contender: Contender, finding: Finding, match: Match) -> bool:
        gpu = self.caller.identity.slug
        reports = self._faults(frozenset([gpu, *(row.gpu for row in finding.raw_rows)]))
        return not ruled_out(
            contender, reports.get(contender.setting, Counter()), gpu
        ) and self.caller.can_run(*read_setting(contender.setting), self.op, ran_here=match == "model")

    def _weighed(self, bar: Callable[[], float]) -> Iterator[tuple[Match, Finding, float]]:
        """Each finding that could pass the bar, with what a share measured there is worth."""
        read = set()
        for source in self.sources:
            worth = SHARES[source.match] * (1 if "backend" in source.scope else SHARES["any_backend"])
            for finding in source.findings if worth > bar() else []:
                weight = worth * SHARES["doubling"] ** finding.distance * finding.trust
                if not self._fitted:
                    weight *= SHARES["past_nearest"] ** (finding.distance - source.findings[0].distance)
                # A wider group often has no more rows than a narrower one.
                rows = (finding.key, finding.cell.devices)
                if rows not in read and (weight > bar() or finding.trust < 1):
                    read.add(rows)
                    yield source.match, finding, weight

    def measured(self, count: int) -> list[Ranked]:
        """The best settings that runs vouch for, best first. What cannot be among them is not read."""
        found: dict[str, Ranked] = {}
        judged = set()
        bar = 0.0

        def leaders() -> list[Ranked]:
            return sorted(found.values(), key=lambda ranked: -ranked.share)[:count]

        def current_bar() -> float:
            return bar

        for match, finding, weight in self._weighed(current_bar):
            for contender in finding.contenders:
                # The narrowest group that timed a setting on an operation has the last word on it.
                if (finding.key, contender.setting) in judged:
                    continue
                judged.add((finding.key, contender.setting))
                if (share := weight * contender.share) <= bar:
                    continue
                share *= carries(*read_setting(contender.setting), finding.operation, self.op, self.cores)
                known = found.get(contender.setting)
                if share > max(bar, known.share if known else 0) and self._usable(contender, finding, match):
                    found[contender.setting] = Ranked(contender.setting, share, match, finding, contender)
                    bar = leaders()[-1].share if len(found) >= count else 0
        return leaders()

    def _within_reach(self) -> float:
        """The share that the nearest search found within the caller's limits, defaults included."""
        for source in self.sources:
            for finding in source.findings:
                tuned = (c for c in finding.contenders if role_of(c.setting) == "contender")
                return next((c.share for c in tuned if self._usable(c, finding, source.match)), 1)
        return 1

    def defaults(self, count: int) -> list[Ranked]:
        wrong = self._faults(frozenset([self.caller.identity.slug]))
        first = max(SHARES["least_default"], self._default_share * self._within_reach())
        found: dict[str, Ranked] = {}
        for kernel, params in default_settings(self.caller, self.op):
            key = setting_key(kernel, params)
            if key and key not in wrong and key not in found and self.caller.can_run(kernel, params, self.op):
                found[key] = Ranked(key, first * SHARES["next_default"] ** len(found))
            if len(found) == count:
                break
        return list(found.values())

    def best(self, count: int = 1) -> list[Ranked]:
        found = {ranked.setting: ranked for ranked in self.measured(count)}
        if sum(ranked.share >= self._default_share for ranked in found.values()) < count:
            for default in self.defaults(count):
                # A default that is also among the best measured is credited to its runs.
                known = found.get(default.setting, default)
                found[default.setting] = replace(known, share=max(known.share, default.share))
        return sorted(found.values(), key=lambda ranked: -ranked.share)[:count]
