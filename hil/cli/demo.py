"""`hil demo`."""

from typing import Any

import typer

from hil.cli import common

_TOUR: dict[str, dict[str, dict[str, Any]]] = {
    "fibre": {"calibrate": {}, "tm": {}, "focus": {}, "project": {"count": 24}},
    "d2nn-small": {"classify": {}},
}


def demo(out: common.OutOption = None, device: common.DeviceOption = "cpu") -> None:
    """Focus and project through an emulated fibre, then classify digits with a diffractive network."""
    from hil.results.report import write_report
    from hil.runs.folders import claim_folder, new_folder
    from hil.runs.opening import open_bench

    folder, results = claim_folder(out or new_folder("demo")), []
    with common.progress_bars() as progress:
        for preset, scenarios in _TOUR.items():
            with open_bench(preset, compute=device) as bench:
                bench.on_progress = progress
                for name, options in scenarios.items():
                    results.append(bench.run(name, out=folder / name, **options))
                    common.print_result(results[-1])
    write_report(results, folder / "report.html")
    typer.echo(f"Report: {folder / 'report.html'}")
    if not all(result.passed for result in results):
        raise typer.Exit(1)
