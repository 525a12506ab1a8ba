"""Windows and frames of a far field."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from hil.bench.bench import Bench
from hil.bench.patterns import SlmPattern
from hil.calibrate.exposure import CLIPPED
from hil_devices.contracts import Region

_CLIPPED_SHARE = 0.02  # of the pixels, which the zero order may take
_AROUND = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], np.float32) / 4


def on_panel(bench: Bench, codes: NDArray) -> SlmPattern:
    """Codes for the whole panel. Fewer are repeated, as tiles."""
    spec = bench.slm.spec
    missing = [(0, side - size) for side, size in zip(spec.shape, codes.shape, strict=True)]
    whole = np.pad(codes.astype(np.min_scalar_type(2**spec.bits - 1)), missing, "wrap")
    return SlmPattern(whole, Region(0, 0, *spec.shape), bench.name_of("slm"))


def flat(bench: Bench) -> SlmPattern:
    return on_panel(bench, np.zeros(bench.slm.spec.shape, np.uint8))


def full_window(bench: Bench) -> Region:
    """All of the camera that the bench file allows."""
    return bench.file.devices[bench.name_of("camera")].setup.search_window(bench.camera.spec)


def look_at(bench: Bench, places_px: ArrayLike, margin_px: float) -> NDArray[np.int_]:
    """Give the camera a window round some places [..., axis], as far as it reaches. Returns its corner."""
    places, full = np.reshape(places_px, (-1, 2)), np.array(full_window(bench))
    start = np.maximum(np.floor(places.min(axis=0) - margin_px), full[:2]).astype(int)
    end = np.minimum(np.ceil(places.max(axis=0) + margin_px) + 1, full[:2] + full[2:]).astype(int)
    binning = bench.file.devices[bench.name_of("camera")].setup.binning
    view = bench.set_view(region=Region(*start.tolist(), *(end - start).tolist()), binning=binning)
    return np.array(view.region[:2])


def take(
    bench: Bench, patterns: Iterable[SlmPattern], label: str | None = None
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Frames less the dark frame, with each hot pixel filled in from its neighbours, and where they clip."""
    frames = bench.measure(patterns, saturated=_CLIPPED_SHARE, label=label)
    dark = bench.snapshots.dark(bench.camera.name)
    clipped = (frames + dark.mean > CLIPPED * dark.top) & dark.sound
    for frame in frames:
        frame[~dark.sound] = cv2.filter2D(frame * dark.sound, -1, _AROUND)[~dark.sound]
    return frames, clipped
