"""`hil resume`."""

from pathlib import Path
from typing import Annotated

import typer

from hil.cli import common


def resume(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of an interrupted run.")],
    overrides: common.SetOption = None,
    allow_emission: common.EmissionOption = False,
) -> None:
    """Continue an interrupted run, if the bench has not moved."""
    from hil.runs import resume as resuming

    with common.progress_bars() as progress:
        result = resuming.resume(
            folder, overrides=overrides or [], allow_emission=allow_emission, progress=progress
        )
    common.conclude(result)
