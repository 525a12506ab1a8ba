"""`hil run`."""

from typing import Annotated, Any

import typer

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
    record: common.RecordOption = True,
) -> None:
    """Run a scenario. It calibrates, measures and trains whatever it lacks."""
    from hil.benchfile import load_bench, with_faults

    file = with_faults(load_bench(bench, overrides or []), faults or [])
    from hil.runs import running
    from hil.runs.folders import new_folder

    options: dict[str, Any] = {"data": data} if data else {}
    folder = out or new_folder(scenario)
    with common.what_next(folder), common.progress_bars() as progress:
        result = running.run(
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
