"""The pytest plugin: a `bench` fixture, which runs a test once on each target.

pytest loads this in every project, so nothing else is imported until a test asks for a bench.
"""

import re
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from hil.plugin.fixtures import offer_short_fixtures
from hil.plugin.options import (
    add_options,
    allows_emission,
    lend_short_names,
    return_short_names,
    taking_short_names,
)
from hil.plugin.summary import OUTCOME, RESULTS, TARGET_FIXTURE, Summary, note_result, target_of

if TYPE_CHECKING:
    from hil.bench.bench import Bench
    from hil.results.result import Result

_TARGETS = {
    "sim": "on the emulators",
    "wire": "through the real drivers, into emulated instruments",
    "hardware": "on the real bench that --bench describes",
}


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    add_options(parser)
    offer_short_fixtures(pluginmanager)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, None, None]:
    with taking_short_names(early_config, parser, args):
        yield


def pytest_plugin_registered(plugin: object, manager: pytest.PytestPluginManager) -> None:
    if hasattr(plugin, "pytest_addoption") and (config := manager.get_plugin("pytestconfig")):
        return_short_names(config)


@pytest.hookimpl(tryfirst=True)  # a conftest's own `pytest_configure` may ask for a short name
def pytest_configure(config: pytest.Config) -> None:
    lend_short_names(config)
    markers = [f"{target}: runs {where}" for target, where in _TARGETS.items()]
    markers += [
        "bench(preset_or_file=None, overrides={}, needs=()): the bench unless --bench gives one; "
        "the test is skipped on a bench without the kinds of device or part that it needs",
        "fault(name, frame=None, device=None): makes an emulated device fail",
    ]
    for marker in markers:
        config.addinivalue_line("markers", marker)
    config.pluginmanager.register(Summary(), "optics-hil-summary")


def _hardware_asked(config: pytest.Config) -> bool:
    """Only an expression that names the marker can select it: `-m "not slow"` must not reach a laser."""
    return re.search(r"\bhardware\b", config.option.markexpr or "") is not None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if TARGET_FIXTURE in metafunc.fixturenames:
        marked = [target for target in _TARGETS if metafunc.definition.get_closest_marker(target)]
        emulated = ["sim"] if metafunc.definition.get_closest_marker("fault") else list(_TARGETS)
        params = [pytest.param(target, marks=getattr(pytest.mark, target)) for target in marked or emulated]
        metafunc.parametrize(TARGET_FIXTURE, params)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    def unwanted(item: pytest.Item) -> bool:
        target = target_of(item)
        if target is None:
            return False
        # A test marked for two targets gives two items, and each must carry only its own marker.
        item.own_markers = [
            mark for mark in item.own_markers if mark.name == target or mark.name not in _TARGETS
        ]
        return target == "hardware" and not _hardware_asked(config)

    dropped = [item for item in items if unwanted(item)]
    if dropped:
        config.hook.pytest_deselected(items=dropped)
        items[:] = [item for item in items if item not in dropped]


@pytest.fixture
def hil_bench_target() -> str:
    """`bench_target`, for a project that has a fixture of that name."""
    return "sim"


class _Shared:
    """Real drivers stay open from test to test of a module, and keep their calibration."""

    def __init__(self) -> None:
        self.stack = ExitStack()
        self.key: object = None
        self.bench: Bench | None = None

    def close(self) -> None:
        self.key = self.bench = None
        self.stack.close()


@pytest.fixture(scope="module")
def _hil_shared() -> Iterator[_Shared]:
    shared = _Shared()
    yield shared
    shared.close()


@pytest.fixture
def hil_bench(
    request: pytest.FixtureRequest, hil_bench_target: str, _hil_shared: _Shared
) -> Iterator["Bench"]:
    """`bench`, for a project that has a fixture of that name."""
    from hil.plugin.markers import bench_file
    from hil.runs.opening import open_bench
    from hil_sim.emulation.wire.stand_in import Unavailable

    config, item, target = request.config, request.node, hil_bench_target
    if target == "hardware" and not Path(config.getoption("hil_bench") or "").is_file():
        pytest.fail(
            "-m hardware needs a bench file. Write one with `hil init fibre lab.toml`, put in your devices' "
            "addresses, then run: pytest -m hardware --bench lab.toml --allow-emission\n"
            "If the project has options of those names, write --hil-bench and --hil-allow-emission.",
            pytrace=False,
        )
    file = bench_file(item)
    holder = _Shared() if target == "sim" else _hil_shared
    if holder.key != (file.table, file.folder, file.name, target) or holder.bench is None:
        holder.close()
        options = {"seed": config.getoption("hil_bench_seed"), "allow_emission": allows_emission(config)}
        try:
            holder.bench = holder.stack.enter_context(open_bench(file, target, **options))
        except Unavailable as error:
            pytest.skip(str(error))
        holder.key = file.table, file.folder, file.name, target
    holder.bench.on_result = partial(note_result, item)
    yield holder.bench
    if target == "sim" or file.faults or item.stash.get(OUTCOME, None) == "failed":
        _close_after(item, holder)
    else:
        holder.bench.lighting.stand_by()


def _close_after(item: pytest.Item, holder: _Shared) -> None:
    """An error on closing fails the test, and with it the test's last run."""
    from hil.runs.folders import save
    from hil_devices.errors import HilError, InputError

    try:
        holder.close()
    except HilError as error:
        if isinstance(error, InputError) and OUTCOME in item.stash:
            return  # a test that stopped early cannot be blamed for a fault that never struck
        for result in item.stash.get(RESULTS, [])[-1:]:
            result.error = result.error or str(error)
            if result.folder:
                save(result, result.folder)
        raise


@pytest.fixture
def hil_replay(request: pytest.FixtureRequest) -> Callable[..., "Result"]:
    """`replay`, for a project that has a fixture of that name."""
    from hil.runs.replay import replay

    def replay_beside(record: str | Path, *arguments: Any, **options: Any) -> "Result":
        result = replay(request.path.parent / record, *arguments, **options)
        note_result(request.node, replace(result, folder=None))  # so that its files are never rewritten
        return result

    return replay_beside
