"""The shipped scenarios, one function a module, and how any scenario is declared and found."""

import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hil.benchfile.scenarios.schema import Scenario, own_scenario
from hil.benchfile.scenarios.shipped import SHIPPED
from hil.benchfile.validation import choose
from hil.results.limit import Limit
from hil.results.outcome import Outcome
from hil_devices.errors import InputError
from hil_devices.settings import Settings

if TYPE_CHECKING:
    from hil.bench.bench import Bench

Body = Callable[["Bench", Any], Outcome]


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
    return lambda body: Scenario(f"{body.__module__}:{body.__name__}", options, metrics, body)


def find_scenario(name: str | Scenario, folder: Path = Path(), what: str = "the scenario") -> Scenario:
    """A shipped scenario by name, or a user's own as "module:function"."""
    if isinstance(name, Scenario):
        return name
    if ":" in name:
        return own_scenario(name, folder, what)
    schema = choose(SHIPPED, name, what)
    return Scenario(**vars(schema), body=pkgutil.resolve_name(f"hil.scenarios.{name}:{name}"))
