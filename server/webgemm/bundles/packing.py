"""Stores shaders as changes to one another. `static/bundle/sources.js` unpacks them."""

from collections.abc import Sequence
from difflib import SequenceMatcher

Packed = list[int | str]

_BASES_TRIED = 64


def bare(source: str) -> str:
    """Without comments and indentation."""
    return "\n".join(filter(None, (line.partition("//")[0].strip() for line in source.splitlines())))


def _changes(base: Sequence[str], lines: Sequence[str]) -> Packed:
    pieces: Packed = []
    for kind, start, end, first, last in SequenceMatcher(None, base, lines).get_opcodes():
        if end > start:
            pieces.append(end - start if kind == "equal" else start - end)
        if kind != "equal" and last > first:
            pieces.append("\n".join(lines[first:last]))
    return pieces


def pack(sources: Sequence[str]) -> list[Packed]:
    """Each is based on the likest of those just before it, so like ones should come together."""
    split = [source.split("\n") for source in sources]
    sets = [set(lines) for lines in split]
    packed: list[Packed] = []
    for place, lines in enumerate(split):
        nearest = range(1, min(place, _BASES_TRIED) + 1)
        back = max(nearest, key=lambda back: len(sets[place] & sets[place - back]), default=0)
        packed.append([back, *_changes(split[place - back] if back else [], lines)])
    return packed
