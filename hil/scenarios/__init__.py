"""What a scenario is, and how one is found by name."""

import math
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import model_validator

from hil.benchfile.validation import choose, import_named, validate
from hil.results.outcome import Outcome
from hil_devices.errors import InputError
from hil_devices.settings import Number, Settings

if TYPE_CHECKING:
    from hil.bench.bench import Bench
    from hil.benchfile import BenchFile

SHIPPED = {
    name: f"hil.scenarios.{name}:{name}"
    for name in ("health", "calibrate", "tm", "focus", "project", "reconstruct", "drift", "classify")
}


class Limit(Settings):
    min: Number | None = None
    """Lowest value that passes."""
    max: Number | None = None
    """Highest value that passes."""

    @model_validator(mode="after")
    def _can_pass(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min must not exceed max")
        return self

    def admits(self, value: float) -> bool:
        """NaN and infinity never pass."""
        is_within = (self.min is None or value >= self.min) and (self.max is None or value <= self.max)
        return is_within and math.isfinite(value)

    def __str__(self) -> str:
        sides = {"≥": self.min, "≤": self.max}
        return " and ".join(f"{sign} {bound:g}" for sign, bound in sides.items() if bound is not None)


Body = Callable[["Bench", Any], Outcome]


@dataclass(frozen=True)
class Scenario:
    name: str
    body: Body
    options: type[Settings]
    metrics: Mapping[str, Limit | None]

    def options_for(self, file: "BenchFile", changes: Mapping[str, Any] | None = None) -> Settings:
        """The bench file's options with `changes` on top. A path among the changes starts from here."""
        changed = {k: v.resolve() if isinstance(v, Path) else v for k, v in (changes or {}).items()}
        table = {**file.scenarios.get(self.name, {}), **changed}
        return validate(self.options, table, f"scenarios.{self.name}", file.folder)

    def limits_for(self, file: "BenchFile") -> dict[str, Limit]:
        given = file.limits.get(self.name, {})
        for metric in given:
            choose(self.metrics, metric, f"limits.{self.name}: the metric")
        return {metric: limit for metric, limit in {**self.metrics, **given}.items() if limit is not None}


def scenario(options: type[Settings] = Settings, **metrics: Limit | None) -> Callable[[Body], Scenario]:
    """Make `body(bench, options) -> Outcome` a scenario.

    Args:
        options: The schema of its `[scenarios.NAME]` table.
        metrics: Each metric that can be given a limit, with its default limit or None.
    """
    if not isinstance(options, type) or not all(
        isinstance(limit, Limit | None) for limit in metrics.values()
    ):
        raise InputError("write @hil.scenario(), or with limits as @hil.scenario(metric=hil.Limit(min=0.5))")

    def wrap(body: Body) -> Scenario:
        full_name = f"{body.__module__}:{body.__name__}"
        name = body.__name__ if SHIPPED.get(body.__name__) == full_name else full_name
        return Scenario(name, body, options, metrics)

    return wrap


def find_scenario(name: str | Scenario, folder: Path = Path(), what: str = "the scenario") -> Scenario:
    """A shipped scenario by name, or a user's own as "module:function"."""
    if isinstance(name, Scenario):
        return name
    if ":" not in name:
        return pkgutil.resolve_name(choose(SHIPPED, name, what))
    found = import_named(name, folder, what)
    if not isinstance(found, Scenario):
        raise InputError(f"{what} {name!r} must be a function decorated with @hil.scenario()")
    return found
