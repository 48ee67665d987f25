"""Tells a fast machine from a fast setting: two cards of one model can differ more than two settings do."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence


def clocks(runs: Sequence[Mapping[str, float]]) -> list[float]:
    """How fast each run's machine was beside the others, from the GFLOPS of the settings that they share.

    The commonest setting sets the clocks of the runs that timed it, and their other settings pass that on to
    more runs. A run that shares nothing is taken at its word.
    """
    timed_by: dict[str, list[int]] = defaultdict(list)
    for run, figures in enumerate(runs):
        for setting in figures:
            timed_by[setting].append(run)
    # Among equals the fastest goes first: a baseline's speed says least about a tuned kernel's.
    waiting = sorted(
        (setting for setting, who in timed_by.items() if len(who) > 1),
        key=lambda setting: (-len(timed_by[setting]), -min(runs[run][setting] for run in timed_by[setting])),
    )
    found: dict[int, float] = {}
    levels: dict[str, float] = {}
    while waiting:
        setting = next((s for s in waiting if not found.keys().isdisjoint(timed_by[s])), waiting[0])
        waiting.remove(setting)
        known = [run for run in timed_by[setting] if run in found] or timed_by[setting]
        levels[setting] = statistics.median_low(runs[run][setting] / found.get(run, 1) for run in known)
        for run in timed_by[setting]:
            found.setdefault(run, runs[run][setting] / levels[setting])
    # Every shared setting then has a say, so that one noisy timing does not set a clock.
    return [
        statistics.median([gflops / levels[s] for s, gflops in figures.items() if s in levels] or [1.0])
        for figures in runs
    ]
