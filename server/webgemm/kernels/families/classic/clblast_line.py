"""Reads a setting as CLBlast's tuner prints it: its last lines, a row of its table, or its JSON file.

CLBlast's M is the side of C that is adjacent in memory. In a row-major C that is N, so its M is our N and
its A is our B.
"""

import json
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from webgemm.errors import InputError, choose, quoted
from webgemm.model import Params, Precision, Value

KERNEL_OF_FORM = ("clblast", "clblast-2d")
_SIDES = {"MWG": "tile_n", "NWG": "tile_m", "MDIMC": "threads_n", "NDIMC": "threads_m", "VWM": "vector_n"}
NAMES_OF_FORM = (
    {
        **_SIDES,
        "VWN": "vector_m",
        "KWG": "tile_k",
        "KWI": "unroll",
        "MDIMA": "loaders_n",
        "NDIMB": "loaders_m",
        "STRM": "strided_n",
        "STRN": "strided_m",
        "SA": "shared_b",
        "SB": "shared_a",
    },
    {**_SIDES, "VWN": "vector_k", "KREG": "tile_k"},
)
_FIXED_OF_FORM = ({"KREG": 1}, {"KWG": 1, "KWI": 1, "SA": 0, "SB": 0, "STRM": 0, "STRN": 0})
_PRECISIONS: dict[int, Precision] = {32: "f32", 16: "f16acc"}
_NAMES = ("GEMMK", "PRECISION", "KREG", *NAMES_OF_FORM[0])

# The columns of the tuner's table. Releases with no second form lack the first and the last.
_COLUMNS = "GEMMK MWG NWG KWG MDIMC NDIMC MDIMA NDIMB KWI VWM VWN STRM STRN SA SB KREG"
_COLUMNS_BY_COUNT = {len(names): names for names in (_COLUMNS.split(), _COLUMNS.split()[1:-1])}

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_HEADING = re.compile(r'best[ _]parameters"?\s*:', re.IGNORECASE)
_SUMMARY = re.compile(r"found best result ([0-9]+\.?[0-9]*) ms", re.IGNORECASE)
_NEXT_REMARK = re.compile(r"(?:^|\s)\* |\n\s*\n|\b(?:Writing a total|Completed tuning)")
_EXPLORED = re.compile(r"parameters explored:((?:[ \t]+\w+)+)", re.IGNORECASE)
_ROW = re.compile(r"\b[0-9]+ *\| *[0-9]+ *\|((?: +[0-9]{1,9})+) *(?:\||$)(.*)", re.MULTILINE)
_RATE = re.compile(r"\b([0-9]+(?:\.[0-9]+)?) *\| *results match")
_REMARKS = re.compile(
    r'(found best|got average) result|completed tuning|"(kernel_family|clblast_device)', re.IGNORECASE
)
_ASSIGNMENT = re.compile(r'(?:-D)?([A-Za-z_]+)"?\s*[=:]\s*([0-9]{1,9})(?![0-9A-Za-z]|\.[0-9])')
_PUNCTUATION = re.compile(r"""[\s\\,;.{}"'`\u200b\ufeff]+""")
_TELLTALE = re.compile(rf'(?:\b|-D)({"|".join(_NAMES)})"?\s*[=:]', re.IGNORECASE)


@dataclass(frozen=True)
class ClblastSetting:
    kernel: str
    params: Params
    precision: Precision | None

    def require_within(self, space: Mapping[str, Sequence[Value]]) -> None:
        """Refuses a value by the name that was typed."""
        for theirs, ours in NAMES_OF_FORM[KERNEL_OF_FORM.index(self.kernel)].items():
            if ours in self.params and self.params[ours] not in space[ours]:
                allowed = ", ".join(map(str, space[ours]))
                raise InputError(
                    f"{theirs} (our {ours}) cannot be {self.params[ours]}; choose from: {allowed}"
                )


def is_clblast_line(text: str) -> bool:
    plain = _plain(text)
    return any(pattern.search(plain) for pattern in (_TELLTALE, _HEADING, _ROW, _REMARKS, _EXPLORED))


def _plain(text: str) -> str:
    return _COLOUR.sub("", unicodedata.normalize("NFKC", text)).replace("\r", "").replace("\t", " ")


