"""`hil init`."""

from pathlib import Path
from typing import Annotated

import typer

# Importing `hil.benchfile` for its list would slow `hil --help` by loading NumPy.
_PRESETS = sorted(path.stem for path in (Path(__file__).parents[1] / "benchfile" / "presets").glob("*.toml"))


def init(
    preset: Annotated[str, typer.Argument(help=f"One of {', '.join(_PRESETS)}.")],
    file: Annotated[Path, typer.Argument(help="The new file.")] = Path("bench.toml"),
) -> None:
    """Write a commented bench file to edit."""
    from hil.benchfile import preset_path
    from hil_devices.errors import InputError

    text = preset_path(preset).read_text(encoding="utf-8")
    try:
        with file.open("x", encoding="utf-8") as new:
            new.write(text)
    except FileExistsError:
        raise InputError(f"{file} exists, and is never overwritten: give another name") from None
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}") from None
    typer.echo(f"Wrote {file}. Edit it, then see what cannot work: hil inspect {file}")
