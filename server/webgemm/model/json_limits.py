"""Bounds on JSON from strangers, checked before anything is built from it.

Python's JSON parsers take no such limits, and parsing first lets 8 MiB of brackets become 300 MB of lists.
"""

import re
import zlib
from typing import NamedTuple

from pydantic_core import from_json

from webgemm.errors import InputError
from webgemm.model import Run
from webgemm.model.files import parse_run

MAX_DEPTH = 16
MAX_STRING_BYTES = 65_536
MAX_CONTAINERS = 200_000
MAX_VALUES = 1_000_000
MAX_ENVIRONMENT_BYTES = 131_072


class Size(NamedTuple):
    bytes: int
    values: int


PLAIN = Size(8 * 2**20, MAX_VALUES)
"""Of a request's body."""
LARGE = Size(64 * 2**20, 2 * MAX_VALUES)
"""Of a run that was sent compressed, or is imported. Only a few are ever open at once."""

_SQUARE = bytes.maketrans(b"{}", b"[]")
_NOT_MARKS = bytes(set(range(256)) - set(b'[]{}"'))
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")


def _has_long_string(text: bytes) -> bool:
    """Such a string fills a block of half the limit, so most texts need not be split."""
    half = MAX_STRING_BYTES // 2
    if all(text.find(b'"', start, start + half) >= 0 for start in range(0, len(text) - half, half)):
        return False
    return max(map(len, text.split(b'"')[1::2]), default=0) > MAX_STRING_BYTES


def check_json_limits(text: bytes, size: Size = PLAIN) -> None:
    """Raises InputError, naming the limit, for JSON that is too deep, too wide or not Unicode."""
    if text.count(b'"') > 3 * size.values or text.count(b",") > size.values:
        raise InputError(f"too many values: the limit is {size.values:,}")
    # With escaped quotes blanked out, every second piece between quotes is a string.
    plain = text.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in text else text
    if _has_long_string(plain):
        raise InputError(f"a string is too long: the limit is {MAX_STRING_BYTES:,} bytes")
    # Dropping a pair of quotes moves no bracket into a string or out of one.
    marks = plain.translate(_SQUARE, _NOT_MARKS).replace(b'""', b"")
    brackets = b"".join(marks.split(b'"')[::2])
    too_many = len(brackets) > 2 * MAX_CONTAINERS
    for _ in range(MAX_DEPTH):
        brackets = brackets.replace(b"[]", b"")
    if b"[]" in brackets or b"[" * (MAX_DEPTH + 1) in brackets:
        raise InputError(f"nested too deeply: the nesting limit is {MAX_DEPTH} levels")
    if too_many:
        raise InputError(f"too many lists and objects: the limit is {MAX_CONTAINERS:,}")
    if _SURROGATE.search(text):
        decode_json(text)


def expanded(body: bytes) -> bytes:
    """The JSON in a gzip stream, of which no more than the limit is ever unpacked."""
    unpacker = zlib.decompressobj(wbits=16 + zlib.MAX_WBITS)
    try:
        text = unpacker.decompress(body, LARGE.bytes + 1)
    except zlib.error:
        raise InputError("the body is not gzip") from None
    if len(text) > LARGE.bytes:
        raise InputError(f"the body unpacks to too much: the limit is {LARGE.bytes >> 20} MiB")
    if not unpacker.eof or unpacker.unused_data:
        raise InputError("the body is cut off, or is not one gzip stream")
    check_json_limits(text, LARGE)
    return text


def decode_json(text: bytes) -> object:
    try:
        return from_json(text)
    except ValueError as error:
        raise InputError(f"cut off or not JSON: {error}") from None


def storable_run(document: object, origin: object) -> Run:
    """Validates decoded JSON. The environment is bounded apart, since each of its strings is scrubbed."""
    run = parse_run(document, origin)
    if len(run.environment.model_dump_json()) > MAX_ENVIRONMENT_BYTES:
        raise InputError(
            f"{origin}: the environment is too large: the limit is {MAX_ENVIRONMENT_BYTES:,} bytes"
        )
    return run
