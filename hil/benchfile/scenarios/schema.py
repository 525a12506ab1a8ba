"""What a scenario is."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hil.benchfile.tables import BenchFile
from hil.benchfile.validation import choose, import_named, validate
from hil.results.limit import Limit
from hil.results.outcome import Outcome
from hil_devices.errors import InputError
from hil_devices.settings import Settings


@dataclass(frozen=True)
class Schema:
    """A scenario's options, and each metric with its default limit. Checking a bench file needs no more."""

    name: str
    options: type[Settings]
    metrics: Mapping[str, Limit | None]
    unscored: Callable[[BenchFile], Collection[str]] = field(default=lambda file: (), kw_only=True)
    """The metrics whose default limits do not suit a bench."""

    def options_for(self, file: BenchFile, changes: Mapping[str, Any] | None = None) -> Settings:
        """The bench file's options with `changes` on top. A path among the changes starts from here."""
        changed = {k: v.resolve() if isinstance(v, Path) else v for k, v in (changes or {}).items()}
        table = {**file.scenarios.get(self.name, {}), **changed}
        return validate(self.options, table, f"scenarios.{self.name}", file.folder)

    def limits_for(self, file: BenchFile) -> dict[str, Limit]:
        given = file.limits.get(self.name, {})
        for metric in given:
            choose(self.metrics, metric, f"limits.{self.name}: the metric")
        defaults = {**self.metrics, **dict.fromkeys(self.unscored(file))}
        return {metric: limit for metric, limit in {**defaults, **given}.items() if limit is not None}


@dataclass(frozen=True)
class Scenario(Schema):
    """What `@hil.scenario` makes of a function."""

    body: Callable[[Any, Any], Outcome]
    """Takes the open bench and the options."""


def own_scenario(name: str, folder: Path, what: str) -> Scenario:
    """A user's "module:function"."""
    found = import_named(name, folder, what)
    if not isinstance(found, Scenario):
        raise InputError(f"{what} {name!r} must be a function decorated with @hil.scenario()")
    return found
