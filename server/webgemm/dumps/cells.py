"""Numbers in a CSV dump, as spreadsheets and pandas write them back."""

import math
import re
from collections.abc import Iterable

from webgemm.errors import InputError, quoted

_GROUPED = r"[+-]?[1-9]\d{0,2}(?:%s\d{3})+"
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_FRACTION = re.compile(r"[+-]?\d*([.,])\d+(?:[eE][+-]?\d+)?")


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that a row's numbers use, if any of them can be read only one way and they agree."""
    sure = (cell for cell in map(str.strip, cells) if not _EITHER_WAY.fullmatch(cell))
    marks = {found[1] for found in map(_FRACTION.fullmatch, sure) if found}
    return marks.pop() if len(marks) == 1 else None


def read_number(cell: str, mark: str | None, origin: str, *, whole: bool = False) -> float:
    """`mark` is the row's. With none, a point is decimal, as the dump writes it."""
    text = re.sub(r"[\s'’]", "", cell)
    if _EITHER_WAY.fullmatch(text):
        if whole and not text.endswith("000"):
            return int(re.sub(r"[.,]", "", text))
        if mark is None and (whole or "," in text):
            raise InputError(
                f"{origin}: {quoted(cell)} may have a decimal mark or a thousands separator; "
                "save the file with no thousands separators and with decimal points"
            )
    last = re.sub(r"[^.,]", "", text)[-1:]
    decimal = (mark or ".") if re.fullmatch(_GROUPED % "[.,]", text) else last
    thousands = "." if decimal == "," else ","
    digits, _, fraction = text.partition(decimal or ".")
    if re.fullmatch(_GROUPED % re.escape(thousands), digits):
        digits = digits.replace(thousands, "")
    try:
        number = float(f"{digits}.{fraction}" if fraction else digits)
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or (whole and not number.is_integer()):
        raise InputError(f"{origin}: {quoted(cell)} is not a {'whole ' * whole}number")
    return int(number) if whole else number


def read_truth(cell: str, origin: str) -> bool:
    word = re.sub(r"[.,]0+$", "", cell.strip().lower())
    if word not in ("true", "false", "1", "0"):
        raise InputError(f"{origin}: {quoted(cell)} is neither true nor false")
    return word in ("true", "1")
