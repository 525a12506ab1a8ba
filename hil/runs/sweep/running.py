"""Run a sweep's points on Dask, keeping each as it arrives."""

import json
import logging
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hil.benchfile import BenchFile, load_bench
from hil.benchfile.loading import Overrides
from hil.benchfile.scenarios.schema import Scenario
from hil.results.report import write_page
from hil.runs.folders import claim_folder
from hil.runs.records.commands import plain
from hil.runs.sweep.inputs import Inputs
from hil.runs.sweep.plan import Normal, Point, Uniform, plan_points
from hil.runs.sweep.point import Job, Row, run_point
from hil.runs.sweep.summary import SweepResult, write_csv
from hil.scenarios import find_scenario
from hil_devices.errors import HilError, InputError
from hil_models.reading import reading

FORMAT = 2
_LOOPBACK = "127.0.0.1"
_CONNECT_S = 10


def run_sweep(
    scenario: str | Scenario,
    bench: str | Path | BenchFile,
    out: Path | str,
    *,
    grid: Mapping[str, Sequence[Any]] | None = None,
    points: Sequence[Mapping[str, Any]] = (),
    draws: Mapping[str, Normal | Uniform] | None = None,
    samples: int = 20,
    seed: int = 0,
    overrides: Overrides = (),
    workers: int | None = None,
    scheduler: str | None = None,
    compute: str = "cpu",
    progress: Callable[[str, int, int | None], None] | None = None,
    **options: Any,
) -> SweepResult:
    """Run a scenario on the emulators at many settings. Called again with the same `out`, it resumes.

    A key is one of the bench file's, "seed", or "options.NAME" for an option of the scenario.

    Args:
        grid: Values by key. Every combination is run.
        points: Settings in which several keys change together. Each is combined with the grid.
        draws: Distributions by key, sampled `samples` times at each point of the grid.
        workers: Local processes. By default, one for each core.
        scheduler: The address of a Dask cluster to use in their place.
    """
    if workers is not None and (scheduler or workers < 1):
        raise InputError("give either a scheduler's address, or a number of local workers from 1")
    options = {name: value.resolve() if isinstance(value, Path) else value for name, value in options.items()}
    file = load_bench(bench, overrides)
    job = Job(scenario, (file.table, file.folder, file.name), seed, compute, options)
    planned = json.loads(_dumps(plan_points(points, grid or {}, draws or {}, samples, seed)))
    name, folder = find_scenario(scenario, file.folder).name, Path(out)
    inputs = Inputs(file.folder, folder)
    for point in planned:
        varied, _, changes = job.at(point)
        inputs.add(varied, find_scenario(scenario, varied.folder), changes)
    plan = {"scenario": name, "bench": file.table, "seed": seed, "compute": compute, "options": options}
    digests = inputs.digests()
    stored = _claim(folder, {**plan, "points": planned}, digests)

    waiting = {number: point for number, point in enumerate(planned) if not _kept(folder, number).exists()}
    if "inputs" in stored:
        _refuse_changed(folder, inputs.changed_from(stored["inputs"]))
    elif waiting:
        _set_aside_format_1(folder, stored | {"format": FORMAT, "inputs": digests})
        waiting = dict(enumerate(planned))
    if waiting:
        with _client(scheduler, min(workers or os.cpu_count() or 1, len(waiting))) as client:
            for done, (number, row) in enumerate(
                _finished(client, job, waiting), len(planned) - len(waiting) + 1
            ):
                _refuse_changed(folder, inputs.changed_from(digests))
                _write_whole(_kept(folder, number), asdict(row))
                if progress:
                    progress("Sweeping", done, len(planned))
    result = SweepResult([_read_row(_kept(folder, number)) for number in range(len(planned))], folder)
    if all(row.refused for row in result.rows):  # then the input is at fault, and there is nothing to keep
        shutil.rmtree(folder / "points")
        (folder / "sweep.json").unlink()
        raise InputError(result.rows[0].failures[0])
    try:
        write_csv(result.table(), folder / "table.csv")
        note = f"Emulated figures. {result.verdict}."
        write_page(f"Sweep of {name} on {file.name}", note, result.exhibits(), folder / "report.html")
    except OSError as error:  # on Windows, most often a table that is open in Excel
        raise HilError(
            f"cannot write {error.filename or folder}: {error.strerror}; the points are kept"
        ) from None
    return result


