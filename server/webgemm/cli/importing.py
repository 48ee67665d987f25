"""The commands that work on the database itself: `import`, `hide` and `rebuild`."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from webgemm.errors import InputError, quoted

if TYPE_CHECKING:
    from webgemm.model import Run
    from webgemm.store import Store

_RUNS_A_TRANSACTION = 50
_PROBLEMS_SHOWN = 20

DatabaseOption = Annotated[
    str | None,
    typer.Option(
        "--db", envvar="WEBGEMM_DB", help="An SQLAlchemy URL.", show_default="sqlite:///runs/webgemm.db"
    ),
]


def open_store(url: str | None, *, create: bool = True) -> "Store":
    from webgemm.store import DEFAULT_URL, Store

    notice = "The kernels or the ranking rules have changed; summarising the stored runs again."
    return Store(url or DEFAULT_URL, on_rebuild=lambda: typer.echo(notice, err=True), create=create)


def import_runs(
    files: Annotated[
        list[Path], typer.Argument(help="Run files, dumps (JSON Lines or CSV), or folders of them.")
    ],
    db: DatabaseOption = None,
) -> None:
    """Load run files and dumps into the database."""
    from webgemm.dumps.reading import files_at, read_runs
    from webgemm.store import Outcome

    counts: Counter[object] = Counter()

    def refuse(problem: object) -> None:
        counts["refused"] += 1
        if counts["refused"] <= _PROBLEMS_SHOWN:
            typer.echo(f"error: {problem}", err=True)

    def readable(path: Path) -> Iterator["Run"]:
        for item in read_runs(path):
            if isinstance(item, InputError):
                refuse(item)
            else:
                yield item

    paths = [path for given in files for path in files_at(given)]
    with open_store(db) as store:
        for path in paths:
            runs = readable(path)
            while batch := list(islice(runs, _RUNS_A_TRANSACTION)):
                for run, outcome in zip(batch, store.add_all(batch), strict=True):
                    counts[outcome] += 1
                    if outcome is Outcome.CONFLICT:
                        refuse(f"{path}: a different run is already stored under the id {run.id}")
        store.refresh()
    typer.echo(
        f"{counts[Outcome.CREATED]} imported, {counts[Outcome.REPEATED]} already stored, "
        f"{counts['refused']} refused"
    )
    if counts["refused"]:
        raise typer.Exit(2)


def hide(
    run: Annotated[str, typer.Argument(help="The run's id, or the address of its page.")],
    undo: Annotated[bool, typer.Option("--undo", help="Show the run again.")] = False,
    db: DatabaseOption = None,
) -> None:
    """Take a run out of every page, ranking and dump, without deleting it."""
    with open_store(db, create=False) as store:
        run_id = store.find(run)
        if not (run_id and store.set_hidden(run_id, not undo)):
            raise InputError(f"there is no run {quoted(run)} in this database")
        store.refresh()
    typer.echo(f"run {run_id} is {'visible' if undo else 'hidden'}")


def rebuild(db: DatabaseOption = None) -> None:
    """Work out identities and rankings again from the stored runs."""
    with open_store(db, create=False) as store:
        store.rebuild()
    typer.echo("rebuilt")


def register(app: typer.Typer) -> None:
    app.command("import")(import_runs)
    app.command()(hide)
    app.command()(rebuild)
