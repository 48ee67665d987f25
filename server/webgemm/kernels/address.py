"""Where a server renders a setting."""

from collections.abc import Mapping
from urllib.parse import urlencode

from webgemm.model import Operation


def shader_url(kernel: str, params: Mapping[str, object], op: Operation) -> str:
    query: list[tuple[str, object]] = [("kernel", kernel), ("shape", op.shape), ("precision", op.precision)]
    query += [(name, str(value).lower()) for name, value in op.variant.items()]
    return "/api/shader?" + urlencode(query + [("set", f"{name}={value}") for name, value in params.items()])
