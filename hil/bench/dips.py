"""Light that dips or flares for a few frames, as when a hand crosses the beam.

A pattern may be dim in its own right, so an odd total only makes a frame worth taking again.
"""

import math
from collections.abc import Callable
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, stats

from hil.bench.darkness import Darkness
from hil.bench.patterns import (
    target_of,
)
from hil.bench.sending import FixedStep
from hil.bench.state import BenchState
from hil.bench.transport import TransientError
from hil.bench.views import Views
from hil_devices.contracts import Frames
from hil_sim.layout.parts import Reference

_FEWEST_FRAMES = 8  # for the scatter of a block's totals to say what is odd
_AVERAGING_PIXELS = 256  # with fewer, a frame's total changes with every grain and fringe
_VERY_DIM = 0.2  # of the brightest total
_SIGMAS = 5
_LEAST_CHANGE = 0.08  # of the usual total
_DIM = 0.3  # of the upper quartile: odd however much the patterns differ
_MOST_SPELLS = 3


class DipCheck:
    def __init__(self, state: BenchState, views: Views) -> None:
        self._state, self._views = state, views
        self._brightest: dict[str, tuple[object, FixedStep, float]] = {}
        """For each detector's last block: how the bench was set, the brightest step, and its total."""

    def forget(self) -> None:
        """Compare the next block with no earlier one."""
        self._brightest.clear()

    def check(
        self,
        frames: Frames,
        history: list[FixedStep],
        detector: str,
        dark: Darkness,
        retake: Callable[[list[FixedStep]], Frames],
    ) -> None:
        """`history` is what was up before the block, and then each of its steps."""
        is_small = dark.mean.size < _AVERAGING_PIXELS
        if is_small and (len(frames) < _FEWEST_FRAMES or self._has_reference()):
            return
        totals, noise = dark.totals(frames.pixels), dark.faintest * math.sqrt(dark.mean.size)
        settings, brightest = self._settings(detector), int(totals.argmax())
        then, earlier_step, earlier_total = self._brightest.get(detector, (None, [], 0.0))
        if len(frames) >= _FEWEST_FRAMES:
            allowed = _odd_frames(totals, noise)
        else:
            totals = np.append(totals, earlier_total) if then == settings else totals
            allowed = _dim_frames(totals, len(frames), noise)
        if allowed:
            steps = [
                _whole_step(history, index) if index < len(frames) else earlier_step for index in allowed
            ]
            for (index, change), total in zip(
                allowed.items(), dark.totals(retake(steps).pixels), strict=True
            ):
                if abs(total - totals[index]) > change:
                    raise TransientError(
                        f"{detector}: the light dimmed or flared: one pattern gave {totals[index]:.3g} "
                        f"counts in all, and then {total:.3g}; look for something that crosses the beam"
                    )
        self._brightest[detector] = settings, _whole_step(history, brightest), totals[brightest]

    def _has_reference(self) -> bool:
        """A reference arm's phase drifts, which changes the total of a few fringes."""
        return any(
            self._state.passes_light(arm.shutter) for arm in self._state.file.parts_of(Reference).values()
        )

    def _settings(self, detector: str) -> object:
        """Equal for as long as nothing but patterns has changed."""
        counts, panels = self._state.changes.items(), self._state.showing
        return self._views.get(detector), [
            (name, n) for name, n in counts if name != detector and name not in panels
        ]


def _whole_step(history: list[FixedStep], index: int) -> FixedStep:
    """A step leaves out what stays as it was, so this adds that from the steps before."""
    return list({target_of(change): change for change in chain(*history[: index + 2])}.values())


def _odd_frames(totals: NDArray[np.float64], noise: float) -> dict[int, float]:
    """A few frames of a block to take again, each with the change in its total that would condemn the block.

    Args:
        totals: The light in each frame.
        noise: The largest change in a total that the camera's noise explains.
    """
    usual = np.median(totals)
    least, departures = max(_LEAST_CHANGE * usual, noise), np.abs(totals - usual)
    is_odd = departures > _SIGMAS * stats.median_abs_deviation(totals, scale="normal")
    is_odd |= totals < _DIM * np.quantile(totals, 0.75)
    spells, count = ndimage.label(is_odd & (departures > least))
    if not count:
        return {}
    worst = [index for (index,) in ndimage.maximum_position(departures, spells, range(1, count + 1))]
    chosen = sorted(worst, key=lambda index: -departures[index])[:_MOST_SPELLS]
    changes = {int(index): max(departures[index] / 2, least) for index in chosen}
    # If most of the block was dim, it is the usual frames that will not repeat.
    return {int(departures.argmin()): min(changes.values())} | changes


def _dim_frames(totals: NDArray[np.float64], count: int, noise: float) -> dict[int, float]:
    """The same for a short block of `count` frames, after which `totals` may list an earlier bright one."""
    dimmest, brightest = int(totals[:count].argmin()), int(totals.argmax())
    drop = totals[brightest] - totals[dimmest]
    if totals[dimmest] > _VERY_DIM * totals[brightest] or drop < 2 * noise:
        return {}
    return {dimmest: drop / 2, brightest: drop / 2}  # the bright one fails to repeat if the dip goes on
