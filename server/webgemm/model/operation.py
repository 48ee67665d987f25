"""What is computed: `C = alpha * op(A) * op(B) + beta * C` on dense row-major matrices."""

import math
import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from webgemm.errors import InputError, choose, explain, quoted
from webgemm.model.tensors import F16, F32, Format, Tensor

Precision = Literal["f32", "f16", "f16acc"]
PRECISIONS: tuple[Precision, ...] = get_args(Precision)

MAX_SIZE = 2**24
# Keeps every element index, padding included, inside a shader's 32-bit integers.
MAX_ELEMENTS = 2**30
MAX_FACTOR = 1e12

Size = Annotated[int, Field(ge=1, le=MAX_SIZE)]
Factor = Annotated[float, Field(ge=-MAX_FACTOR, le=MAX_FACTOR, allow_inf_nan=False)]

_ALLOWED_ERROR_DEPTH = 8192


@dataclass(frozen=True)
class Arithmetic:
    """What a precision means: the type of A, B and C, the type of the sums, and the error allowed."""

    stored: Format
    sums: Format
    allowed_error: float


ARITHMETIC: Mapping[Precision, Arithmetic] = {
    "f32": Arithmetic(F32, F32, 1e-5),
    "f16": Arithmetic(F16, F32, 1e-3),
    "f16acc": Arithmetic(F16, F16, 3e-2),
}


def read_precision(typed: str) -> Precision:
    name = choose("precision", typed, PRECISIONS)
    return next(precision for precision in PRECISIONS if precision == name)


