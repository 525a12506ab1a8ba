"""Repeated frames of one pattern, which show what changes when nothing should."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from hil.bench.bench import Bench
from hil.bench.patterns import Pattern

_LONGEST_PAUSE_S = 0.017  # a period of the slowest flicker
_WAYS = 3  # in which flicker changes a frame: its size, its square, and its lag down a rolling shutter


class Repeats:
    """Tells a real change of a frame from the laser's noise, the panel's flicker and the camera's noise."""

    def __init__(self, frames: NDArray, times_s: NDArray) -> None:
        """`frames` are at least six, less the dark frame."""
        self.frames, self.times_s = frames, times_s
        shapes = _shapes(frames)
        self.mean = shapes.mean(axis=0)
        shapes -= self.mean
        powers, mixtures = np.linalg.eigh(shapes @ shapes.T)
        self._ways = mixtures[:, -_WAYS:].T @ shapes / np.sqrt(powers[-_WAYS:, None].clip(1e-20))
        self.swing = shapes @ self._ways[-1] / self._scale
        """Each frame's change in the strongest way, as `change` gives it."""
        self.noise = float(np.sqrt(powers[:-_WAYS].sum().clip(0) / (len(frames) - 1 - _WAYS)) / self._scale)
        """The `change` that the camera's noise leaves."""

    @classmethod
    def take(
        cls,
        bench: Bench,
        pattern: Pattern,
        count: int,
        camera: str | None = None,
        wait_s: float | None = None,
    ) -> "Repeats":
        dark, exposure_s = bench.dark(camera), bench.view(camera).exposure_s
        pauses_s = exposure_s + np.random.default_rng(count).uniform(0, _LONGEST_PAUSE_S, count)

        def unevenly() -> Iterator[Pattern]:
            for pause_s in pauses_s:  # so that no flicker keeps time with the frames
                yield pattern
                bench.clock.sleep(pause_s)

        frames = bench.snap(unevenly(), camera, wait_s)
        return cls(frames.pixels - dark, frames.times_s)

    @property
    def _scale(self) -> float:
        return max(float(np.linalg.norm(self.mean - self.mean.mean())), 1e-9)

    def worst_change(self) -> float:
        """The largest `change` of one of the frames, judged by the others alone."""
        places = np.arange(len(self.frames))
        others = (Repeats(self.frames[places != place], self.times_s[places != place]) for place in places)
        return max(each.change(frame[None])[0] for each, frame in zip(others, self.frames, strict=True))

    def change(self, frames: NDArray) -> NDArray[np.float64]:
        """Each frame's rms difference, brightness and flicker apart, over the pattern's own deviation."""
        differences = _shapes(frames) - self.mean
        return np.linalg.norm(differences - differences @ self._ways.T @ self._ways, axis=1) / self._scale


def _shapes(frames: NDArray) -> NDArray[np.float64]:
    rows = frames.reshape(len(frames), -1).astype(float)
    return rows / rows.mean(axis=1, keepdims=True).clip(1e-3)
