"""Inputs for a bundle's layers, and the judging of its answers against NumPy."""

import base64

import numpy as np
from pydantic.alias_generators import to_camel

from tests.kernels.reference import DTYPES, random_case


def layer_of(op):
    """As a person would write it: only what is not a default."""
    fields = {"n": op.n, "k": op.k, **op.variant} | (
        {} if op.precision == "f32" else {"precision": op.precision}
    )
    return {to_camel(name): value for name, value in fields.items()}


def _case(op):
    return random_case(op, np.random.default_rng(op.m))


def job(op, sizes, **more):
    def inputs(sized):
        padded = {
            name: data.ljust(sized.tensors()[name].bytes, b"\0") for name, data in _case(sized)[0].items()
        }
        return {to_camel(name): base64.b64encode(data).decode() for name, data in padded.items()}

    return {"layer": layer_of(op), "cases": [{"m": m, **inputs(op.but(m=m))} for m in sizes], **more}


def assert_right(reply, op, sizes):
    assert reply["errors"] == []
    for m, words, explained in zip(sizes, reply["outputs"], reply["explained"], strict=True):
        sized = op.but(m=m)
        expected = _case(sized)[1].ravel()
        found = np.array(words, np.uint32).view(DTYPES[op.arithmetic.stored.name])[: expected.size]
        allowed = op.allowed_error * (np.abs(expected) + sized.typical_norm / np.sqrt(expected.size))
        assert (np.abs(found - expected) < allowed).all(), f"{sized}: {explained}"
