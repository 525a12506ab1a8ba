"""`hil data`."""

from pathlib import Path
from typing import Annotated

import typer


def data(
    name: Annotated[str, typer.Argument(help="mnist, fashion-mnist or emnist-letters (a 536 MiB download).")],
    out: Annotated[Path, typer.Option(help="The set goes in a folder of its name under this one.")] = Path(
        "data"
    ),
    mirror: Annotated[str | None, typer.Option(help="Address of another server with the same files.")] = None,
) -> None:
    """Download a public image set, and check its checksums."""
    from hil_models.datasets.download import SOURCES, fetch

    folder = fetch(name, out, mirror)
    typer.echo(f"{SOURCES[name].credit}. Use it with --data {folder}")
