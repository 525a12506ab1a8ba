"""One point of a sweep, as a worker runs it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hil.benchfile import BenchFile
from hil.benchfile.loading import bench_from_table
from hil.benchfile.scenarios.schema import Scenario
from hil.scenarios import find_scenario
from hil_devices.errors import HilError, InputError

_OPTION = "options."


@dataclass(frozen=True)
class Row:
    values: dict[str, Any]
    passed: bool
    metrics: dict[str, float | None] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    frames_sha256: str | None = None
    refused: bool = False
    """Whether the point failed as bad input."""


@dataclass(frozen=True)
class Job:
    """What all the points share."""

    scenario: str | Scenario
    bench: tuple[Mapping[str, Any], Path, str]
    """Table, folder and name. Loading them anew lets a worker import the modules beside the file."""
    seed: int
    compute: str
    options: Mapping[str, Any]

    def at(self, point: Mapping[str, Any]) -> tuple[BenchFile, int, dict[str, Any]]:
        """The point's bench file, seed and options, checked."""
        keys = {key: value for key, value in point.items() if key != "seed" and not key.startswith(_OPTION)}
        options = {
            key.removeprefix(_OPTION): value for key, value in point.items() if key.startswith(_OPTION)
        }
        file, seed = bench_from_table(*self.bench, keys), point.get("seed", self.seed)
        if type(seed) is not int or seed < 0:
            raise InputError(f"seed: must be a whole number from 0, not {seed!r}")
        options = {**self.options, **options}
        find_scenario(self.scenario, file.folder).options_for(file, options)
        return file, seed, options


def run_point(job: Job, point: dict[str, Any]) -> Row:
    """A bench that misbehaves, or cannot be built, at one point is a finding like any other."""
    import torch

    from hil.runs.running import run

    torch.set_num_threads(1)  # an optimiser's patterns repeat only at one thread count
    file, seed, options = job.at(point)
    try:
        result = run(job.scenario, file, seed=seed, compute=job.compute, **options)
    except HilError as error:
        return Row(point, False, failures=[str(error)], refused=isinstance(error, InputError))
    return Row(point, result.passed, result.to_json()["metrics"], result.failures, result.frames_sha256)
