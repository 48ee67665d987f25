"""One operation on one API, within a budget: screen candidates, then re-time the finalists."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice, zip_longest

from webgemm.kernels import Kernel
from webgemm.kernels.starts import far_behind, starts
from webgemm.model import Environment, Operation, Params, WebGpu
from webgemm.plans.protocol import Outcome, Step
from webgemm.plans.settings import MAX_TRIALS, Candidate, Entry
from webgemm.plans.stages.finals import FINALISTS, finalists, finals_s, hurried_finalist_s, still_standing
from webgemm.plans.stages.peers import best_setup, peers_in
from webgemm.plans.stages.sizing import FIRST_COMPILE_S
from webgemm.plans.stages.trials import (
    FINAL_ROUNDS,
    SETTLED,
    Context,
    Stage,
    each_once,
    fastest_first,
    spent,
    trial_for,
    trials_for,
    untried,
)
from webgemm.search.climb import propose

_SCREENING = ("panel", "search")
_SEARCH_BATCH = 5
_READY_FIRST = 2
# A family further behind the leader than this is not climbed.
_FAMILY_MARGIN = 1.2
# A candidate predicted to be this many times slower than the best is not worth timing.
_HOPELESS = 5
_DRIFT_SAMPLES = 3
# The first trial also makes the operands and their answer, which for a large layer may outlast the budget.
_MAKING_S_A_VALUE, _MAKING_SHARE = 8e-8, 0.25
# Under a coarse clock, a budget of fewer finalists' time than this sends only the leader to the finals.
_WHOLE_FIELD = 10
# Shares of the time for screening: starting points get the first, and classics wait for the second.
_STARTS_SHARE, _CLASSICS_AFTER, _CLASSICS_SHARE = 0.5, 0.6, 0.15
# A published figure takes about 15 products, which may use up the budget but not multiply it.
_PRODUCTS_A_BUDGET = 12
_LEAST_SLOWEST_MS = 2000
# Seconds that a compile may take: at most, and however small the budget, for any kernel and for a classic.
_LONGEST_COMPILE_S, _LEAST_COMPILE_S, _LEAST_CLASSIC_COMPILE_S = 120, 20, 5


def _in_turn(queues: Sequence[Sequence[Candidate]]) -> list[Candidate]:
    return [candidate for candidate in chain.from_iterable(zip_longest(*queues)) if candidate]


@dataclass(frozen=True)
class Contest:
    ctx: Context
    op: Operation
    api: str
    budget_s: float
    panel: Sequence[Entry] = ()
    rounds: int = FINAL_ROUNDS
    baselines: bool = True
    lone_finalist: bool = False

    @cached_property
    def _hurried_s(self) -> float:
        return hurried_finalist_s(self.ctx.environment.device(self.api))

    @cached_property
    def part(self) -> str:
        return f"{self.op.key} {self.api}"

    @cached_property
    def _title(self) -> str:
        return f"{self.op} {self.api}"

    @cached_property
    def _families(self) -> list[Kernel]:
        """A user's kernel takes part only where it is named."""
        return [k for k in self.ctx.families(self.op, self.api) if self.ctx.settings.kernels or not k.own]

    @cached_property
    def _compares_kernels(self) -> bool:
        return any(kernel.own for kernel in self._families)

    @cached_property
    def _screened(self) -> list[Outcome]:
        return self.ctx.outcomes(self.part, *_SCREENING)

    @property
    def _slowest_ms(self) -> float:
        return max(_LEAST_SLOWEST_MS, 1000 * self.budget_s / _PRODUCTS_A_BUDGET)

    def _runnable(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        names = {kernel.name for kernel in self._families}
        return [c for c in candidates if c.kernel in names and self.ctx.can_run(c, self.op)]

    def _starts_of(self, kernel: Kernel) -> list[Candidate]:
        given = starts(kernel, self.op, self.ctx.environment)
        if self.ctx.settings.kernels:
            given = given or [{}, *kernel.presets.values()]
        return self._runnable([Candidate(kernel=kernel.name, params={**kernel.defaults, **p}) for p in given])

    def _starts(self, role: str) -> list[Candidate]:
        # Whoever names a kernel wants it searched, whatever its usual place.
        promoted = {"classic": "contender"} if self.ctx.settings.kernels else {}
        queues = {k: self._starts_of(k) for k in self._families if promoted.get(k.role, k.role) == role}
        behind = [k for k in queues if far_behind(k, self.op, self.ctx.environment)]
        leading = [queue[:1] if kernel in behind else queue for kernel, queue in queues.items()]
        return _in_turn(leading) + _in_turn([queues[kernel][1:] for kernel in behind])

    def _line_of(self, candidate: Candidate) -> str | None:
        """A user's kernel has a line to itself, and the built-in ones share one. Each gets a figure."""
        kernel = self.ctx.catalogue.get(candidate.kernel)
        return kernel.name if kernel and kernel.own else None

    @cached_property
    def _lines(self) -> defaultdict[str | None, list[Outcome]]:
        lines = defaultdict(list)
        for outcome in self._screened:
            lines[self._line_of(outcome)].append(outcome)
        return lines

    def _finalists(self) -> list[Outcome]:
        fixed = fastest_first(self.ctx.outcomes(self.part, "baseline"))
        finals = self.ctx.outcomes(self.part, "final")
        lone = self.lone_finalist or self.budget_s < _WHOLE_FIELD * self._hurried_s
        # Most callers of /api/best have only core WebGPU, so the best setting for them is published too.
        core = replace(self.ctx, environment=Environment(webgpu=WebGpu()))
        ranked = fastest_first(still_standing(self._screened, finals))
        portable = islice((o for o in ranked if core.can_run(o, self.op)), 0 if lone else 1)
        lines = (still_standing(line, finals) for line in self._lines.values())
        field = [outcome for line in lines for outcome in finalists(line, 1 if lone else FINALISTS)]
        return [*field, *(o for o in portable if o not in field), *fixed]

    @cached_property
    def _baselines(self) -> list[Candidate]:
        return self._starts("baseline") if self.baselines else []

    @property
    def _making_s(self) -> float:
        values = self.op.batch * self.op.k * (self.op.m + self.op.n)
        return min(spent(self.ctx.outcomes(self.part)[:1]), values * _MAKING_S_A_VALUE)

    @property
    def _screening_s(self) -> float:
        first = self.ctx.outcomes(self.part)[:1]
        return spent(self._screened) - self._making_s * any(o.stage in _SCREENING for o in first)

    @property
    def _time_left_s(self) -> float:
        before_finals = (o for o in self.ctx.outcomes(self.part) if o.stage not in ("rival", "final"))
        return self.budget_s - spent(before_finals) + max(0, self._making_s - _MAKING_SHARE * self.budget_s)

    def _screening_time_left(self) -> float:
        # A run holds only so many results, and each product has its share.
        most = MAX_TRIALS // max(1, len(self.ctx.settings.operations([])))
        if len(self._screened) >= most or self.ctx.trials >= MAX_TRIALS:
            return 0
        field = self._finalists()
        finals = finals_s(field, self.rounds)
        if self._hurried_s:
            finals = max(min(finals, self.budget_s / 2), len([*field, *self._baselines]) * self._hurried_s)
        typical_trial = self._screening_s / max(1, len(self._screened))
        return self._time_left_s - finals - typical_trial

    def _climb(self, count: int) -> list[Candidate]:
        """Proposals from the leading family, and now and then from one that is close behind.

        Beside a user's kernel every family has an equal share of the time, however far behind it is.
        """
        best: dict[str, float] = {}
        for outcome in fastest_first(self._screened):
            best.setdefault(outcome.kernel, outcome.ms or 0)
        close = [name for name in best if best[name] <= min(best.values()) * _FAMILY_MARGIN]
        turn = len(self._screened) // _SEARCH_BATCH
        if self._compares_kernels:
            close = sorted(
                (kernel.name for kernel in self._families),
                key=lambda name: spent(o for o in self._screened if o.kernel == name),
            )
        elif len(close) > 1 and turn % 3 == 2:
            close.insert(0, close.pop(1 + turn // 3 % (len(close) - 1)))
        for kernel in filter(None, map(self.ctx.catalogue.get, close)):
            timings = [
                (o.params, o.ms)
                for o in self._screened
                if o.kernel == kernel.name and kernel.contains(o.params)
            ]

            def runnable(params: Params, kernel: Kernel = kernel) -> bool:
                return kernel.obstacle(params, self.op, self.ctx.environment) is None

            if picks := propose(kernel, timings, count=count, seed=self.ctx.session.seed, runnable=runnable):
                return [Candidate(kernel=kernel.name, params=params) for params in picks]
        return []

    def _next_candidates(self, share_used: float) -> list[Candidate]:
        known = self._runnable(self.ctx.session.known_winners)
        fresh = untried(_in_turn([known, self._starts("contender")]), self._screened)
        climb = self._climb(self.ctx.batch(_SEARCH_BATCH) + _SEARCH_BATCH)
        if fresh and (share_used < _STARTS_SHARE or not climb):
            return untried(fresh + climb, self._screened)
        if not climb or _CLASSICS_AFTER < share_used < _CLASSICS_AFTER + _CLASSICS_SHARE:
            climb = untried(self._starts("classic"), self._screened) or climb
        # Two that are compiled already go first, and keep the GPU busy while the fresh picks compile.
        ready = untried(self._runnable(self.ctx.queued), self._screened)[:_READY_FIRST]
        return untried(ready + climb, self._screened)

    def _compile_limit_s(self, candidates: Sequence[Candidate], leader: Outcome) -> float:
        """A driver can take many seconds over a classic, and the search should not wait for a long shot."""
        classics = {kernel.name for kernel in self._families if kernel.role == "classic"}
        long_shot = leader.kernel not in classics and any(c.kernel in classics for c in candidates)
        device = self.ctx.environment.device(self.api)
        # On a software renderer every compile is slow.
        if long_shot and not self.ctx.settings.kernels and device and not device.software:
            return min(_LONGEST_COMPILE_S, max(_LEAST_CLASSIC_COMPILE_S, self.budget_s * _CLASSICS_SHARE))
        return min(_LONGEST_COMPILE_S, max(_LEAST_COMPILE_S, self.budget_s / 2))

    @property
    def _first_compile_s(self) -> float:
        """Until something has a figure there is more patience, since giving up may leave none."""
        return min(_LONGEST_COMPILE_S, max(FIRST_COMPILE_S, self.budget_s))

    def _slowest_leader_ms(self, candidates: Sequence[Candidate]) -> float:
        """The time that these have to beat, each in its own line."""
        leaders = (fastest_first(self._lines[name]) for name in {self._line_of(c) for c in candidates})
        return max((ranked[0].ms or 0) if ranked else math.inf for ranked in leaders)

    def _screening_step(self, candidates: Sequence[Candidate], time_left_s: float) -> Step:
        now = candidates[: self.ctx.batch(_SEARCH_BATCH)]
        trials = trials_for(self.ctx, now, self.op, self.part, "search")
        later = candidates[len(trials) :][:_READY_FIRST]
        best = fastest_first(self._screened)[:1]
        return Step(
            mode="screen",
            label=f"Tuning {self._title}",
            trials=trials,
            upcoming=[self.ctx.catalogue[c.kernel].render(c.params, self.op) for c in later],
            queued=list(later),
            time_left_s=max(0, time_left_s),
            slowest_ms=min(self._slowest_ms, self._slowest_leader_ms(now) * _HOPELESS),
            compile_limit_s=self._compile_limit_s(now, best[0]) if best else self._first_compile_s,
        )

    def _late_starts(self) -> list[Candidate]:
        """However short the budget, a line with no figure yet has a few tries."""
        if not self._compares_kernels:
            return []
        fresh = untried(self._starts("contender"), self._screened)
        lines = ((start, self._lines[self._line_of(start)]) for start in fresh)
        return [start for start, line in lines if len(line) < _SEARCH_BATCH and not fastest_first(line)][:1]

    def _search(self) -> Stage[None]:
        if self.ctx.outcomes(self.part, "final"):
            return
        left = self._screening_time_left()
        timed = [outcome for outcome in self._screened if outcome.ms]
        if left <= 0 and (timed or len(self._screened) >= _SEARCH_BATCH):
            if late := self._late_starts():
                yield self._screening_step(late, 0)
            return
        share_used = self._screening_s / max(self._screening_s + left, 1e-9)
        drifts = len(self.ctx.outcomes(self.part, "drift"))
        if candidates := self._next_candidates(share_used):
            step = self._screening_step(candidates, left)
            due = (drifts + 1) / (_DRIFT_SAMPLES + 1)
            if share_used > due and len(timed) > _SEARCH_BATCH * (drifts + 1):
                anchor = fastest_first(timed[:_SEARCH_BATCH])[0]
                step.trials.insert(0, trial_for(self.ctx, anchor, self.op, self.part, "drift"))
            yield step

    def _excuses(self) -> list[Candidate]:
        """One setting of each family that should have run and cannot, so that the run says why."""
        barred = [kernel for kernel in self._families if not self._starts_of(kernel)]
        if not self.ctx.settings.kernels:
            contenders = [kernel for kernel in barred if kernel.role == "contender"]
            barred = [] if self._starts("contender") else contenders[-1:]
        return [Candidate(kernel=kernel.name, params=kernel.defaults) for kernel in barred]

    def _once(self, candidates: Sequence[Candidate], stage: str, label: str) -> Stage[list[Outcome]]:
        # A peer's first product may fetch and compile a whole library.
        limit_s = _LONGEST_COMPILE_S if stage == "rival" else self._first_compile_s
        return each_once(
            self.ctx, candidates, self.op, part=self.part, stage=stage, label=label,
            slowest_ms=self._slowest_ms, time_left_s=max(0, self._time_left_s), compile_limit_s=limit_s,
        )  # fmt: skip

    def _peers(self) -> Stage[list[Outcome]]:
        """The best set-up of each peer. Their time is not taken from the budget."""
        field = []
        for peer in peers_in(self.ctx.settings, self.op, self.api):
            screen = partial(self._once, stage="rival", label=f"Timing {peer.title} at {self._title}")
            field.append((yield from best_setup(peer, self.op, self.ctx.environment, screen)))
        return [outcome for outcome in field if outcome]

    def screen(self) -> Stage[list[Outcome]]:
        """Everything before the finals; returns those who reach them.

        Under a coarse clock a trial takes seconds, so the baseline waits for the finals and no panel runs.
        """
        if not self.ctx.outcomes(self.part, "final"):
            fixed = self._excuses() + ([] if self._hurried_s else self._baselines)
            yield from self._once(fixed, "baseline", f"Timing the baseline at {self._title}")
            if not self._hurried_s and (self._time_left_s > 0 or not fastest_first(self._screened)):
                label = f"Timing the fixed panel at {self._title}"
                yield from self._once(self._runnable(self.panel), "panel", label)
        yield from self._search()
        return self._finalists() + (yield from self._peers())

    def run(self) -> Stage[list[Outcome]]:
        if self.ctx.outcomes(self.part, SETTLED):
            return self.ctx.outcomes(self.part, "final")
        field = [*(yield from self.screen()), *(self._baselines if self._hurried_s else [])]
        # Peers' rounds are not taken from the budget.
        stretch = len(field) / max(1, sum(entrant.kernel in self.ctx.catalogue for entrant in field))
        finals = yield from each_once(
            self.ctx, field, self.op, part=self.part, stage="final",
            label=f"Finals of {self._title}", rounds=self.rounds, slowest_ms=4 * self._slowest_ms,
            time_left_s=max(0, self._time_left_s) * stretch,
        )  # fmt: skip
        self.ctx.ended.add(self.part)
        return finals
