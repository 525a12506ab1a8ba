import errno
from itertools import count

import pytest

import hil
from hil.runs.records import journal


@pytest.fixture(scope="session")
def whole_run(tmp_path_factory):
    """An uninterrupted, recorded run."""
    return hil.run("tm", "fibre-small", out=tmp_path_factory.mktemp("whole"))


@pytest.fixture
def no_reports(whole_run, monkeypatch):
    """Drawing a report takes longer than the run."""
    monkeypatch.setattr("hil.results.report.write_report", lambda results, path: None)


@pytest.fixture
def fail_writes(monkeypatch):
    """`fail_writes(n)` cuts the nth write to a record halfway, as a full disk would."""

    def arrange(doomed, error=None):
        write_at, numbers = journal._write_at, count(1)

        def write(file, pieces, sync):
            if next(numbers) != doomed:
                return write_at(file, pieces, sync)
            monkeypatch.setattr(journal, "_write_at", write_at)
            *whole, (offset, data) = pieces[: len(pieces) // 2 + 1]
            write_at(file, [*whole, (offset, data[: len(data) // 2])], sync)
            raise error or OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(journal, "_write_at", write)

    return arrange
