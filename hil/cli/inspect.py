"""`hil inspect`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from hil.cli import common


def inspect(
    source: Annotated[
        str, typer.Argument(metavar="FILE_OR_PRESET", help="A preset, bench file or data file.")
    ],
    overrides: common.SetOption = None,
    key: Annotated[str | None, typer.Option(help="Which array or column, if the file holds several.")] = None,
    index: Annotated[int | None, typer.Option(help="Which matrix of a stack, counted from 0.")] = None,
    kind: Annotated[
        str | None,
        typer.Option(
            help="What the file holds, if it does not say: lut, sweep, phase-rad, phase-pi, phase-deg, "
            "phase-waves, flatness, matrix, power-log or images."
        ),
    ] = None,
    export: Annotated[Path | None, typer.Option(help="Save the matrix in a new .npz or .mat file.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show what was read from a file, and what follows from it. No code that the file names is run."""
    from hil.benchfile.loading import look_at_bench, preset_names
    from hil_devices.errors import InputError

    path = Path(source)
    if path.suffix.lower() == ".toml" or not (path.suffix or path.exists()) or source in preset_names():
        from hil.benchfile.facts import summarise

        if key or kind or export or index is not None:
            raise InputError(f"--key, --index, --kind and --export are for data files; {source} is a bench")
        facts = summarise(look_at_bench(source, overrides or []))
    else:
        from hil.files.describe import describe
        from hil.files.matrices import read_matrix, write_matrix

        if overrides:
            raise InputError(f"--set applies to benches; to choose within {source}, use --key or --kind")
        facts = describe(path, kind, key, index)
        if export:
            write_matrix(export, read_matrix(path, key, index))
    typer.echo(json.dumps(facts, indent=2) if as_json else "\n".join(_lines(facts)))


def _lines(facts: dict[str, Any], indent: str = "") -> list[str]:
    lines = []
    for name, value in facts.items():
        if isinstance(value, dict):
            lines += [f"{indent}{name}:", *_lines(value, indent + "  ")]
        else:
            lines.append(
                f"{indent}{name}: {value:.7g}" if isinstance(value, float) else f"{indent}{name}: {value}"
            )
    return lines
