"""Reports made from records: one run's, or two runs side by side."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from hil.results.outcome import Table
from hil.results.report import write_report
from hil.results.result import Result
from hil.runs.records.results import load_result
from hil.runs.records.store import find_record, open_record
from hil_devices.errors import InputError

_ABSENT = "(none)"


def report(
    run: Path | str, other: Path | str | None = None, out: Path | None = None
) -> tuple[Path, list[Table]]:
    """Write a run's page from its record alone. With `other`, lead with how the two runs differ."""
    results, headers = [], []
    for place in (run, other) if other else (run,):
        with open_record(place) as record:
            results.append(load_result(record))
            headers.append(record.header)
    tables = _compare(results, headers) if other else []
    first = results[0]
    results[0] = replace(first, outcome=replace(first.outcome, exhibits=[*tables, *first.outcome.exhibits]))
    if out and out.exists():
        raise InputError(f"{out} exists, and is never overwritten: choose another name")
    page = out or find_record(run).with_name("comparison.html" if other else "report.html")
    try:
        write_report(results, page)
    except OSError as error:
        raise InputError(f"cannot write {page}: {error.strerror}; choose another place with --out") from None
    return page, tables


def _compare(results: list[Result], headers: list[dict[str, Any]]) -> list[Table]:
    names = [str(result.folder) for result in results]
    first, second = (result.metrics | {"frames": result.frames} for result in results)
    metrics: list[list[str | float]] = []
    for name in first | second:
        before, after = first.get(name, math.nan), second.get(name, math.nan)
        metrics.append([name, first.get(name, _ABSENT), second.get(name, _ABSENT), after - before])
    old, new = (
        dict(_flatten({**header, **header["bench"]["table"], "bench": header["bench"]["name"]}))
        | {"frames_sha256": result.frames_sha256[:16], "passed": result.passed}
        for header, result in zip(headers, results, strict=True)
    )
    settings: list[list[str | float]] = [
        [key, str(old.get(key, _ABSENT)), str(new.get(key, _ABSENT))]
        for key in old | new
        if old.get(key) != new.get(key)
    ]
    return [
        Table("The two runs' metrics", ["metric", *names, "change"], metrics),
        Table("What else differs", ["key", *names], settings),
    ]


def _flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
