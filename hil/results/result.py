"""The verdict of one run."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hil.results.limit import Limit
from hil.results.outcome import Outcome

FORMAT = 1


@dataclass(repr=False)
class Result:
    """A run's metrics and verdict. It is true if the run passed."""

    scenario: str
    bench: str
    target: str
    seed: int
    outcome: Outcome
    limits: dict[str, Limit]
    frames: int
    frames_sha256: str
    bench_time_s: float
    retries: list[str] = field(default_factory=list)
    error: str | None = None
    """Why the run stopped, if the bench misbehaved."""
    folder: Path | None = None
    recorded_failures: list[str] | None = None
    """For a result read from a record: its verdict then, which stands whatever later rules say."""

    @property
    def metrics(self) -> dict[str, float]:
        return self.outcome.metrics

    @property
    def failures(self) -> list[str]:
        if self.error:
            return [self.error]
        if self.recorded_failures is not None:
            return self.recorded_failures
        values = dict.fromkeys(self.limits, math.nan) | self.metrics
        wanted = {name: self.limits.get(name, Limit()) for name in values}
        return [
            f"{name} = {value:.4g}, but must be {wanted[name] if math.isfinite(value) else 'a finite number'}"
            for name, value in values.items()
            if not wanted[name].admits(value)
        ]

    @property
    def passed(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        """So that `assert bench.run(...)` asserts the verdict."""
        return self.passed

    def to_json(self) -> dict[str, Any]:
        """The contents of `result.json`."""
        return {
            "format": FORMAT,
            "scenario": self.scenario,
            "bench": self.bench,
            "target": self.target,
            "seed": self.seed,
            "passed": self.passed,
            "metrics": {
                name: value if math.isfinite(value) else None for name, value in self.metrics.items()
            },
            "limits": {name: limit.model_dump(exclude_none=True) for name, limit in self.limits.items()},
            "failures": self.failures,
            "notes": self.outcome.notes,
            "retries": self.retries,
            "frames": self.frames,
            "frames_sha256": self.frames_sha256,
            "bench_time_s": self.bench_time_s,
        }

    def __repr__(self) -> str:
        numbers = ", ".join(f"{name} = {value:.4g}" for name, value in self.metrics.items())
        verdict = f"passed: {numbers}" if self.passed else f"FAILED: {'; '.join(self.failures)}"
        return f"{self.scenario} on {self.bench} ({self.target}) {verdict}"

    def _repr_html_(self) -> str:
        from hil.results.report import render_section

        return render_section(self)
