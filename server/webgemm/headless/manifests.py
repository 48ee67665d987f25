"""How a run file leads back to the manifests of its user's kernels. An upload leaves this out."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from webgemm.errors import InputError
from webgemm.kernels import Catalogue
from webgemm.kernels.own import with_manifests
from webgemm.model import Run


def places(manifests: Mapping[str, Path], out: Path | None) -> dict[str, list[str]] | None:
    """Each path from the run file's folder and from the working one, so that a project can move."""

    def spellings(path: Path) -> list[str]:
        # On Windows no relative path leads to another drive.
        with suppress(ValueError):
            if out:
                starts = out.resolve().parent, Path.cwd()
                return list(dict.fromkeys(Path(os.path.relpath(path, start)).as_posix() for start in starts))
        return [str(path)]

    return {name: spellings(path) for name, path in manifests.items()} or None


def with_kernels_of(run: Run, file: Path | None, names: Collection[str], catalogue: Catalogue) -> Catalogue:
    """Adds those of these kernels of a run that are a user's, unless the catalogue has them."""
    for name in dict.fromkeys(r.kernel for r in run.results if r.own and r.kernel in names):
        if name in catalogue:
            continue
        listed = (run.manifests or {}).get(name, [])
        folders = [file.resolve().parent, Path()] if file else [Path()]
        paths = (folder / spelling for folder in folders for spelling in listed)
        found = next((path for path in paths if path.is_file() and path.suffix.lower() == ".toml"), None)
        if found is None:
            where = f"is no longer at {listed[0]}" if listed else "is not named in the run"
            raise InputError(f"the manifest of {name} {where}; give it as the kernel, FILE.toml")
        catalogue, [now] = with_manifests([str(found)], catalogue)
        if now != name:
            raise InputError(f"{found} now describes {now}, and the run has {name}")
    return catalogue
