"""One thing that cannot work, and the values that put it right."""

from dataclasses import dataclass, field
from typing import Any

Changes = dict[str, Any]
"""New values by dotted key, as `load_bench` takes them."""


@dataclass(frozen=True)
class Finding:
    key: str
    problem: str
    changes: Changes = field(default_factory=dict)
    """Empty only if no value in the file can cure it."""


def cured_by(changes: Changes, problem: str) -> Finding:
    """A finding named after the first key that it changes."""
    return Finding(next(iter(changes)), problem, changes)


def rounded(value: float) -> float:
    return float(f"{value:.3g}")
