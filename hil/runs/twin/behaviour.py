"""Brightness, unsteadiness and settling, observed in the same way on a bench and on its twin."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hil.bench.bench import Bench
from hil.bench.patterns import Pattern

_REPEATS = 64
_LONGEST_PAUSE_S = 0.02
_WAITS = 32
_EARLY, _LATE = 0.7, 0.2  # shares of a frame's change that are still to come, at the two times measured


@dataclass(frozen=True)
class Steadiness:
    means: NDArray[np.float32]
    """[pattern, pixel], in counts above dark."""
    variance: float
    """Each pixel's variance over time, averaged over the pixels."""
    common: float
    """The part of it that scales a whole frame, as the laser's noise does."""


def watch_patterns(bench: Bench, patterns: Sequence[Pattern], pixels: NDArray[np.bool_]) -> Steadiness:
    rng = bench.rng("twin pauses")

    def unevenly(pattern: Pattern) -> Iterator[Pattern]:
        for _ in range(_REPEATS):
            bench.clock.sleep(rng.uniform(0, _LONGEST_PAUSE_S))  # so that no flicker beats with the frames
            yield pattern

    means, variances, commons = [], [], []
    for pattern in patterns:
        frames = bench.measure(unevenly(pattern))[:, pixels]
        mean = frames.mean(axis=0)
        means.append(mean)
        variances.append(frames.var(axis=0, ddof=1).mean())
        commons.append(np.var(frames @ mean / (mean @ mean), ddof=1) * np.mean(mean**2))
    return Steadiness(np.array(means), float(np.mean(variances)), float(np.mean(commons)))


def time_step(bench: Bench, old: Pattern, new: Pattern) -> tuple[float, float]:
    """When, from a command to mid-exposure, a frame still has 70% and then 20% of its change to make."""
    waits_s = np.linspace(0, bench.settle_s[bench.slm.name], _WAITS)
    settled = bench.snap([new] * 4).pixels.mean(axis=0)
    distances = []
    for wait_s in waits_s:
        bench.show(old)
        distances.append(np.linalg.norm(bench.snap([new], settle_s=float(wait_s)).pixels[0] - settled))
    remaining = np.minimum.accumulate(distances) / np.linalg.norm(bench.snap([old]).pixels[0] - settled)
    early_s, late_s = np.interp([-_EARLY, -_LATE], -remaining, waits_s + bench.view().exposure_s / 2)
    return float(early_s), float(late_s)
