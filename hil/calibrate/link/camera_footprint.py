"""Where a medium's light lies on a camera, and how fine its speckle is."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from hil.bench.bench import Bench
from hil.bench.facts import CameraFootprint
from hil.bench.patterns import Step
from hil.benchfile.footprint import holds_light, output_stride
from hil.calibrate.exposure import auto_expose
from hil_devices.contracts import Region
from hil_devices.errors import BenchError

SPECKLE_FILL = 0.42  # leaves room for the rare grain that is twice as bright as any in a few frames
_ROUGHLY_SATURATED = 0.02  # of the pixels, while the exposure rests on one speckle
_QUARTER_SIGMAS = 0.6745  # how far beyond a blurred edge the level falls to a quarter
_SURELY_LIT = 0.15  # of the peak: brighter pixels give the light's typical level
_EDGE_LEVEL = 0.25  # of that typical level, where the light's edge is drawn
_MOST_SHIFT_PX = 2  # that the light may seem to move when the window is cropped
_HALF_CORRELATION = 1.616 / (2 * math.pi)  # bandwidth × distance at which speckle correlates by a half
_OUTPUTS_ACROSS = 64  # of the window that is taken from light that fills the sensor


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


def find_bandwidth(frames: NDArray) -> float:
    """The field's bandwidth in cycles a pixel, from the size of the grains in some different speckles."""
    mean = cv2.blur(cv2.medianBlur(frames.mean(axis=0, dtype=np.float32), 3), (5, 5))
    left, top, width, height = cv2.boundingRect((mean > _SURELY_LIT * mean.max()).astype(np.uint8))
    grains = frames[:, top : top + height, left : left + width]
    grains = grains - grains.mean(axis=0)
    before, power = 1.0, max(float((grains**2).mean()), 1e-12)
    for lag in range(1, min(height, width)):
        products = (grains[:, lag:] * grains[:, :-lag]).sum() + (grains[..., lag:] * grains[..., :-lag]).sum()
        correlation = float(products) / (2 * grains.size * power)
        if correlation < 0.5:
            return min(0.5, _HALF_CORRELATION / (lag - (0.5 - correlation) / (before - correlation)))
        before = correlation
    return min(0.5, _HALF_CORRELATION / min(height, width))


def frame_light(bench: Bench, camera: str, speckles: Sequence[Step]) -> bool:
    """Set a camera's window round the light, and its exposure for speckle. True if the light overfills it."""
    setup = bench.file.devices[camera].setup
    search = setup.search_window(bench.devices[camera].spec)
    bench.set_view(camera, region=search, binning=setup.binning)
    auto_expose(bench, speckles[:1], camera, SPECKLE_FILL)
    frames = bench.measure(speckles, camera, saturated=_ROUGHLY_SATURATED)
    bandwidth = find_bandwidth(frames)
    centre, diameter_px = find_spot(frames.mean(axis=0), 0.5 / bandwidth)
    radius_px = sharp_diameter(diameter_px, 0.5 / bandwidth) / 2
    overfills = any(
        not radius_px + 0.5 <= at <= size - 1.5 - radius_px
        for at, size in zip(centre, search.shape, strict=True)
    )
    if overfills and holds_light(bench.file):
        raise BenchError(f"{camera}: the light is cut by the edge of the sensor or window; centre it")
    # A window round the light has room for its tails.
    side = (
        _OUTPUTS_ACROSS * output_stride(bandwidth)
        if overfills
        else 16 * math.ceil((diameter_px + 1.5 / bandwidth) / 16)
    )
    height, width = (size if overfills and setup.window else min(side, size) for size in search.shape)
    # Multiples of four suit most cameras' window steps.
    top, left = (
        start + min(max(4 * round((at - extent / 2) / 4), 0), size - extent)
        for start, at, extent, size in zip(search[:2], centre, (height, width), search.shape, strict=True)
    )
    window = bench.set_view(camera, region=Region(top, left, height, width)).region
    auto_expose(bench, speckles, camera, SPECKLE_FILL)
    if not overfills:
        cropped, _ = find_spot(bench.measure(speckles, camera).mean(axis=0), 0.5 / bandwidth)
        if (moved_px := math.dist(np.add(cropped, window[:2]), np.add(centre, search[:2]))) > _MOST_SHIFT_PX:
            raise BenchError(
                f"{camera}: the light moved by {moved_px:.0f} pixels when the window was cropped, so the "
                "window is shifted or an axis is flipped; turn off the camera's own mirroring and centring"
            )
    return overfills


def camera_footprint(bench: Bench, frames: NDArray, overfills: bool) -> CameraFootprint:
    """From a dozen speckles at the present view."""
    view, bandwidth = bench.view(), find_bandwidth(frames)
    centre, diameter_px = find_spot(frames.mean(axis=0), 0.5 / bandwidth)
    middle = (view.region.height - 1) / 2, (view.region.width - 1) / 2
    return CameraFootprint(
        window=view.region,
        exposure_s=view.exposure_s,
        centre_px=middle if overfills else centre,
        diameter_px=None if overfills else diameter_px,
        bandwidth=bandwidth,
    )
