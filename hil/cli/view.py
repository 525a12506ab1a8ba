"""`hil view`."""

import time
import webbrowser
from typing import Annotated

import typer

from hil.cli import common


def view(
    bench: common.BenchOption,
    target: common.TargetOption = "sim",
    camera: Annotated[str | None, typer.Option(help="Which camera. By default, the first.")] = None,
    seed: common.SeedOption = 0,
    overrides: common.SetOption = None,
    minutes: Annotated[float, typer.Option(min=0, help="Go dark and stop after this long.")] = 60,
    browser: Annotated[bool, typer.Option(help="Open the page.")] = True,
    port: Annotated[int, typer.Option(min=0, max=65535, help="By default, a free one.")] = 0,
    allow_emission: common.EmissionOption = False,
) -> None:
    """Show a camera live in the browser, with its histogram, saturation and detector regions."""
    from hil.cli.viewer.live import LiveView
    from hil.cli.viewer.server import ViewServer
    from hil.runs.opening import open_bench

    with (
        open_bench(
            bench, target, seed=seed, overrides=overrides or [], allow_emission=allow_emission
        ) as opened,
        ViewServer(LiveView(opened, camera), port) as server,
    ):
        opened.lighting.on()
        typer.echo(f"Showing {server.url} until Ctrl-C.")
        if browser:
            webbrowser.open(server.url)
        deadline_s = time.monotonic() + 60 * minutes
        while time.monotonic() < deadline_s:
            server.handle_request()
