"""`webgemm profile`."""

from pathlib import Path
from typing import Annotated

import typer

from webgemm.cli.terminal import fail, print_tables
from webgemm.errors import ExitStatus, InputError
from webgemm.model.files import load_run
from webgemm.reports.devices import device_differences

_CLOCK_MHZ = (10, 100_000)


def profile(
    run: Annotated[Path, typer.Argument(help="A run file of plan profile or quick.")],
    clock_mhz: Annotated[float | None, typer.Option(help="The GPU's clock rate, to show cycles.")] = None,
    results: Annotated[
        Path | None, typer.Option(help="Another run on this GPU, to set against these ceilings.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the card as JSON.")] = False,
) -> None:
    """Print a run's GPU profile: ceilings, each result's share of them, and advice."""
    from webgemm.reports.profile.card import profile_card
    from webgemm.reports.profile.views import card_json, card_tables

    if clock_mhz is not None and not _CLOCK_MHZ[0] <= clock_mhz <= _CLOCK_MHZ[1]:
        raise InputError(f"--clock-mhz is in MHz, such as 1980, and cannot be {clock_mhz:g}")
    loaded = load_run(run)
    if results:
        other = load_run(results)
        if differences := device_differences(loaded.environment, other.environment):
            raise InputError(f"{results} cannot be set against {run}: {differences[0]}")
        loaded.results = other.results
    card = profile_card(loaded)
    if card is None:
        fail(
            f"{run} has no probes; `webgemm sweep --plan profile` measures them", ExitStatus.NOTHING_MEASURED
        )
    if as_json:
        typer.echo(card_json(loaded, card))
    else:
        print_tables(card_tables(loaded, clock_mhz))


def register(app: typer.Typer) -> None:
    app.command()(profile)