def _set_aside_format_1(folder: Path, plan: dict[str, Any]) -> None:
    """Its points were scored by an earlier version, so they are kept apart and run again."""
    with suppress(FileNotFoundError):
        (folder / "points").rename(folder / "points-format-1")
    _write_whole(folder / "sweep.json", plan)


def _dumps(value: Any) -> str:
    return json.dumps(value, default=lambda item: str(item) if isinstance(item, Path) else plain(item))


def _kept(folder: Path, number: int) -> Path:
    return folder / "points" / f"{number:05d}.json"


def _read(path: Path) -> Any:
    with reading(path, "a sweep's JSON in UTF-8"):
        return json.loads(path.read_text(encoding="utf-8-sig"))


def _read_row(path: Path) -> Row:
    try:
        return Row(**_read(path))
    except (InputError, TypeError):
        raise InputError(f"{path} is damaged: delete it, and the sweep runs that point again") from None


def _write_whole(path: Path, value: Any) -> None:
    draft = path.with_suffix(".new")
    try:
        path.parent.mkdir(exist_ok=True)
        draft.write_text(_dumps(value), encoding="utf-8")
        draft.replace(path)
    except OSError as error:
        raise HilError(f"cannot write {path}: {error.strerror}. Run the same sweep again to resume") from None


def _claim(folder: Path, plan: dict[str, Any], digests: dict[str, str]) -> dict[str, Any]:
    """Take a new folder, or one that holds this very sweep. Returns the plan as it is stored."""
    path = folder / "sweep.json"
    if not path.is_file():
        _write_whole(claim_folder(folder) / path.name, {"format": FORMAT, **plan, "inputs": digests})
    stored = _read(path)
    if not isinstance(stored, dict) or stored.get("format") not in range(1, FORMAT + 1):
        raise InputError(f"{path} is not a sweep of format 1 to {FORMAT}, which this version reads")
    for key, value in json.loads(_dumps(plan)).items():
        if stored.get(key) != value:
            raise InputError(
                f"{folder} holds another sweep, which differs in its {key}: choose another folder"
            )
    return stored


def _refuse_changed(folder: Path, changed: list[str]) -> None:
    if changed:
        raise InputError(
            f"{', '.join(changed)} changed after the sweep in {folder} began, and one table must not mix "
            "both. The finished points are kept: undo the change, or choose another folder"
        )


@contextmanager
def _client(scheduler: str | None, workers: int) -> Iterator[Any]:
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        raise InputError("a sweep needs Dask: pip install 'optics-hil[sweep]'") from None
    with ExitStack() as stack:
        address = scheduler or stack.enter_context(
            LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host=_LOOPBACK,
                dashboard_address=None,
                # Without a dashboard, a scheduler still serves a few pages, by default on a fixed port.
                scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
                memory_limit=0,
                silence_logs=logging.ERROR,
            )
        )
        try:
            client = Client(address, timeout=_CONNECT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
        with client:
            yield client


def _finished(client: Any, job: Job, waiting: Mapping[int, Point]) -> Iterator[tuple[int, Row]]:
    """The scheduler gives a lost worker's points to another."""
    from concurrent.futures import CancelledError

    from distributed import KilledWorker, as_completed

    numbers = {client.submit(run_point, job, point, pure=False): number for number, point in waiting.items()}
    for future in as_completed(list(numbers), loop=client.loop):
        try:
            yield numbers[future], future.result()
        except (KilledWorker, CancelledError) as error:
            raise HilError(
                f"the cluster lost the point {waiting[numbers[future]]}: {error}. "
                "Finished points are kept: run the same sweep again to resume"
            ) from None
        future.release()
