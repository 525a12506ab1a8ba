"""`hil sweep`."""

from typing import Annotated, Any

import typer

from hil.cli import common


def sweep(
    scenario: Annotated[str, typer.Argument(help="A scenario's name, or your own module:function.")],
    bench: common.BenchOption,
    grid: Annotated[list[str] | None, typer.Option(metavar="KEY=A,B,...", help="Try each value.")] = None,
    normal: Annotated[list[str] | None, typer.Option(metavar="KEY=MEAN,SD", help="Draw at random.")] = None,
    uniform: Annotated[list[str] | None, typer.Option(metavar="KEY=LOW,HIGH", help="Draw at random.")] = None,
    samples: Annotated[int, typer.Option(min=1, help="Draws at each point of the grid.")] = 20,
    seed: common.SeedOption = 0,
    overrides: common.SetOption = None,
    data: common.DataOption = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Local processes. By default, one a core.")
    ] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use this Dask cluster.")] = None,
    out: common.OutOption = None,
    device: common.DeviceOption = "cpu",
) -> None:
    """Run a scenario over a grid or random draws of any keys. The same command and --out resume it."""
    from hil.runs.folders import new_folder
    from hil.runs.sweep import Normal, Uniform, run_sweep
    from hil.runs.sweep.plan import parse_lists

    parse_lists([*(normal or []), *(uniform or [])])  # refuses a key with two distributions
    draws: dict[str, Normal | Uniform] = {}
    for law, texts in ((Normal, normal), (Uniform, uniform)):
        draws |= {key: law(*pair) for key, pair in parse_lists(texts or [], 2).items()}
    options: dict[str, Any] = {"data": data} if data else {}
    with common.progress_bars() as progress:
        result = run_sweep(
            scenario,
            bench,
            out or new_folder("sweep"),
            grid=parse_lists(grid or []),
            draws=draws,
            samples=samples,
            seed=seed,
            overrides=overrides or [],
            workers=workers,
            scheduler=scheduler,
            compute=device,
            progress=progress,
            **options,
        )
    typer.echo(f"{result.verdict} (emulated)")
    for key, values in result.tolerances().items():
        typer.echo(f"  {key}: every point passed at {values}")
    typer.echo(f"Report: {result.folder / 'report.html'}")
    if not result.passed:
        raise typer.Exit(1)
