"""`hil run`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from devices.errors import BenchError
from hil.cli import common


def run(
    scenario: Annotated[
        str,
        typer.Argument(
            help="health, tm, focus, project, reconstruct, drift, classify, or your own module:function."
        ),
    ],
    bench: common.BenchOption,
    target: common.TargetOption = "sim",
    seed: common.SeedOption = 0,
    overrides: common.SetOption = None,
    data: common.DataOption = None,
    faults: Annotated[
        list[str] | None,
        typer.Option("--fault", metavar="NAME[:DEVICE][@FRAME]", help="Make an emulated device fail."),
    ] = None,
    out: common.OutOption = None,
    device: common.DeviceOption = "cpu",
    allow_emission: common.EmissionOption = False,
    record: Annotated[bool, typer.Option(help="Keep every command and frame in run.h5.")] = True,
) -> None:
    """Run a scenario. It calibrates, measures and trains whatever it lacks."""
    from hil.benchfile import load_bench, with_faults

    file = with_faults(load_bench(bench, overrides or []), faults or [])
    from hil import runs

    options: dict[str, Any] = {"data": data} if data else {}
    folder = out or runs.new_folder(scenario)
    with _what_next(folder), common.progress_bars() as progress:
        result = runs.run(
            scenario,
            file,
            target,
            seed=seed,
            out=folder,
            compute=device,
            allow_emission=allow_emission,
            progress=progress,
            record=record,
            **options,
        )
    common.conclude(result)


@contextmanager
def _what_next(folder: Path) -> Iterator[None]:
    try:
        yield
    except BenchError:
        if (folder / "report.html").exists():
            typer.echo(f"Report: {folder / 'report.html'}")
        raise
    except KeyboardInterrupt:
        if (folder / "run.h5").exists():
            typer.echo(f"Stopped. To go on: hil resume {folder}", err=True)
        raise
