"""Guesses the speed of untried settings from tried ones, with a Gaussian process."""

import math

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

# How much of the likeness of two settings is lost with each step between them.
_DECAY = 0.2
# Screening noise, as a share of the variance between settings.
_NOISE = 0.02
# A setting like none tried is presumed this many deviations below their mean, since most of a space is slow.
_PESSIMISM = 1.0


def _likeness(left: Array, right: Array) -> Array:
    steps = np.zeros((len(left), len(right)))
    for axis in range(left.shape[1]):
        steps += (left[:, axis, None] - right[None, :, axis]) ** 2
    return np.exp(-_DECAY * steps)


class Surrogate:
    """Ranks a pool of settings by how much each is expected to improve on the best speed so far."""

    def __init__(self, tried: Array, speeds: Array, pool: Array) -> None:
        scores = (speeds - speeds.mean()) / (speeds.std() or 1.0) + _PESSIMISM
        factor = np.linalg.cholesky(_likeness(tried, tried) + _NOISE * np.eye(len(tried)))
        self._pool = pool
        self._explained = np.linalg.solve(factor, _likeness(tried, pool))
        self._lead = self._explained.T @ np.linalg.solve(factor, scores) - scores.max()

    def _variance(self) -> Array:
        variance: Array = np.maximum(1 - (self._explained**2).sum(axis=0), 1e-9)
        return variance

    def ranking(self) -> list[int]:
        deviation = np.sqrt(self._variance())
        z = self._lead / deviation
        below = np.array([math.erfc(-value / math.sqrt(2)) / 2 for value in z])
        improvement = self._lead * below + deviation * np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
        return [int(index) for index in np.argsort(-improvement, kind="stable")]

    def assume_tried(self, index: int) -> None:
        """Takes a pick's guess as its result, so that the rest of a batch looks elsewhere."""
        shared = _likeness(self._pool[[index]], self._pool)[0] - self._explained[:, index] @ self._explained
        self._explained = np.vstack([self._explained, shared / math.sqrt(self._variance()[index] + _NOISE)])
