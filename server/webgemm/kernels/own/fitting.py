"""Finds settings and shapes that a manifest's rules accept."""

import math
import random
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice, product

from webgemm.errors import InputError
from webgemm.kernels.own.sandbox import Formula
from webgemm.model import Params, Value

MOST_LISTED = 10_000
_FURTHEST = 1024
_CHOICES_A_SIDE = 4


def holds(rules: Iterable[Formula], variables: Mapping[str, object]) -> bool:
    """A rule that cannot be worked out, such as a division by zero, does not hold."""
    try:
        return all(rule(variables) for rule in rules)
    except InputError:
        return False


def valid_settings(space: Mapping[str, Sequence[Value]], valid: Callable[[Params], bool]) -> list[Params]:
    """All of them, or those among a fixed sample where there are too many to list."""
    points: Iterable[tuple[Value, ...]] = product(*space.values())
    if math.prod(map(len, space.values())) > MOST_LISTED:
        rng = random.Random(0)
        points = dict.fromkeys(tuple(map(rng.choice, space.values())) for _ in range(MOST_LISTED))
    return list(filter(valid, (dict(zip(space, point, strict=True)) for point in points)))


def varied(settings: Sequence[Params], most: int) -> list[Params]:
    """Up to `most`, beginning with some that between them have every value of every parameter."""
    unseen = {item for params in settings for item in params.items()}
    picks = list(settings[:1])
    while picks and len(picks) < most and (unseen := unseen.difference(picks[-1].items())):
        picks.append(max(settings, key=lambda params: len(unseen.intersection(params.items()))))
    spaced = settings[:: max(1, len(settings) // most)]
    return [*picks, *(params for params in spaced if params not in picks)][:most]


def awkward_sizes(
    rules: Sequence[Formula], variables: Mapping[str, object], wanted: Mapping[str, int], depth_multiple: int
) -> dict[str, int] | None:
    """Sizes near those wanted that the rules accept, with as few factors of two as they allow."""
    named = sorted(
        {int(number) for rule in rules for number in re.findall(r"\b[1-9][0-9]{0,5}\b", rule.text)}
    )
    choices = []
    for side, size in wanted.items():
        own = [rule for rule in rules if rule.names.intersection(wanted) == {side}]
        step = depth_multiple if side == "k" else 1
        larger = [number + extra for number in named if number > size for extra in (0, 1)]
        sizes = dict.fromkeys([*range(size, size + _FURTHEST), *range(size - 1, 0, -1), *larger])
        fits = (each for each in sizes if each % step == 0 and holds(own, {**variables, side: each}))
        near = list(islice(fits, _CHOICES_A_SIDE))
        # The least such size keeps a check quick, so only its neighbour competes with it.
        choices.append([*sorted(near[:2], key=lambda each: (each != size, each & -each)), *near[2:]])
    first = [size for sizes in choices for size in sizes]
    cubes = [(size,) * len(wanted) for size in (*first, 64, 256) if size % depth_multiple == 0]
    candidates = (dict(zip(wanted, sizes, strict=True)) for sizes in (*product(*choices), *cubes))
    return next((sizes for sizes in candidates if holds(rules, {**variables, **sizes})), None)
