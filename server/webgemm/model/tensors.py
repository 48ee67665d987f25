"""The arrays that a product reads and writes, as they lie in memory."""

from dataclasses import dataclass, field
from typing import Literal

BUFFER_ALIGNMENT = 16
"""Kernels move whole 16-byte vectors, so a buffer's size is rounded up to this."""


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, size: int) -> int:
    return ceil_div(count, size) * size


@dataclass(frozen=True)
class Format:
    """A row is stored as whole blocks, each of which holds `values` values in `bytes` bytes."""

    name: str
    values: int
    bytes: int

    def row_bytes(self, columns: int) -> int:
        return ceil_div(columns, self.values) * self.bytes


F32 = Format("f32", 1, 4)
F16 = Format("f16", 1, 2)


@dataclass(frozen=True)
class Tensor:
    """`rows` by `columns` as stored, row-major. An `update` is read as well as written."""

    name: str
    role: Literal["input", "output", "update"]
    rows: int
    columns: int
    format: Format
    transposed: bool = False
    """Whether the product takes its transpose."""
    bytes: int = field(init=False)

    def __post_init__(self) -> None:
        size = self.rows * self.format.row_bytes(self.columns)
        object.__setattr__(self, "bytes", round_up(size, BUFFER_ALIGNMENT))
