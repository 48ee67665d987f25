"""A run's labels: a user's own words for it, such as the commit that it measured."""

from collections.abc import Iterable, Mapping

from webgemm.errors import InputError, quoted

STUDY = "study"
"""The label that names the study to which a run belongs."""

MAX_LABELS = 32
_LONGEST_KEY, _LONGEST_VALUE = 100, 1000


def _checked(key: str, value: object) -> tuple[str, str]:
    if isinstance(value, list | dict | float) or value is None:
        # 1.10 would be read as 1.1, and a commit such as 12e4567 as infinity.
        raise InputError(f"label {quoted(key)} must be text; put its value in quotes")
    key, text = key.strip(), str(value).lower() if isinstance(value, bool) else str(value).strip()
    if not 0 < len(key) <= _LONGEST_KEY or not key.isprintable():
        raise InputError(f"a label's key is 1 to {_LONGEST_KEY} printable characters, not {quoted(key)}")
    if len(text) > _LONGEST_VALUE:
        raise InputError(f"label {quoted(key)} is too long: the limit is {_LONGEST_VALUE:,} characters")
    if text.encode(errors="replace").decode() != text:
        raise InputError(f"label {quoted(key)} is not Unicode text")
    return key, text


def _pair(typed: object) -> tuple[str, object]:
    key, equals, value = str(typed).partition("=")
    if not equals:
        raise InputError(f"label {quoted(typed)} must be KEY=VALUE, such as commit=abc")
    return key, value


def read_labels(*layers: object) -> dict[str, str]:
    """Each layer is a table, or one or more of `KEY=VALUE`. A later layer overrides an earlier one."""
    labels: dict[str, str] = {}
    for layer in filter(None, layers):
        listed = layer if isinstance(layer, list | tuple) else [layer]
        pairs: Iterable[tuple[object, object]] = (
            layer.items() if isinstance(layer, Mapping) else map(_pair, listed)
        )
        own: dict[str, str] = {}
        for key, text in (_checked(str(key), value) for key, value in pairs):
            if own.setdefault(key, text) != text:
                raise InputError(f"label {quoted(key)} is given twice")
        labels |= own
    if len(labels) > MAX_LABELS:
        raise InputError(f"a run may have at most {MAX_LABELS} labels")
    return labels
