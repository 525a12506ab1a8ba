"""A run's folder, and the files in it."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

import numpy as np

from hil.bench.events import LOGGER
from hil.results.result import FORMAT, Result
from hil_devices.errors import InputError

OWN_FILES = ("result.json", "report.html", "arrays.npz", "events.jsonl", "run.h5")


def new_folder(name: str) -> Path:
    """A name under `runs/` that is not taken."""
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{name.rpartition(':')[2]}"
    candidates = (Path("runs", f"{stem}-{number}" if number > 1 else stem) for number in count(1))
    return next(path for path in candidates if not path.exists())


def claim_folder(folder: Path) -> Path:
    """Make a run's folder. One that holds anything is refused, so no run is ever overwritten."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InputError(f"{folder} is not empty, and a run is never overwritten: choose another folder")
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None
    return folder


def save(result: Result, folder: Path) -> None:
    from hil.results.report import write_report

    (folder / "result.json").write_text(json.dumps(result.to_json(), indent=2), encoding="utf-8")
    if result.outcome.arrays:
        np.savez(folder / "arrays.npz", allow_pickle=False, format=FORMAT, **result.outcome.arrays)
    for name, content in result.outcome.files.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    write_report([result], folder / "report.html")


@contextmanager
def events_saved(folder: Path | None) -> Iterator[None]:
    is_new = folder is not None and not (folder / "events.jsonl").exists()
    handler = (
        logging.FileHandler(folder / "events.jsonl", encoding="utf-8") if folder else logging.NullHandler()
    )
    LOGGER.addHandler(handler)
    try:
        yield
    except InputError:
        # Bad input is no run: leave the folder free for the corrected command.
        handler.close()
        if folder and is_new:
            (folder / "events.jsonl").unlink()
        raise
    finally:
        LOGGER.removeHandler(handler)
        with suppress(OSError):  # on a full disk, the record's own error says what to do
            handler.close()
