"""`hil report`."""

from pathlib import Path
from typing import Annotated

import typer


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder, or its record.")],
    other: Annotated[Path | None, typer.Argument(metavar="[OTHER]", help="A run to compare it with.")] = None,
    out: Annotated[Path | None, typer.Option(help="A new HTML file. By default, one in DIR.")] = None,
) -> None:
    """Rebuild a run's report from its record, or compare two runs."""
    from hil.runs import comparison

    page, tables = comparison.report(folder, other, out)
    for table in tables:
        typer.echo(table.title)
        for name, *values in table.rows:
            first, second = (value if isinstance(value, str) else f"{value:.6g}" for value in values[:2])
            typer.echo(f"  {name}: {first} → {second}")
    typer.echo(f"Report: {page}")
