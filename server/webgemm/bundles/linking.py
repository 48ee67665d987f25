"""Joins a module of `static/` to all that it uses, as one script that imports nothing."""

import re
from collections.abc import Collection
from pathlib import Path

from webgemm.kernels.standalone import without_jsdoc

_IMPORT = re.compile(r'^import \{[^}]*\} from "(.*)";\n', re.MULTILINE)
_COMMENT_LINE = re.compile(r"^ *//.*\n", re.MULTILINE)
_DECLARATION = re.compile(r"^(?=(?:async )?(?:const|let|function|class) )", re.MULTILINE)
_DECLARED = re.compile(r"(?:async )?\w+ (\[.*?\]|\w+)")


def _declarations(path: Path, seen: set[Path]) -> list[str]:
    """Those of its imports first."""
    if path in seen:
        return []
    seen.add(path)
    text = _COMMENT_LINE.sub("", without_jsdoc(path.read_text(encoding="utf-8")))
    imported = [(path.parent / name).resolve() for name in _IMPORT.findall(text)]
    own = _DECLARATION.split(_IMPORT.sub("", text))[1:]
    return [*(each for other in imported for each in _declarations(other, seen)), *own]


def linked(path: Path, entry: str, unused: Collection[str] = ()) -> str:
    """The modules share one scope, less the declarations that `entry` reaches only through `unused` ones."""
    declarations = [
        f"const {found[1]} = null;" if (found := _DECLARED.match(text)) and found[1] in unused else text
        for text in _declarations(path, set())
    ]
    names = [set(re.findall(r"\w+", found[1])) for found in map(_DECLARED.match, declarations) if found]
    reached, kept = {entry}, set[int]()
    while added := {place for place, own in enumerate(names) if own & reached} - kept:
        kept |= added
        reached.update(word for place in added for word in re.findall(r"\w+", declarations[place]))
    return "".join(f"{declarations[place].strip()}\n" for place in sorted(kept))