class Shape(BaseModel):
    """op(A) is M by K, op(B) is K by N and C is M by N."""

    model_config = ConfigDict(frozen=True)

    m: Size
    n: Size
    k: Size

    @model_validator(mode="after")
    def _addressable(self) -> Self:
        if max(self.m * self.k, self.k * self.n, self.m * self.n) > MAX_ELEMENTS:
            raise ValueError(f"a matrix may hold at most {MAX_ELEMENTS:,} elements")
        return self

    @staticmethod
    def parse(text: str) -> "Shape":
        """Reads `1024`, `64x32x16`, `64X32x16`, `64×32×16` or `64,32,16`."""
        parts = re.split(r"\s*[x×*,]\s*|\s+", unicodedata.normalize("NFKC", text).strip().lower())
        if len(parts) not in (1, 3) or not all(re.fullmatch(r"[+-]?[0-9]{1,99}", part) for part in parts):
            raise InputError(f"shape {quoted(text)} is not MxNxK or one size, such as 64x32x16 or 1024")
        m, n, k = (int(part) for part in parts * (3 // len(parts)))
        if not all(1 <= size <= MAX_SIZE for size in (m, n, k)):
            raise InputError(f"shape {quoted(text)}: each size must be from 1 to {MAX_SIZE:,}")
        try:
            return Shape(m=m, n=n, k=k)
        except ValidationError as error:
            raise InputError(f"shape {quoted(text)} is too large: {explain(error)}") from None

    @staticmethod
    def cube(size: int) -> "Shape":
        return Shape(m=size, n=size, k=size)

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"


class Variant(BaseModel):
    """All of an operation but its shape and precision.

    Flags, sweep-file keys, query parameters, the page's form and the database's column are made from these
    fields. Each one's default leaves the product a plain `A * B`.
    """

    model_config = ConfigDict(frozen=True)

    alpha: Factor = Field(default=1.0, title="alpha", description="C = alpha * op(A) * op(B) + beta * C.")
    beta: Factor = Field(default=0.0, title="beta", description="The factor on the old C.")
    trans_a: bool = Field(default=False, title="Transpose A", description="A is stored K by M.")
    trans_b: bool = Field(default=False, title="Transpose B", description="B is stored N by K.")

    @property
    def variant(self) -> dict[str, Any]:
        """The fields that are not at their defaults."""
        # Adding zero makes -0.0 and 0.0 one number.
        values = ((name, getattr(self, name)) for name in VARIANT_DEFAULTS)
        return {n: v + 0.0 if isinstance(v, float) else v for n, v in values if v != VARIANT_DEFAULTS[n]}

    def variant_words(self, number_format: str = "g") -> list[str]:
        def word(name: str, value: object) -> str:
            text = format(value, number_format).removesuffix(".0") if isinstance(value, float) else value
            return name.replace("_", "-") + ("" if value is True else f"={text}")

        return [word(name, value) for name, value in self.variant.items()]


VARIANT_DEFAULTS: Mapping[str, Any] = {name: field.default for name, field in Variant.model_fields.items()}
BLAS_FIELDS = ("alpha", "beta", "trans_a", "trans_b")
"""The part of a variant that BLAS's GEMM has."""


class _Sized(Shape):
    precision: Precision = "f32"


class Operation(Variant, _Sized):
    """One product in full. Timings are comparable only when their operations are equal."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _from_a_result(cls, fields: Any) -> Any:
        """A result's flat fields may be given whole. Anywhere else, an unknown field is an error."""
        if isinstance(fields, dict) and "kernel" in fields:
            return {name: fields[name] for name in OPERATION_FIELDS if name in fields}
        return fields

    @classmethod
    def of(cls, shape: Shape, precision: Precision = "f32", **variant: Any) -> Self:
        return cls(m=shape.m, n=shape.n, k=shape.k, precision=precision, **variant)

    def but(self, **changes: Any) -> Self:
        """A copy with these changes, which are validated as `model_copy`'s are not."""
        return self.model_validate({**dict(self), **changes})

    @property
    def shape(self) -> Shape:
        return Shape(m=self.m, n=self.n, k=self.k)

    @property
    def key(self) -> str:
        """Equal for equal operations alone, and the same in every release: files and dashboards hold it."""
        return " ".join([f"{self.m}x{self.n}x{self.k}", self.precision, *self.variant_words("")])

    @property
    def arithmetic(self) -> Arithmetic:
        return ARITHMETIC[self.precision]

    @property
    def element_bytes(self) -> int:
        return self.arithmetic.stored.bytes

    def tensors(self) -> Mapping[str, Tensor]:
        """Every array that the caller supplies, by name."""
        return _tensors(self)

    @property
    def largest_tensor_bytes(self) -> int:
        return max(tensor.bytes for tensor in self.tensors().values())

    @property
    def allowed_error(self) -> float:
        """Rounding errors add like a random walk, so the allowance grows with the root of K."""
        return self.arithmetic.allowed_error * math.sqrt(max(1.0, self.k / _ALLOWED_ERROR_DEPTH))

    @property
    def typical_norm(self) -> float:
        """The norm that C has on average: the floor under the divisor of the relative error."""
        return math.sqrt(self.m * self.n * (self.alpha**2 * self.k / 9 + self.beta**2 / 3)) or 1.0

    def lacking(self, who: str, implemented: Collection[str]) -> str | None:
        """Why `who` cannot compute this, if it uses a field outside those that `who` implements."""
        missing = next((name for name in self.variant if name not in implemented), None)
        return missing and f"{who} does not implement {missing}"

    def __str__(self) -> str:
        return " ".join([str(self.shape), self.precision, *self.variant_words()])


OPERATION_FIELDS = tuple(Operation.model_fields)


@lru_cache(maxsize=256)
def _tensors(op: Operation) -> Mapping[str, Tensor]:
    stored = op.arithmetic.stored

    def matrix(name: str, rows: int, columns: int, transposed: bool) -> Tensor:
        shape = (columns, rows) if transposed else (rows, columns)
        return Tensor(name, "input", *shape, stored, transposed)

    tensors = [
        matrix("a", op.m, op.k, op.trans_a),
        matrix("b", op.k, op.n, op.trans_b),
        Tensor("c", "update" if op.beta else "output", op.m, op.n, stored),
    ]
    return {tensor.name: tensor for tensor in tensors}
