"""One whole run: open the bench, record a scenario on it, and close it."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from hil.bench.bench import Bench
from hil.benchfile import BenchFile, load_bench
from hil.benchfile.loading import Overrides
from hil.benchfile.scenarios.schema import Scenario
from hil.results.result import Result
from hil.runs.folders import claim_folder
from hil.runs.opening import open_bench
from hil.runs.records.inputs import named_files
from hil.runs.records.recording import Recorder, bench_over, describe_run, sender
from hil.runs.records.results import store_result
from hil.runs.records.spans import SpanLog
from hil.runs.records.store import RecordWriter, create_record, open_writer
from hil.runs.verdict import Closing, run_in, run_on
from hil.scenarios import find_scenario
from hil_devices.errors import DeviceError, InputError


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
    bench.calibration.supervisor = spans = SpanLog(bench, lambda: writer.position)
    result, error = run_in(bench, name, changes, writer.path.parent, closing)
    store_result(writer, result, bench, spans, device_failed=isinstance(error, DeviceError))
    if error:
        raise error
    return result
