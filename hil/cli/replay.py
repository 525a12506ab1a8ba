"""`hil replay`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hil.cli import common


def replay(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder, or its record.")],
    overrides: common.SetOption = None,
    data: common.DataOption = None,
    out: Annotated[Path | None, typer.Option(help="A new folder for the replay's own report.")] = None,
    device: Annotated[str | None, typer.Option(metavar="cpu|cuda", help="By default, as recorded.")] = None,
) -> None:
    """Run a scenario against its record. Fails at the first command, or any metric, that differs."""
    from hil.runs import replay as replaying
    from hil.runs.folders import save
    from hil.runs.records.skipping import SKIPPED

    options: dict[str, Any] = {"data": data} if data else {}
    result = replaying.replay(folder, overrides=overrides or [], out=out, compute=device, **options)
    changes = replaying.changed_metrics(result, folder)
    if changes:
        result.error = "\n".join(changes)
        if result.folder:
            save(result, result.folder)
    elif any(SKIPPED in note for note in result.outcome.notes):
        typer.echo(
            "Every metric is as recorded, and so is every command outside the steps that were skipped."
        )
    else:
        typer.echo("Every command and metric is as recorded.")
    common.conclude(result)
