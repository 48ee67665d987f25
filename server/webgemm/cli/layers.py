"""`webgemm layers`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from webgemm.cli.terminal import print_tables, say
from webgemm.layers import read_layers
from webgemm.reports.tables import Table
from webgemm.reports.wording import counted


def layers(
    model: Annotated[Path, typer.Argument(help="An ONNX or GGUF file.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the products as a JSON list.")] = False,
) -> None:
    """List the distinct products with constant weights in a model."""
    found = read_layers(model)
    if as_json:
        lines = (json.dumps({**layer.fields, "count": layer.count}) for layer in found.layers)
        typer.echo("[" + ",\n ".join(lines) + "]")
    else:
        rows = [
            [str(x.count), str(x.n), str(x.k), x.precision, " ".join(x.variant_words()), x.names]
            for x in found.layers
        ]
        total = counted(sum(layer.count for layer in found.layers), "product")
        title = f"{found.name}: {total} with constant weights, {len(rows):,} distinct"
        columns = ["Count", "N", "K", "Precision", "Variant", "Names"]
        print_tables([Table(title, columns, rows, numeric=columns[:3]).without_empty_columns()])
    for omission in found.omitted:
        say(f"Left out: {omission}")


def register(app: typer.Typer) -> None:
    app.command()(layers)
