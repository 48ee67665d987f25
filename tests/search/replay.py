"""Replays searches on recorded timings, with no GPU."""

import dataclasses
import json
import random
import statistics
from itertools import islice
from pathlib import Path

from webgemm.kernels import find_kernel
from webgemm.search.climb import propose

RECORDED = Path(__file__).parent / "recorded"
BATCH = 5


class Recording:
    def __init__(self, name):
        record = json.loads((RECORDED / f"{name}.json").read_text())
        values = {**{name: [value] for name, value in record["other_params"].items()}, **record["axes"]}
        tiled = find_kernel("tiled")
        narrowed = tuple(dataclasses.replace(p, values=tuple(values[p.name])) for p in tiled.params)
        self.kernel = dataclasses.replace(tiled, params=narrowed)
        self.axes = list(record["axes"])
        self.times = {
            tuple(row[:-1]): None if isinstance(row[-1], str) else row[-1] for row in record["rows"]
        }
        self.settings = [
            record["other_params"] | dict(zip(self.axes, key, strict=True)) for key in self.times
        ]
        self.best_ms = min(filter(None, self.times.values()))

    def ms(self, params):
        return self.times[tuple(params[name] for name in self.axes)]

    def shares(self, tried):
        """The share of the recorded best that has been reached after each trial."""
        reached = [0.0]
        for params in tried:
            reached.append(max(reached[-1], self.best_ms / (self.ms(params) or float("inf"))))
        return reached[1:]

    def at_random(self, trials, seed):
        return random.Random(seed).sample(self.settings, trials)

    def search(self, seed, starts=()):
        """The settings that the tuner tries, in order. Failures cost a trial, as they do on a device."""
        timings, picks = [], list(starts) or self.at_random(1, seed)
        while True:
            yield from picks
            timings += [(params, self.ms(params)) for params in picks]
            picks = propose(self.kernel, timings, count=BATCH, seed=seed, runnable=lambda params: True)
            assert picks

    def searched(self, trials, seed, starts=()):
        return list(islice(self.search(seed, starts), trials))

    def winners(self):
        """The three fastest settings, as the crowd would offer them."""
        return sorted(filter(self.ms, self.settings), key=self.ms)[:3]

    def trials_to_reach(self, share, seed, starts=(), most=150):
        tried = enumerate(islice(self.search(seed, starts), most), 1)
        return next((count for count, params in tried if self.shares([params])[0] >= share), most)


def main(seeds=range(100)):
    recordings = {path.stem: Recording(path.stem) for path in sorted(RECORDED.glob("*.json"))}
    for name, recording in recordings.items():
        for way in (recording.searched, recording.at_random):
            share = statistics.mean(recording.shares(way(40, seed))[-1] for seed in seeds)
            print(f"{name}: {share:.1%} of the best after 40 trials, {way.__name__}")
        origins = {"a random start": (), **{o: r.winners() for o, r in recordings.items() if o != name}}
        for origin, starts in origins.items():
            trials = statistics.mean(recording.trials_to_reach(0.95, seed, starts) for seed in seeds)
            print(f"{name}: {trials:.1f} trials to 95% from {origin}")


if __name__ == "__main__":
    main()
