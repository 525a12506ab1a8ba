"""Where a fibre's core lies on the camera, and on the panel."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from hil.bench.bench import Bench
from hil.bench.patterns import Pattern, SlmPattern, Step
from hil.benchfile.footprint import footprint
from hil.calibrate.exposure import auto_expose
from hil_devices.contracts import Region
from hil_devices.errors import BenchError

_SPECKLE_FILL = 0.42  # leaves room for the rare grain that is twice as bright as any in a few frames
_LEVELLED = 0.35  # share of the largest response at which the bands' weights are capped
_QUARTER_SIGMAS = 0.6745  # how far beyond a blurred edge the level falls to a quarter
_SURELY_LIT = 0.15  # of the peak: brighter pixels give the core's typical level
_EDGE_LEVEL = 0.25  # of that typical level, where the core's edge is drawn
_LEAST_CORE, _MOST_CORE = 0.7, 1.35  # the core's measured diameter over the bench file's
_MOST_SHIFT_PX = 2  # that the core may seem to move when the window is cropped
_LEAST_RESPONSE = 4  # times the noise, for a band to count as changing the frame
_BACKGROUND = 0.1  # of the largest response, which is taken off every band's
_SEARCH_REACH = 0.7  # of the core's diameter, on each side of the middle, for the finer bands
_COMB_PX = 4  # scaling to 125, 150 or 175% repeats every four columns
_LEAST_COMB = 0.6  # the dimmest comb's light, over the brightest's
_LEAST_BEAM, _MOST_BEAM = 0.85, 1.15  # the width that feeds the fibre, over the bench file's


def find_spot(image: NDArray, grain_px: float) -> tuple[tuple[float, float], float]:
    """The centre and diameter of the largest lit area in a mean of speckle frames."""
    smooth = cv2.GaussianBlur(cv2.medianBlur(image.astype(np.float32), 3), (0, 0), grain_px / 2)
    level = _EDGE_LEVEL * np.median(smooth[smooth > _SURELY_LIT * smooth.max()])
    labels, _ = ndimage.label(smooth > level)
    areas = np.bincount(labels.ravel())
    areas[0] = 0
    rows, columns = np.nonzero(labels == areas.argmax())
    return (float(rows.mean()), float(columns.mean())), 2 * math.sqrt(len(rows) / math.pi)


def sharp_diameter(lit_px: float, grain_px: float) -> float:
    """The diameter of a disc for which `find_spot` gave `lit_px`, since its blur moves the edge out."""
    return lit_px - 2 * _QUARTER_SIGMAS * grain_px / 2


def frame_core(bench: Bench, camera: str, speckles: Sequence[Step]) -> None:
    """Set a camera's window round the fibre's light, and its exposure for speckle."""
    light, setup = footprint(bench.file, camera), bench.file.devices[camera].setup
    search = setup.search_window(bench.devices[camera].spec)
    bench.set_view(camera, region=search, binning=setup.binning)
    auto_expose(bench, speckles[:1], camera, _SPECKLE_FILL)
    centre, diameter_px = find_spot(bench.measure(speckles, camera).mean(axis=0), 0.5 / light.bandwidth)
    if not _LEAST_CORE < diameter_px / light.diameter_px < _MOST_CORE:
        raise BenchError(
            f"{camera}: the fibre's light is {diameter_px:.0f} pixels across, but the bench file gives "
            f"{light.diameter_px:.0f}. Check the focus, the core's diameter and the magnification"
        )
    # Room for the light's tails, however large the core has turned out to be.
    side = 16 * math.ceil(
        max(light.diameter_px + 2.5 / light.bandwidth, diameter_px + 1.5 / light.bandwidth) / 16
    )
    radius_px = sharp_diameter(diameter_px, 0.5 / light.bandwidth) / 2
    if any(
        not radius_px + 0.5 <= at <= size - 1.5 - radius_px
        for at, size in zip(centre, search.shape, strict=True)
    ):
        raise BenchError(f"{camera}: the fibre's light is cut by the edge of the sensor or window; centre it")
    height, width = (min(side, size) for size in search.shape)
    # Multiples of four suit most cameras' window steps.
    top, left = (
        start + min(max(4 * round((at - extent / 2) / 4), 0), size - extent)
        for start, at, extent, size in zip(search[:2], centre, (height, width), search.shape, strict=True)
    )
    window = bench.set_view(camera, region=Region(top, left, height, width)).region
    cropped, _ = find_spot(bench.measure(speckles, camera).mean(axis=0), 0.5 / light.bandwidth)
    if (moved_px := math.dist(np.add(cropped, window[:2]), np.add(centre, search[:2]))) > _MOST_SHIFT_PX:
        raise BenchError(
            f"{camera}: the core moved by {moved_px:.0f} pixels when the window was cropped, so the window "
            "is shifted or an axis is flipped; turn off the camera's own mirroring and centring"
        )


def find_beam(
    bench: Bench, panel: str, base: Pattern, disturb: Callable[[tuple[slice, ...]], Pattern]
) -> tuple[float, float]:
    """The panel pixel that feeds the middle of the fibre: where a changed band changes the frame most.

    Args:
        disturb: Gives `base` with the pixels in some slices changed.
    """
    diameter_px = footprint(bench.file, panel).diameter_px
    centre, widths_px = [], []
    for axis, side in enumerate(bench.devices[panel].spec.shape):
        start, end = 0.0, float(side)
        for width in (diameter_px / 2, diameter_px / 10):
            edges = np.unique(np.arange(start, end + width, width).clip(0, side).round().astype(int))
            bands = ((slice(None),) * axis + (slice(a, b),) for a, b in pairwise(edges))
            steady = bench.measure([base] * 2).reshape(2, -1)
            frames = bench.measure(disturb(band) for band in bands).reshape(len(edges) - 1, -1)
            noise, *response = (_unexplained(steady[0], frame) for frame in (steady[1], *frames))
            if max(response) < _LEAST_RESPONSE * noise:
                raise BenchError(
                    f"{panel}: no part of the panel changes the frame; check that the beam meets it"
                )
            weights = (np.array(response) - _BACKGROUND * max(response)).clip(0)
            # Speckle makes the responses uneven. Capping them lets the core's edges decide the middle.
            levelled = weights.clip(max=_LEVELLED * weights.max())
            middle = float(np.average((edges[:-1] + edges[1:] - 1) / 2, weights=levelled))
            start, end = middle - _SEARCH_REACH * diameter_px, middle + _SEARCH_REACH * diameter_px
        centre.append(round(middle, 2))
        spread = np.average(((edges[:-1] + edges[1:] - 1) / 2 - middle) ** 2, weights=weights)
        widths_px.append(4 * math.sqrt(spread))  # a disc's diameter is four standard deviations
    if not _LEAST_BEAM < (ratio := np.mean(widths_px) / diameter_px) < _MOST_BEAM:
        if isinstance(base, SlmPattern):
            check_not_rescaled(bench, panel, base.region)
        bench.notes.append(
            f"{panel}: the fibre takes light from an area {ratio:.2f} times as wide as the bench file gives. "
            "Check the desktop's scaling, the beam's width and the magnification."
        )
    return centre[0], centre[1]


def check_not_rescaled(bench: Bench, slm: str, region: Region) -> None:
    """Tell a desktop that rescales patterns from a wrong magnification.

    Flipping every fourth column scatters the same light out of the fibre, whichever column comes first.
    Unless patterns are rescaled: then some columns are shown wider than others.
    """
    bits = bench.devices[slm].spec.bits
    codes = np.zeros((_COMB_PX, *region.shape), np.min_scalar_type(2**bits - 1))
    for first in range(_COMB_PX):
        codes[first, :, first::_COMB_PX] = 2 ** (bits - 1)
    combs = [SlmPattern(each, region, slm) for each in codes]
    with bench.keeping_view():
        auto_expose(bench, combs)
        totals = bench.measure(combs).sum(axis=(1, 2))
    if totals.min() < _LEAST_COMB * totals.max():
        raise BenchError(
            f"{slm}: its patterns are rescaled: moving a fine comb by a pixel or two changes the light by "
            f"{1 - totals.min() / totals.max():.0%}. Set that screen's scaling to 100% and its resolution "
            "to the panel's own"
        )


def _unexplained(steady: NDArray, frame: NDArray) -> float:
    """The power of the change in a frame, apart from a change in brightness."""
    steady, frame = steady.astype(float), frame.astype(float)
    return float(frame @ frame - (frame @ steady) ** 2 / (steady @ steady))