def _from_json(text: str) -> str:
    try:
        document = json.loads(text[text.index("{") :])
        if (tuned := document.get("best_kernel", "Xgemm")) != "Xgemm":
            raise InputError(f"this file tunes CLBlast's {quoted(tuned)}; give a clblast_xgemm_N_32.json")
        if "best_parameters" in document:
            return str(document["best_parameters"])
        return json.dumps(min(document["results"], key=lambda result: result["time"])["parameters"])
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError):
        # The best parameters come first, so the head of a file is enough.
        if found := re.search(r'"best_parameters"\s*:\s*"([^"]*)"', text):
            return found[1]
        raise InputError(
            'this JSON from CLBlast is cut off, or lacks "best_parameters" and "results"'
        ) from None


def _from_summary(text: str) -> str:
    """The tuner prints a summary for each of its four searches, of which the fastest counts."""
    lead, *rests = _HEADING.split(text)
    times = [[math.inf, *map(float, _SUMMARY.findall(before))][-1] for before in (lead, *rests[:-1])]
    _, rest = min(zip(times, rests, strict=True), key=lambda summary: summary[0])
    if not _TELLTALE.search(best := _NEXT_REMARK.split(rest.lstrip(), maxsplit=1)[0]):
        raise InputError(
            '"Best parameters:" is not followed by those of CLBlast\'s xgemm tuner, such as MWG=64'
        )
    return best


def _from_table(text: str) -> str:
    rows = [(numbers.split(), rest) for numbers, rest in _ROW.findall(text)]
    sound = [row for row in rows if not re.search(r"error|invalid|skipping", row[1])]
    if not sound:
        raise InputError(
            "CLBlast's tuner skipped this setting as faulty; give a row that ends in results match"
        )
    numbers, _ = max(sound, key=lambda row: float((_RATE.findall(row[1]) or [0])[0]))
    explored = _EXPLORED.search(text)
    names = explored[1].split() if explored else _COLUMNS_BY_COUNT.get(len(numbers), [])
    if len(names) != len(numbers):
        raise InputError(
            f"a row of CLBlast's table has {len(names) or len(_COLUMNS.split())} parameters, and this has "
            f'{len(numbers)}; give the whole row, with the line that begins "* Parameters explored:"'
        )
    return " ".join(f"{name}={number}" for name, number in zip(names, numbers, strict=True))


def _pairs(text: str) -> str:
    """The NAME=NUMBER pairs of the setting that some output of the tuner is about."""
    if "{" in text and re.search(r'"(results|kernel_family|best_parameters)"', text):
        return _from_json(text)
    if _HEADING.search(text):
        return _from_summary(text)
    if _ROW.search(text):
        return _from_table(text)
    if not _TELLTALE.search(text):
        raise InputError(
            'this part of CLBlast\'s output has no setting; give the line "* Best parameters: ..."'
        )
    return text


def _assignments(line: str) -> dict[str, int]:
    text = _pairs(_plain(line))
    if stray := _PUNCTUATION.sub(" ", _ASSIGNMENT.sub(" ", text)).strip():
        raise InputError(f"a CLBlast line is made of NAME=NUMBER pairs, and {quoted(stray)} is not one")
    values: dict[str, int] = {}
    for typed, number in _ASSIGNMENT.findall(text):
        name = choose("CLBlast parameter", typed, _NAMES)
        if values.setdefault(name, int(number)) != int(number):
            raise InputError(f"the CLBlast line gives {name} twice, as {values[name]} and {number}")
    return values


def read_clblast_line(line: str, kernel: str = KERNEL_OF_FORM[0]) -> ClblastSetting:
    """The line in our names. `kernel` gives the form when the line has no GEMMK."""
    values = _assignments(line)
    form = values.pop("GEMMK", KERNEL_OF_FORM.index(kernel))
    if form not in (0, 1):
        raise InputError(f"GEMMK must be 0 or 1, not {form}")
    bits = values.pop("PRECISION", None)
    if bits is not None and bits not in _PRECISIONS:
        raise InputError(f"PRECISION must be 32 or 16, not {bits}: WebGPU has no doubles or complex numbers")
    for name, fixed in _FIXED_OF_FORM[form].items():
        if values.get(name, fixed) != fixed:
            raise InputError(f"with GEMMK={form}, {name} must be {fixed}, not {values[name]}")
    params: Params = {ours: values[name] for name, ours in NAMES_OF_FORM[form].items() if name in values}
    return ClblastSetting(KERNEL_OF_FORM[form], params, _PRECISIONS.get(bits or 0))
