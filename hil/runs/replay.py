"""Run a scenario against a record in place of a bench."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hil.benchfile.loading import Overrides, parse_overrides
from hil.benchfile.scenarios.schema import Scenario
from hil.results.result import Result
from hil.runs.records.inputs import recorded_setup
from hil.runs.records.playback import Player
from hil.runs.records.recording import bench_over
from hil.runs.records.results import stored_summary
from hil.runs.records.skipping import StepSkipper
from hil.runs.records.store import open_record
from hil.runs.verdict import run_on
from hil_devices.errors import BenchError

_NOT_THE_BENCH = ("scenarios", "limits")
"""These tables reach a measuring step only through its request, which the record holds."""


def replay(
    record: Path | str,
    scenario: str | Scenario | None = None,
    *,
    overrides: Overrides = (),
    out: Path | str | None = None,
    compute: str | None = None,
    **options: Any,
) -> Result:
    """Give a scenario the recorded replies and frames, and return what it makes of them now.

    No device is opened. A `BenchError` that the frames or replies lead to is raised, as it was in the run.
    If the code of a measuring step has changed, its facts come from the record, and a note says so.

    Args:
        record: A run's folder, or its HDF5 file.
        scenario: By default, the recorded one.
        compute: The torch device. By default, the recorded one.
        options: On top of the recorded ones, such as where the data set is on this machine.

    Raises:
        ReplayError: At the first command that differs from the record.
    """
    changes = dict(parse_overrides(overrides))
    with open_record(record) as opened, recorded_setup(opened, changes) as (file, recorded_options):
        header, player = opened.header, Player(opened)
        bench = bench_over(player, file, header | {"compute": compute or header["compute"]}, None)
        if all(key.partition(".")[0] in _NOT_THE_BENCH for key in changes):
            bench.calibration.supervisor = StepSkipper(bench, opened, player)
        closing = _ending_as_recorded(player, stored_summary(opened))
        return run_on(bench, scenario or header["scenario"], recorded_options | options, out, closing)


@contextmanager
def _ending_as_recorded(player: Player, summary: dict[str, Any] | None) -> Iterator[None]:
    yield
    player.finish()
    if summary and summary["error"] and summary["metrics"]:  # the scenario ended, but the bench did not close
        raise BenchError(summary["error"])


def changed_metrics(result: Result, record: Path | str) -> list[str]:
    """A line for each metric that is not exactly the recorded one."""
    with open_record(record) as opened:
        recorded = (stored_summary(opened) or {}).get("metrics", {})
    now = result.to_json()["metrics"]
    return [
        f"{name} was {recorded.get(name)!r}, and is now {now.get(name)!r}"
        for name in recorded
        if recorded.get(name) != now.get(name)
    ]
