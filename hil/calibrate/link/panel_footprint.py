"""The part of a panel whose light reaches the camera."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from hil.bench.bench import Bench
from hil.bench.facts import PanelFootprint
from hil.bench.patterns import Pattern, SlmPattern
from hil.bench.ports import ellipse
from hil.calibrate.repeats import Repeats
from hil_devices.errors import BenchError

_BANDS, _BISECTIONS = 12, 3
_LEAST_RESPONSE = 4  # times the noise's power, for a band to count as changing the frame
_BACKGROUND = 0.005  # of the largest response, which is taken off every band's
_TAIL = 0.005  # share of the response that is left out on each side
_DISC_SPAN, _SQUARE_SPAN = 0.96, 0.99  # of their widths, that hold the rest
_ZOOM_MARGIN = 0.15  # of the width found so far, on each side of it
_CLOSE_ENOUGH = 0.5  # of the range that was searched, which the light must fill
_MOST_OVAL = 1.25  # a round footprint that is less oval than this is a circle
_LEAST_CORNERS = 0.18  # of the whole response; the corners of an evenly lit square give 0.38 of it


def find_footprint(bench: Bench, base: Pattern, others: list[Pattern], repeats: Repeats) -> PanelFootprint:
    """Swap bands of `base` for bands of other speckles, and see which of them change the frame.

    Args:
        repeats: Frames of `base`.
    """
    shape = base.region.shape

    def responses(masks: Iterable[NDArray[np.bool_]], other: Pattern) -> NDArray:
        """The power of each change, beyond the noise."""
        swapped = (_with_pixels(base, np.where(mask, other.pixels, base.pixels)) for mask in masks)
        return (repeats.change(bench.measure(swapped)) ** 2 - 1.2 * repeats.noise**2).clip(0)

    spans = []
    for axis, side in enumerate(shape):
        position = np.expand_dims(np.arange(side), 1 - axis)
        start, end = 0.0, float(side)
        while True:
            edges = np.unique(np.linspace(start, end, _BANDS + 1).round())
            bands = [(a <= position) & (position < b) for a, b in pairwise(edges)]
            found = responses(bands, others[0])
            if found.max() < _LEAST_RESPONSE * repeats.noise**2:
                raise BenchError(
                    f"{base.device}: no part of the panel changes the frame; check that the beam meets it"
                )
            low, high = _span(edges, found)
            if high - low > _CLOSE_ENOUGH * (end - start) or end - start <= _BANDS:
                break
            margin = _ZOOM_MARGIN * (high - low)
            start, end = max(low - margin, 0), min(high + margin, side)
        # The edges are then found by bisection, on the response to all that lies beyond each.
        step, tail = (end - start) / _BANDS / 2, _TAIL * found.sum()
        for _ in range(_BISECTIONS):
            beyond = np.mean(
                [responses([position < low, position >= high], other) for other in others], axis=0
            )
            low, high = low + step * np.sign(tail - beyond[0]), high - step * np.sign(tail - beyond[1])
            step /= 2
        spans.append((max(low, 0), min(max(high, low + 1), side)))
    row, column = (round((low + high - 1) / 2, 2) for low, high in spans)
    widths = np.diff(spans)[:, 0]
    circle = ellipse(shape, (row, column), tuple(widths / _DISC_SPAN))
    corners, whole = np.sum([responses([~circle, np.ones_like(circle)], other) for other in others], axis=0)
    is_round = bool(corners < _LEAST_CORNERS * whole)
    if is_round and widths.max() < _MOST_OVAL * widths.min():
        widths[:] = widths.mean()
    size = (widths / (_DISC_SPAN if is_round else _SQUARE_SPAN)).round(2)
    return PanelFootprint(centre_px=(row, column), size_px=size.tolist(), is_round=is_round)


def _with_pixels(pattern: Pattern, pixels: NDArray) -> Pattern:
    return (
        replace(pattern, codes=pixels) if isinstance(pattern, SlmPattern) else replace(pattern, planes=pixels)
    )


def _span(edges: NDArray, responses: NDArray) -> tuple[float, float]:
    """Where the response starts and ends, but for its tails."""
    total = np.append(0, np.cumsum((responses - _BACKGROUND * responses.max()).clip(0)))
    low, high = np.interp([_TAIL, 1 - _TAIL], total / total[-1], edges)
    return float(low), float(high)
