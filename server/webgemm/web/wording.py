"""How the crowd's pages write numbers and names, as template filters."""

import math
import re

from webgemm.gpus import BACKEND_FAMILIES, backend_family
from webgemm.reports.run.summary import assignments
from webgemm.store.summaries import QUORUM
from webgemm.web.templating import TEMPLATES

API_NAMES = {"webgpu": "WebGPU", "webgl2": "WebGL2", "native": "Native"}

_DIGITS = 3


def figure(value: float | None) -> str:
    """Three significant digits, which is all that a browser's timing supports."""
    if value is None:
        return "–"
    if not 1e-4 <= abs(value) < 1e9:
        return f"{value:.{_DIGITS}g}"
    decimals = _DIGITS - 1 - math.floor(math.log10(abs(value)))
    return f"{round(value, decimals):,.{max(0, decimals)}f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def brief(shape: object) -> str:
    """A shape or an operation, with a cube's size given once."""
    return re.sub(r"^(\d+)x\1x\1\b", r"\1³", str(shape)).replace("x", "×")


def add_wording() -> None:
    TEMPLATES.env.filters.update(
        figure=figure,
        counted=counted,
        setting_text=assignments,
        percent=lambda share: f"{share:.0%}",
        times=lambda shape: str(shape).replace("x", "×"),
        brief=brief,
        api_name=API_NAMES.get,
        backend_name=lambda backend: BACKEND_FAMILIES.get(backend_family(backend), "Unknown"),
    )
    TEMPLATES.env.globals.update(QUORUM=QUORUM)
