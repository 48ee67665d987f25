"""What each ONNX operator that multiplies matrices is, as an operation."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper

Fields = dict[str, Any]

_PRECISIONS: Mapping[int, str] = {TensorProto.FLOAT: "f32", TensorProto.FLOAT16: "f16"}
_ACTIVATIONS = {b"": "none", b"Relu": "relu"}
_INT8_ACCURACY = 4


class UnhandledError(Exception):
    """No operation describes the product. The message says why."""


@dataclass(frozen=True)
class Value:
    """What is known of a tensor in the graph. A size of 0 is unknown."""

    shape: tuple[int, ...] | None = None
    type: int = TensorProto.UNDEFINED
    constant: bool = False
    transposed: bool = False
    """The file stores it with its last two axes swapped."""
    obstacle: str | None = None
    """Why no kernel could read it as the file stores it."""


@dataclass(frozen=True)
class Node:
    proto: NodeProto
    inputs: Sequence[Value | None]

    def input(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def attribute(self, name: str, default: Any = 0) -> Any:
        given = (helper.get_attribute_value(each) for each in self.proto.attribute if each.name == name)
        return next(given, default)

    def factor(self, name: str) -> float:
        """As it was typed: 0.1, not the f32 nearest to that."""
        return float(str(np.float32(self.attribute(name, 1))))


def _precision(value: Value) -> str:
    if value.type not in _PRECISIONS:
        kind = TensorProto.DataType.Name(value.type) if value.type in TensorProto.DataType.values() else "?"
        raise UnhandledError(f"its type is {kind.lower()}, and kernels take float or float16")
    return _PRECISIONS[value.type]


def _weights(node: Node) -> Value:
    a, b = node.input(0) or Value(), node.input(1) or Value()
    if a.constant and b.constant:
        raise UnhandledError("both operands are constant, so it is computed only once")
    if a.constant:
        raise UnhandledError("the constant operand is on the left, so the model fixes M and not N")
    if not b.constant:
        raise UnhandledError("neither operand is constant, so its shape depends on the input")
    if b.obstacle:
        raise UnhandledError(b.obstacle)
    return b


def _matmul(node: Node) -> Fields:
    b = _weights(node)
    if not b.shape or not all(b.shape):
        raise UnhandledError("the shape of its weights cannot be inferred")
    if node.attribute("transBatchA") or node.attribute("transBatchB"):
        raise UnhandledError("its batch axes are transposed")
    *batch, k, n = b.shape if len(b.shape) > 1 else (*b.shape, 1)
    turned = bool(node.attribute("transB")) and len(b.shape) > 1
    return {
        "n": k if turned else n,
        "k": n if turned else k,
        "precision": _precision(b),
        "alpha": node.factor("alpha"),
        "trans_a": bool(node.attribute("transA")),
        "trans_b": turned != b.transposed,
        "batch": math.prod(batch),
    }


def _gemm(node: Node) -> Fields:
    fields, c, beta = _matmul(node), node.input(2), node.factor("beta")
    activation = node.attribute("activation", b"")
    if activation not in _ACTIVATIONS:
        raise UnhandledError(f"no kernel has its activation, {activation.decode(errors='replace')}")
    if c is not None:
        is_bias = beta == 1 and c.shape in ((fields["n"],), (1, fields["n"]))
        fields |= {"bias": True} if is_bias else {"beta": beta}
    return fields | {"activation": _ACTIVATIONS[activation]}


def _with_bias(node: Node) -> Fields:
    return _matmul(node) | {"bias": node.input(2) is not None}


def _nbits(node: Node) -> Fields:
    _weights(node)
    bits, zero_points = node.attribute("bits", 4), node.input(3)
    if bits not in (4, 8):
        raise UnhandledError(f"its weights have {bits} bits, and kernels take 4 or 8")
    if zero_points and zero_points.type != TensorProto.UINT8:
        raise UnhandledError("its zero points are floats, and kernels take packed integers")
    if node.input(4):
        raise UnhandledError("g_idx reorders its blocks")
    if node.attribute("weight_prepacked"):
        raise UnhandledError("its weights are prepacked for another back end")
    precision = _precision(node.input(2) or Value())
    integers = precision == "f32" and node.attribute("accuracy_level") == _INT8_ACCURACY
    return {
        "n": node.attribute("N"),
        "k": node.attribute("K"),
        "precision": "i8" if integers else precision,
        "weights": f"q{bits}",
        "block": node.attribute("block_size"),
        "zero_points": zero_points is not None,
        "bias": node.input(5) is not None,
    }


_STANDARD, _CONTRIB = "", "com.microsoft"

PRODUCTS: Mapping[tuple[str, str], Callable[[Node], Fields]] = {
    (_STANDARD, "MatMul"): _matmul,
    (_STANDARD, "Gemm"): _gemm,
    (_CONTRIB, "FusedMatMul"): _matmul,
    (_CONTRIB, "TransposeMatMul"): _matmul,
    (_CONTRIB, "FusedGemm"): _gemm,
    (_CONTRIB, "GemmFastGelu"): lambda node: _with_bias(node) | {"activation": "gelu-tanh"},
    (_CONTRIB, "MatMulNBits"): _nbits,
    # These begin with one product that gives the queries, keys and values.
    (_CONTRIB, "Attention"): _with_bias,
    (_CONTRIB, "PackedAttention"): _with_bias,
    (_CONTRIB, "DecoderMaskedSelfAttention"): _with_bias,
}

_REASONS = {
    "^(Q|Longformer|Decoder|QOrdered.*)Attention$": "its projections and its attention are one operator",
    "Attention": "attention multiplies activations, whose shapes depend on the input",
    "MatMulInteger|(QLinear|QOrdered|DynamicQuantize)MatMul|QGemm": (
        "its integers are scaled by tensor or by column, and kernels take MatMulNBits' blocks"
    ),
    "MoE": "the router decides each expert's rows",
    "Conv(?![a-z])": "a convolution is not timed as a product",
    "LSTM|GRU|RNN": "a recurrent layer's products are not read",
    "Einsum": "equations are not read",
    "(?i:MatMul)|Gemm(?!a)|^Linear(Classifier|Regressor)": "no kernel has this operator's form",
}


def reason_to_omit(node: Node) -> str | None:
    """For an operator with products that `PRODUCTS` does not give."""
    kind = node.proto.op_type
    if (node.proto.domain, kind) in PRODUCTS and "Attention" not in kind:
        return None
    known = next((reason for pattern, reason in _REASONS.items() if re.search(pattern, kind)), None)
    has_matrix = any(value and value.constant and len(value.shape or ()) > 1 for value in node.inputs)
    if not known and has_matrix and node.proto.domain not in (_STANDARD, _CONTRIB):
        return "an unknown operator that takes a constant matrix"
    return known
