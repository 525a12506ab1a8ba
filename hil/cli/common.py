"""The options that several commands take, and how they show progress and results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hil_devices.errors import BenchError

if TYPE_CHECKING:
    from hil.results.result import Result

BenchOption = Annotated[str, typer.Option("--bench", metavar="PRESET_OR_FILE", help="The bench.")]
TargetOption = Annotated[
    str, typer.Option("--target", metavar="sim|wire|hardware", help="What plays the devices.")
]
SeedOption = Annotated[
    int, typer.Option("--seed", min=0, help="Seeds the emulators and every random pattern.")
]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the bench file.")
]
DataOption = Annotated[
    Path | None,
    typer.Option("--data", help="Images: an IDX folder, an NPZ, a picture or a folder of pictures."),
]
OutOption = Annotated[Path | None, typer.Option("--out", help="A new folder. By default, one under runs/.")]
DeviceOption = Annotated[str, typer.Option("--device", metavar="cpu|cuda", help="Where torch computes.")]
RecordOption = Annotated[bool, typer.Option(help="Keep every command and frame in run.h5.")]
EmissionOption = Annotated[bool, typer.Option("--allow-emission", help="Let a real laser emit.")]


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int | None], None]]:
    """Gives a callback that keeps one bar for each label, on standard error."""
    from rich.console import Console
    from rich.progress import Progress, TaskID

    tasks: dict[str, TaskID] = {}
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:

        def update(label: str, done: int, total: int | None) -> None:
            if label not in tasks:
                tasks[label] = progress.add_task(label)
            progress.update(tasks[label], completed=done, total=total)

        yield update


def print_result(result: "Result") -> None:
    verdict = typer.style("passed", fg="green") if result.passed else typer.style("FAILED", fg="red")
    kind = "hardware" if result.target == "hardware" else f"{result.target}, emulated"
    typer.echo(f"{result.scenario} on {result.bench} ({kind}): {verdict}")
    for name, value in result.metrics.items():
        limit = result.limits.get(name)
        typer.echo(f"  {name} = {value:.4g}" + (f"  (limit {limit})" if limit else ""))
    for line in (*result.outcome.notes, *(f"Retried {retry}" for retry in result.retries), *result.failures):
        typer.echo(f"  {line}")


def conclude(result: "Result") -> None:
    """Print a result, and exit 1 if it failed."""
    print_result(result)
    if result.folder:
        typer.echo(f"Report: {result.folder / 'report.html'}")
    if not result.passed:
        raise typer.Exit(1)


@contextmanager
def what_next(folder: Path) -> Iterator[None]:
    """If the run in `folder` stops, say where its report is or how to go on."""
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
