"""Summaries of timing samples that assume nothing about their distribution."""

from collections.abc import Sequence
from functools import lru_cache

CONFIDENCE = 0.95


@lru_cache(maxsize=4096)
def _trimmed(count: int) -> int:
    """How many samples at each end lie outside the interval, by the binomial distribution's tail."""
    outcomes = 2**count
    trimmed, ways, tail = 0, 1, 1
    while True:
        ways = ways * (count - trimmed) // (trimmed + 1)
        tail += ways
        if tail / outcomes > (1 - CONFIDENCE) / 2:
            return trimmed
        trimmed += 1


def median_interval(samples: Sequence[float]) -> tuple[float, float]:
    """The 95% interval of the median, between two order statistics.

    Under six samples no pair reaches 95%, and the whole range is returned.
    """
    ordered, trimmed = sorted(samples), _trimmed(len(samples))
    return ordered[trimmed], ordered[-1 - trimmed]
