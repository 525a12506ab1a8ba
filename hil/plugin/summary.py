"""What pytest says of the runs: its summary, the reports of failed tests, and its exit status.

All that the summary needs travels on the tests' reports, because xdist's main process sees nothing else.
"""

import re
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from hil.results.result import Result

TARGET_FIXTURE = "hil_bench_target"
RESULTS = pytest.StashKey[list["Result"]]()
OUTCOME = pytest.StashKey[str]()
"""Set once a test has "failed" or been "skipped"."""
_PAGE = pytest.StashKey[str]()


def target_of(item: pytest.Item) -> str | None:
    return getattr(getattr(item, "callspec", None), "params", {}).get(TARGET_FIXTURE)


def note_result(item: pytest.Item, result: "Result") -> None:
    item.stash.setdefault(RESULTS, []).append(result)
    item.user_properties += [(f"{result.scenario}.{name}", value) for name, value in result.metrics.items()]


class Summary:
    def __init__(self) -> None:
        self._lines: dict[str, list[str]] = {}
        self._hardware_ran: list[bool] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, pytest.TestReport]:
        report = yield
        if not report.passed:
            item.stash[OUTCOME] = report.outcome
        if target_of(item) == "hardware" and (report.when == "call" or report.skipped):
            report.hil_hardware_ran = not report.skipped
        if results := item.stash.get(RESULTS, None):
            report.hil_lines = [repr(result) for result in results]
            if report.failed and _PAGE not in item.stash:
                item.stash[_PAGE] = _write_page(item, results)
                for properties in (item.user_properties, report.user_properties):
                    properties.append(("attachment", item.stash[_PAGE]))
            if _PAGE in item.stash:
                report.hil_lines.append(f"Report: {item.stash[_PAGE]}")
            if report.failed:
                report.sections.append(("optics-hil", "\n".join(report.hil_lines)))
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "hil_hardware_ran"):
            self._hardware_ran.append(report.hil_hardware_ran)
        if hasattr(report, "hil_lines"):
            self._lines[report.nodeid] = report.hil_lines

    def _skipped_all_hardware(self) -> bool:
        return bool(self._hardware_ran) and not any(self._hardware_ran)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == pytest.ExitCode.OK and self._skipped_all_hardware():
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._skipped_all_hardware():
            terminalreporter.line(
                "Failed: every hardware test was skipped, so the bench was not tested.", red=True
            )
        if self._lines:
            terminalreporter.section("optics-hil")
        for test, lines in self._lines.items():
            terminalreporter.line("\n  ".join([test, *lines]))


def _write_page(item: pytest.Item, results: list["Result"]) -> str:
    from hil.results.report import write_report
    from hil.runs.folders import claim_folder, new_folder

    folder = claim_folder(item.config.rootpath / new_folder(re.sub(r"\W+", "-", item.name)[:60]))
    write_report(results, folder / "report.html")
    return str(folder / "report.html")
