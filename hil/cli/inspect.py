"""`hil inspect`."""

import json
import shlex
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
    """Show what was read from a file and, for a bench, what cannot work. No code that it names is run."""
    from hil.benchfile.loading import look_at_bench, preset_names
    from hil_devices.errors import InputError

    path = Path(source)
    if path.suffix.lower() == ".toml" or not (path.suffix or path.exists()) or source in preset_names():
        from hil.benchfile.facts import summarise, verdicts

        if key or kind or export or index is not None:
            raise InputError(f"--key, --index, --kind and --export are for data files; {source} is a bench")
        file = look_at_bench(source, overrides or [])
        facts, judged = summarise(file), verdicts(file)
        facts, lines = facts | judged, _lines(facts) + _verdict_lines(judged)
    else:
        from hil.files.describe import describe
        from hil.files.matrices import read_matrix, write_matrix

        if overrides:
            raise InputError(f"--set applies to benches; to choose within {source}, use --key or --kind")
        facts = describe(path, kind, key, index)
        lines = _lines(facts)
        if export:
            write_matrix(export, read_matrix(path, key, index))
    typer.echo(json.dumps(facts, indent=2) if as_json else "\n".join(lines))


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


def _verdict_lines(judged: dict[str, Any]) -> list[str]:
    lines = ["findings:" if judged["findings"] else "findings: none"]
    for finding in judged["findings"]:
        lines.append(f"  {finding['key']}: {finding['problem']}")
        lines += [f"    {key} = {json.dumps(value)}" for key, value in finding["changes"].items()]
    if changes := judged["changes"]:
        options = (f"{key}={json.dumps(value, separators=(',', ':'))}" for key, value in changes.items())
        lines.append("to try them all: " + " ".join(f"--set {shlex.quote(option)}" for option in options))
    if judged["not_judged"]:
        lines += ["not judged:", *(f"  {note}" for note in judged["not_judged"])]
    lines.append(f"{'with those changes, it ' if changes else ''}supports: {', '.join(judged['supports'])}")
    return lines + [f"{name} lacks: {'; '.join(lacks)}" for name, lacks in judged["lacks"].items()]
