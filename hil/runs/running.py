"""Running a scenario, and saving what it found."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from hil_devices.errors import BenchError, DeviceError, HilError, InputError
from hil.bench.bench import Bench
from hil.benchfile import BenchFile, load_bench
from hil.benchfile.loading import Overrides
from hil.bench.events import LOGGER, log
from hil.bench.opening import open_bench
from hil.results.outcome import Outcome
from hil.runs.records.inputs import named_files
from hil.runs.records.recording import Recorder, bench_over, describe_run, sender
from hil.runs.records.results import store_result
from hil.runs.records.store import RecordError, RecordWriter, create_record, open_writer
from hil.results.result import FORMAT, Result
from hil.scenarios import Scenario, find_scenario
from hil.benchfile.validation import importable

Closing = AbstractContextManager[object]
"""Ends after a run's last frame and before its verdict, so that a bench that fails to close fails the run."""

_OWN_FILES = ("result.json", "report.html", "arrays.npz", "events.jsonl", "run.h5")


def run(
    scenario: str | Scenario,
    bench: str | Path | BenchFile,
    target: str = "sim",
    *,
    seed: int = 0,
    overrides: Overrides = (),
    out: Path | str | None = None,
    compute: str = "cpu",
    allow_emission: bool = False,
    progress: Callable[[str, int, int | None], None] | None = None,
    record: bool = True,
    **options: Any,
) -> Result:
    """Open a bench, run one scenario on it with `options`, and close it.

    Args:
        out: A new folder for the result, the report and, unless `record` is False, the run's record.
    """
    file = load_bench(bench, overrides)
    found = find_scenario(scenario, file.folder)
    chosen = found.options_for(file, options).model_dump(mode="json", include=set(options))
    with ExitStack() as closing:
        opened = closing.enter_context(
            open_bench(
                file,
                target,
                seed=seed,
                compute=compute,
                allow_emission=allow_emission,
                allow_absent=found.name == "health",
            )
        )
        opened.on_progress = progress or opened.on_progress
        if out is None or not record:
            return run_on(opened, found, options, out, closing)
        header = describe_run(opened, file, found.name, chosen)
        inputs = named_files({"bench": file.table, "options": chosen}, file.folder)
        path = create_record(claim_folder(Path(out)), header, inputs)
        try:
            with open_writer(path, sync=target != "sim") as writer:
                recorded = bench_over(Recorder(writer, sender(opened)), file, header, opened)
                return run_recorded(recorded, writer, found, options, closing)
        except InputError:
            # Bad input is no run, so its folder is left free, unless that would lose real frames.
            if target != "hardware" or not recorded.acquirer.frames:
                path.unlink()
            raise


def run_recorded(
    bench: Bench, writer: RecordWriter, name: str | Scenario, changes: Mapping[str, Any], closing: Closing
) -> Result:
    """The verdict goes into the record last, so a run that has none can be resumed."""
    result, error = _run_in(bench, name, changes, writer.path.parent, closing)
    store_result(writer, result, bench, device_failed=isinstance(error, DeviceError))
    if error:
        raise error
    return result


def run_on(
    bench: Bench,
    name: str | Scenario,
    changes: Mapping[str, Any],
    out: Path | str | None,
    closing: Closing | None = None,
) -> Result:
    """A limit that is missed gives a failed result. A bench that misbehaves is saved as one, then raised."""
    folder = None if out is None else claim_folder(Path(out))
    result, error = _run_in(bench, name, changes, folder, closing or nullcontext())
    if error:
        raise error
    return result


def _run_in(
    bench: Bench, name: str | Scenario, changes: Mapping[str, Any], folder: Path | None, closing: Closing
) -> tuple[Result, BenchError | None]:
    scenario = find_scenario(name, bench.file.folder)
    options, limits = scenario.options_for(bench.file, changes), scenario.limits_for(bench.file)
    acquirer = bench.acquirer
    acquirer.digest, acquirer.retries = hashlib.sha256(), []
    bench.exhibits, bench.notes = [], []
    first_frame, start_s = acquirer.frames, bench.clock.now()
    outcome, error = Outcome({}), None
    neighbours = importable(bench.file.folder) if ":" in scenario.name else nullcontext()
    with _events_saved(folder), neighbours:
        log.info(
            "run started", scenario=scenario.name, bench=bench.file.name, target=bench.target, seed=bench.seed
        )
        try:
            with closing, _dark_on_failure(bench):
                outcome = _guarded(bench, scenario, options)
        except BenchError as caught:
            error = caught
            bench.kept.clear()
        result = Result(
            scenario.name,
            bench.file.name,
            bench.target,
            bench.seed,
            replace(
                outcome,
                metrics={key: float(value) for key, value in outcome.metrics.items()},
                exhibits=outcome.exhibits + bench.exhibits,
                notes=outcome.notes + bench.notes,
            ),
            limits,
            acquirer.frames - first_frame,
            acquirer.digest.hexdigest(),
            bench.clock.now() - start_s,
            acquirer.retries,
            "\n".join([str(error), *getattr(error, "__notes__", [])]) if error else None,
            folder,
        )
        log.info("run ended", passed=result.passed, metrics=result.metrics, failures=result.failures)
    if folder:
        try:
            save(result, folder)
        except OSError as failure:
            raise RecordError(f"cannot save the result in {folder}: {failure.strerror}. {result!r}") from None
    bench.on_result(result)
    return result, error


@contextmanager
def _dark_on_failure(bench: Bench) -> Iterator[None]:
    """Before anything is saved, and even if the bench stays open."""
    try:
        yield
    except BaseException:
        with suppress(HilError):  # closing the bench tries again, and reports a failure
            bench.lighting.stand_by(laser_off=True)
        raise


def _guarded(bench: Bench, scenario: Scenario, options: Any) -> Outcome:
    """No outcome stands until the sentinel has seen the bench unchanged after its last frame."""
    try:
        outcome = scenario.body(bench, options)
    except DeviceError:
        raise
    except BenchError:
        bench.sentinel.check()  # if it knows the cause, that says more than the symptom
        raise
    if not isinstance(outcome, Outcome):
        raise InputError(f"{scenario.name} must return hil.Outcome(metrics), not a {type(outcome).__name__}")
    if taken := [name for name in outcome.files if Path(name).name.lower() in _OWN_FILES]:
        raise InputError(f"{scenario.name} returned a file named {taken[0]}, which is the run's own")
    bench.sentinel.check()
    return outcome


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
def _events_saved(folder: Path | None) -> Iterator[None]:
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
