"""The `hil` command. Each module here is one subcommand, and imports what is slow only when it runs."""

import functools
import gc
import io
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

import typer

from hil_devices.errors import HilError, InputError

COMMANDS = [
    "demo", "init", "inspect", "calibrate", "run", "train", "view",
    "resume", "replay", "report", "twin", "sweep", "data",
]  # fmt: skip

app = typer.Typer(
    help="Closed-loop optics scenarios, on emulators and on the bench. "
    "Exit status: 0 passed, 1 a limit failed or the bench misbehaved, 2 bad input.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _with_exit_status(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def guarded(**arguments: Any) -> None:
        try:
            command(**arguments)
        except HilError as error:
            typer.echo("\n".join([f"error: {error}", *getattr(error, "__notes__", [])]), err=True)
            raise typer.Exit(2 if isinstance(error, InputError) else 1) from None

    return guarded


for _name in COMMANDS:
    app.command(_name)(_with_exit_status(getattr(import_module(f"hil.cli.{_name}"), _name)))


def main() -> None:
    gc.set_threshold(20_000)  # by default, a tenth of a short run goes on searching the libraries for garbage
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")  # on Windows a pipe's default cannot carry ≥ or π
    app()
