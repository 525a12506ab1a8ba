import os
from contextlib import contextmanager

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI has Xvfb and every extra, so a wire test that skips there has found something missing."""
    report = yield
    if report.skipped and item.get_closest_marker("wire") and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"a wire test may not skip in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def skip_if_unavailable():
    """A context manager that skips the test, with the reason, when Xvfb or a vendor's library is missing."""
    from hil_sim.emulation.wire.stand_in import Unavailable

    @contextmanager
    def skipping():
        try:
            yield
        except (Unavailable, ModuleNotFoundError) as error:
            pytest.skip(str(error))

    return skipping
