"""The pytest plugin: a `bench` fixture, which runs a test once on each target.

pytest loads this in every project, so nothing else is imported until a test asks for a bench.
"""

import re
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from hil.bench import Bench
    from hil.benchfile import BenchFile
    from hil.result import Result

_TARGETS = {
    "sim": "on the emulators",
    "wire": "through the real drivers, into emulated instruments",
    "hardware": "on the real bench that --bench describes",
}
_RESULTS = pytest.StashKey[list["Result"]]()
_FAILED = pytest.StashKey[bool]()
_HARDWARE_RAN = pytest.StashKey[list[bool]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("optics-hil")
    group.addoption("--bench", metavar="PRESET_OR_FILE", help="The bench that tests run on.")
    group.addoption("--allow-emission", action="store_true", help="Let a real laser emit.")
    group.addoption("--bench-seed", type=int, default=0, help="Seeds the emulators and every random pattern.")
    parser.addini("bench", "The bench for tests that name none.", default="fibre-small")


def pytest_configure(config: pytest.Config) -> None:
    markers = [f"{target}: runs {where}" for target, where in _TARGETS.items()]
    markers += [
        "bench(preset_or_file=None, overrides={}, needs=()): the bench unless --bench gives one; "
        "the test is skipped on a bench without the kinds of device or part that it needs",
        "fault(name, frame=None, device=None): makes an emulated device fail",
    ]
    for marker in markers:
        config.addinivalue_line("markers", marker)


def _hardware_asked(config: pytest.Config) -> bool:
    """Only an expression that names the marker can select it: `-m "not slow"` must not reach a laser."""
    return re.search(r"\bhardware\b", config.option.markexpr or "") is not None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "bench_target" in metafunc.fixturenames:
        marked = [target for target in _TARGETS if metafunc.definition.get_closest_marker(target)]
        emulated = ["sim"] if metafunc.definition.get_closest_marker("fault") else list(_TARGETS)
        params = [pytest.param(target, marks=getattr(pytest.mark, target)) for target in marked or emulated]
        metafunc.parametrize("bench_target", params)


def _target_of(item: pytest.Item) -> str | None:
    return getattr(getattr(item, "callspec", None), "params", {}).get("bench_target")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    def unwanted(item: pytest.Item) -> bool:
        target = _target_of(item)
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
def bench_target() -> str:
    """The target of this run of the test: "sim", "wire" or "hardware"."""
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
def _shared_bench() -> Iterator[_Shared]:
    shared = _Shared()
    yield shared
    shared.close()


@pytest.fixture
def bench(request: pytest.FixtureRequest, bench_target: str, _shared_bench: _Shared) -> Iterator["Bench"]:
    """An open bench. `bench.run(scenario)` puts its metrics in pytest's summary and JUnit XML."""
    from hil.opening import open_bench
    from sim.wire.stand_in import Unavailable

    config = request.config
    file = _bench_file(request, bench_target)
    holder = _Shared() if bench_target == "sim" else _shared_bench
    if holder.key != (file.table, bench_target) or holder.bench is None:
        holder.close()
        options = {
            "seed": config.getoption("bench_seed"),
            "allow_emission": config.getoption("allow_emission"),
        }
        try:
            holder.bench = holder.stack.enter_context(open_bench(file, bench_target, **options))
        except Unavailable as error:
            pytest.skip(str(error))
        holder.key = file.table, bench_target
    results = request.node.stash[_RESULTS] = []

    def note(result: "Result") -> None:
        results.append(result)
        request.node.user_properties += [(f"{result.scenario}.{k}", v) for k, v in result.metrics.items()]

    holder.bench.on_result = note
    yield holder.bench
    if bench_target == "sim" or request.node.stash.get(_FAILED, False):
        holder.close()
    else:
        holder.bench.lighting.darken()


@pytest.fixture
def replay(request: pytest.FixtureRequest) -> Callable[..., "Result"]:
    """`hil.replay`, with a record's path taken from the test file's folder."""
    from hil.records.replay import replay

    return lambda record, *arguments, **options: replay(request.path.parent / record, *arguments, **options)


def _bench_file(request: pytest.FixtureRequest, target: str) -> "BenchFile":
    from hil.benchfile import load_bench, with_faults

    config, marker = request.config, request.node.get_closest_marker("bench")
    given = config.getoption("bench")
    if target == "hardware" and not (given and Path(given).is_file()):
        pytest.fail(
            "-m hardware needs a bench file. Write one with `hil init fibre lab.toml`, put in your devices' "
            "addresses, then run: pytest -m hardware --bench lab.toml --allow-emission",
            pytrace=False,
        )
    options = marker.kwargs if marker else {}
    if not given:
        name, folder = (
            (marker.args[0], request.path.parent)
            if marker and marker.args
            else (config.getini("bench"), config.rootpath)
        )
        given = folder / name if Path(name).suffix else name
    file = load_bench(given)
    kinds = {entry.kind for entry in file.devices.values()} | {
        type(p).__name__.lower() for p in file.parts.values()
    }
    if missing := set(options.get("needs", ())) - kinds:
        pytest.skip(f"the bench {file.name!r} has no {', '.join(sorted(missing))}")
    faults = [
        dict(zip(("name", "frame", "device"), m.args, strict=False), **m.kwargs)
        for m in request.node.iter_markers("fault")
    ]
    return with_faults(load_bench(file, options.get("overrides", {})), faults)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed:
        item.stash[_FAILED] = True
    if _target_of(item) == "hardware" and (report.when == "call" or report.skipped):
        item.config.stash.setdefault(_HARDWARE_RAN, []).append(not report.skipped)
    if report.when == "call" and (results := item.stash.get(_RESULTS, None)):
        # A run that a passing test expected to fail is no news.
        news = [result for result in results if result.passed or report.failed]
        report.sections.append(("optics-hil", "\n".join(map(repr, news))))
        if report.failed:
            from hil.report import write_report
            from hil.runs import claim_folder, new_folder

            page = (
                claim_folder(item.config.rootpath / new_folder(re.sub(r"\W+", "-", item.name)[:60]))
                / "report.html"
            )
            write_report(results, page)
            item.user_properties.append(("attachment", str(page)))
            report.sections.append(("optics-hil report", str(page)))
    return report


def _skipped_all_hardware(config: pytest.Config) -> bool:
    return not any(config.stash.get(_HARDWARE_RAN, [True]))


def pytest_sessionfinish(session: pytest.Session) -> None:
    if session.exitstatus == pytest.ExitCode.OK and _skipped_all_hardware(session.config):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if _skipped_all_hardware(config):
        terminalreporter.line(
            "Failed: every hardware test was skipped, so the bench was not tested.", red=True
        )
    reports = [*terminalreporter.getreports("passed"), *terminalreporter.getreports("failed")]
    lines = [
        line
        for report in reports
        for title, text in getattr(report, "sections", ())
        if title.startswith("optics-hil")
        for line in text.splitlines()
    ]
    if lines:
        terminalreporter.section("optics-hil")
        for line in lines:
            terminalreporter.line(line)
