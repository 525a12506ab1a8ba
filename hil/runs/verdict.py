"""Running a scenario on an open bench, up to its verdict."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from hil.bench.bench import Bench
from hil.bench.events import log
from hil.bench.lighting import left_on_warning
from hil.bench.safety.shutdown import make_safe, needs_making_safe
from hil.benchfile.scenarios.schema import Scenario
from hil.benchfile.validation import importable
from hil.results.outcome import Outcome
from hil.results.result import Result
from hil.runs.folders import OWN_FILES, claim_folder, events_saved, save
from hil.scenarios import find_scenario
from hil_devices.errors import BenchError, DeviceError, HilError, InputError, RecordError

Closing = AbstractContextManager[object]
"""Ends after a run's last frame and before its verdict, so that a bench that fails to close fails the run."""


def run_on(
    bench: Bench,
    name: str | Scenario,
    changes: Mapping[str, Any],
    out: Path | str | None,
    closing: Closing | None = None,
) -> Result:
    """A limit that is missed gives a failed result. A bench that misbehaves is saved as one, then raised."""
    folder = None if out is None else claim_folder(Path(out))
    result, error = run_in(bench, name, changes, folder, closing or nullcontext())
    if error:
        bench.calibration.forget()  # the bench stays open, and whatever went wrong may have changed it
        raise error
    return result


def run_in(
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
    with events_saved(folder), neighbours:
        log.info(
            "run started", scenario=scenario.name, bench=bench.file.name, target=bench.target, seed=bench.seed
        )
        try:
            with closing, _dark_on_failure(bench):
                outcome = _guarded(bench, scenario, options)
        except BenchError as caught:
            error = caught
        if bench.target == "hardware" and (warning := left_on_warning(bench.file)):
            bench.notes.append(warning)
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
        for device in bench.devices.values():
            if needs_making_safe(device.spec):
                with suppress(Exception):
                    make_safe(device)
        raise


def _guarded(bench: Bench, scenario: Scenario, options: Any) -> Outcome:
    """No outcome stands until the sentinel has seen the bench unchanged after its last frame."""
    try:
        outcome = scenario.body(bench, options)
    except DeviceError:
        raise
    except BenchError:
        bench.sentinel.check()  # raises a more helpful error, if a change in the bench was the cause
        raise
    if not isinstance(outcome, Outcome):
        raise InputError(f"{scenario.name} must return hil.Outcome(metrics), not a {type(outcome).__name__}")
    if taken := [name for name in outcome.files if Path(name).name.lower() in OWN_FILES]:
        raise InputError(f"{scenario.name} returned a file named {taken[0]}, which is the run's own")
    bench.sentinel.check()
    return outcome
