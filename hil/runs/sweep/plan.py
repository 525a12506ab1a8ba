"""Which points a sweep visits. They follow from its arguments alone, never from its workers."""

import itertools
import math
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hil_devices.errors import InputError
from hil_sim.noise import keyed_rng

MAX_POINTS = 100_000

Point = dict[str, Any]


@dataclass(frozen=True)
class Normal:
    """For a key that takes a pair, give a pair as the mean: each element is drawn on its own."""

    mean: ArrayLike
    deviation: ArrayLike

    def draw(self, rng: np.random.Generator) -> Any:
        return rng.normal(self.mean, self.deviation)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Uniform:
    low: ArrayLike
    high: ArrayLike

    def draw(self, rng: np.random.Generator) -> Any:
        return rng.uniform(self.low, self.high)  # type: ignore[arg-type]


def plan_points(
    points: Sequence[Mapping[str, Any]],
    grid: Mapping[str, Sequence[Any]],
    draws: Mapping[str, Normal | Uniform],
    samples: int,
    seed: int,
) -> list[Point]:
    """Every given point, at every grid value, with each of `samples` draws."""
    if not (points or grid or draws):
        raise InputError("a sweep needs something to vary: give --grid, --normal or --uniform")
    if twice := grid.keys() & draws.keys():
        raise InputError(f"{twice.pop()} is both on the grid and drawn at random")
    sample_count = samples if draws else 1
    count = max(len(points), 1) * math.prod(map(len, grid.values())) * sample_count
    if not 1 <= count <= MAX_POINTS:
        raise InputError(f"the sweep has {count:,} points; 1 to {MAX_POINTS:,} are allowed")
    drawn = [
        {key: _draw(key, law, seed, sample) for key, law in draws.items()} for sample in range(sample_count)
    ]
    return [
        {**given, **dict(zip(grid, values, strict=True)), **sample}
        for given, values, sample in itertools.product(
            points or [{}], itertools.product(*grid.values()), drawn
        )
    ]


def _draw(key: str, law: Normal | Uniform, seed: int, sample: int) -> Any:
    try:
        return np.asarray(law.draw(keyed_rng(seed, f"sweep {key}", sample))).tolist()
    except (TypeError, ValueError) as error:
        raise InputError(f"{key}: cannot draw from {law}: {error}") from None


def parse_lists(texts: Sequence[str], length: int | None = None) -> dict[str, list[Any]]:
    """The command line's KEY=A,B,... Values are TOML; a shell may have taken the quotes off words."""
    lists: dict[str, list[Any]] = {}
    for text in texts:
        key, _, given = (part.strip() for part in text.partition("="))
        try:
            values = tomllib.loads(f"values = [{given}]")["values"]
        except tomllib.TOMLDecodeError:
            values = [word.strip() for word in given.split(",")]
        if not key or not values or length not in (None, len(values)):
            raise InputError(f"expected KEY={'A,B' if length else 'A,B,...'}, not {text!r}")
        if key in lists:
            raise InputError(f"{key} is given twice")
        lists[key] = values
    return lists
