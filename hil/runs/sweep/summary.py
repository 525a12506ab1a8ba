"""A sweep's table, plots and tolerances."""

import csv
import json
import re
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from hil.results.outcome import Curves, Exhibit, Table
from hil.runs.sweep.point import Row

_MAX_PLOTS = 24
_MAX_ROWS_SHOWN = 500


@dataclass(frozen=True)
class SweepResult:
    rows: list[Row]
    folder: Path

    @property
    def passed(self) -> bool:
        """A point that fails is a finding. A sweep with no other kind has found nothing that works."""
        return any(row.passed for row in self.rows)

    @property
    def verdict(self) -> str:
        count = f"{sum(row.passed for row in self.rows)} of {len(self.rows)} points passed"
        return count if self.passed else f"FAILED: {count}"

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for row in self.rows for key in row.values))

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.metrics))

    def tolerances(self) -> dict[str, str]:
        """For each key, the values at which every point passed: of numbers, the longest unbroken stretch."""
        found = {}
        for key in self.keys:
            groups = self._by_value(key)
            verdicts = [(value, all(row.passed for row in rows)) for value, rows in groups.items()]
            stretches = [
                [value for value, _ in run] for ok, run in groupby(verdicts, lambda pair: pair[1]) if ok
            ]
            if not stretches:
                found[self._label(key)] = "no value"
            elif self._is_numeric(key):
                best = max(stretches, key=len)
                found[self._label(key)] = (
                    f"{best[0]:.4g} to {best[-1]:.4g}" if len(best) > 1 else f"{best[0]:.4g}"
                )
            else:
                found[key] = ", ".join(value for stretch in stretches for value in stretch)
        return found

    def table(self) -> Table:
        keys, metrics = self.keys, self.metrics
        rows = [
            [
                *(_cell(row.values.get(key)) for key in keys),
                *(_cell(row.metrics.get(name)) for name in metrics),
                "yes" if row.passed else "no",
                "; ".join(row.failures),
            ]
            for row in self.rows
        ]
        return Table("Points", [*keys, *metrics, "passed", "failures"], rows)

    def exhibits(self) -> list[Exhibit]:
        tolerances = Table(
            "Where every point passed", ["key", "values"], [[*pair] for pair in self.tolerances().items()]
        )
        varying = [
            name for name in self.metrics if len({row.metrics.get(name) for row in self.rows} - {None}) > 1
        ]
        plots = [self._plot(name, key) for name in varying for key in self.keys if self._is_numeric(key)]
        table = self.table()
        title = "Points" if len(table.rows) <= _MAX_ROWS_SHOWN else "The first points; table.csv has all"
        return [tolerances, *plots[:_MAX_PLOTS], Table(title, table.header, table.rows[:_MAX_ROWS_SHOWN])]

    def _plot(self, metric: str, key: str) -> Curves:
        """Other keys vary too, so a value may have many points: show their range."""
        groups = self._by_value(key)
        samples = [
            [value for row in rows if (value := row.metrics.get(metric)) is not None] or [np.nan]
            for rows in groups.values()
        ]
        lines: dict[str, Any] = {"mean": list(map(np.mean, samples))}
        if max(map(len, samples)) > 1:
            lines |= {"lowest": list(map(min, samples)), "highest": list(map(max, samples))}
        return Curves(f"{metric} against {key}", list(groups), lines, self._label(key), metric, points=True)

    def _values(self, key: str) -> list[Any]:
        return [row.values.get(key) for row in self.rows]

    def _is_numeric(self, key: str) -> bool:
        items = [
            item for value in self._values(key) for item in (value if isinstance(value, list) else [value])
        ]
        return all(type(item) in (int, float) for item in items)

    def _label(self, key: str) -> str:
        return f"|{key}|" if self._is_numeric(key) and isinstance(self._values(key)[0], list) else key

    def _by_value(self, key: str) -> dict[Any, list[Row]]:
        """Numbers in order, and a pair by its length; anything else as text."""
        numeric, groups = self._is_numeric(key), dict[Any, list[Row]]()
        for row, value in zip(self.rows, self._values(key), strict=True):
            place = float(np.linalg.norm(value)) if numeric and isinstance(value, list) else value
            groups.setdefault(place if numeric else str(_cell(value)), []).append(row)
        return dict(sorted(groups.items())) if numeric else groups


def _cell(value: Any) -> str | float:
    if value is None or isinstance(value, str) or type(value) in (int, float):
        return "" if value is None else value
    return json.dumps(value)


def write_csv(table: Table, path: Path) -> None:
    """With a byte-order mark, which Excel needs to read UTF-8."""
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_as_text, table.header))
        writer.writerows(map(_as_text, row) for row in table.rows)


def _as_text(cell: str | float) -> str | float:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[-=+@]|[\t\r]", cell) else cell
