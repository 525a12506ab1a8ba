"""The fixtures' short names. Each is offered only if no other plugin has a fixture of that name."""

import inspect
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from hil.bench.bench import Bench
    from hil.results.result import Result


@pytest.fixture
def bench(hil_bench: "Bench") -> "Bench":
    """An open bench. `bench.run(scenario)` puts its verdict in pytest's summary, and metrics in JUnit XML."""
    return hil_bench


@pytest.fixture
def bench_target(hil_bench_target: str) -> str:
    """The target of this run of the test: "sim", "wire" or "hardware"."""
    return hil_bench_target


@pytest.fixture
def replay(hil_replay: Callable[..., "Result"]) -> Callable[..., "Result"]:
    """`hil.replay`, with a record's path taken from the test file's folder."""
    return hil_replay


def offer_short_fixtures(pluginmanager: pytest.PytestPluginManager) -> None:
    """Only the plugins loaded so far count: pytest itself prefers a later plugin's or a conftest's."""
    taken = {
        getattr(member, "name", name)
        for plugin in pluginmanager.get_plugins()
        for name, member in inspect.getmembers_static(plugin)
        if type(member) is type(bench)
    }
    offered = ModuleType("hil_short_fixtures")
    for name, fixture in {"bench": bench, "bench_target": bench_target, "replay": replay}.items():
        if name not in taken:
            setattr(offered, name, fixture)
    pluginmanager.register(offered)
