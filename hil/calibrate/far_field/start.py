"""A rough gamma curve and a rough camera's map. A fit to speckle is local, so it needs both."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, signal

from hil.bench.bench import Bench
from hil.bench.patterns import SlmPattern
from hil.calibrate.exposure import auto_expose
from hil.calibrate.far_field.looking import flat, full_window, look_at, on_panel, take
from hil_devices.codecs import GammaTable
from hil_devices.errors import BenchError
from hil_models.calibration.gamma_fit import fit_gamma
from hil_models.twin.camera_map import CameraMap

_FILL = 0.3  # a step of phase can cancel some aberration, and so brighten the focus
_BRIGHT = 0.1  # of the peak
_GAMMA_FRAMES = 28
_ROOM = 1.3  # the band's reach on the camera over its nominal one, for a turn and a wrong focal length
_LEAST_BAND_CYCLES = 12  # across the panel's shorter side; less cannot hold the wavefront's slopes
_MOST_SCALE_ERROR = 1.5
_MOST_SKEW = 1.1


def find_zero_order(bench: Bench) -> NDArray[np.float64]:
    """Its row and column on the camera, which is left exposed for it."""
    full = np.array(full_window(bench))
    corner = look_at(bench, [full[:2], full[:2] + full[2:]], 0)
    auto_expose(bench, [flat(bench)], fill=_FILL)
    (frame,), _ = take(bench, [flat(bench)])
    return corner + ndimage.center_of_mass((frame - _BRIGHT * frame.max()).clip(0))


def frame_band(bench: Bench, zero_px: NDArray, px_per_cycle: float, widest: float) -> float:
    """Give the camera a window round the zero order. Returns the steepest grating that it holds."""
    full = np.array(full_window(bench))
    room_px = min(*(zero_px - full[:2]), *(full[:2] + full[2:] - 1 - zero_px))
    band = min(widest, room_px / (_ROOM * px_per_cycle))
    if band < (least := _LEAST_BAND_CYCLES / min(bench.slm.spec.shape)):
        raise BenchError(
            f"{bench.camera.name}: the light of a flat panel is {room_px:.0f} pixels from the window's edge, "
            f"and calibration needs {least * _ROOM * px_per_cycle:.0f}. Bring the zero order nearer to the "
            "middle, widen setup.window, or use a shorter lens"
        )
    look_at(bench, zero_px, _ROOM * band * px_per_cycle)
    return float(band)


def halves(bench: Bench, code: int) -> SlmPattern:
    """The right half of the panel at `code`, and the left at 0."""
    width = bench.slm.spec.shape[1]
    return on_panel(bench, code * (np.arange(width) >= width // 2)[None])


def rough_gamma(bench: Bench) -> GammaTable:
    """From the interference of the panel's halves. It is taken to rise."""
    levels = 2**bench.slm.spec.bits
    codes = np.linspace(0, levels - 1, _GAMMA_FRAMES).round().astype(int)
    order = bench.rng("gamma").permutation(len(codes))  # so that drift does not look like a curve
    frames, _ = take(bench, (halves(bench, code) for code in codes[order]))
    try:
        return GammaTable(fit_gamma(codes, frames[np.argsort(order)], levels)[0])
    except ValueError as error:
        raise BenchError(
            f"{bench.slm.name}: no gamma table: {error}, and that the beam covers the panel's middle"
        ) from None


def rough_map(bench: Bench, table: GammaTable, zero_px: NDArray, nominal: float, cycles: float) -> CameraMap:
    """From how far four blazed gratings move the zero order's image."""
    ramps = [
        sign * 2 * np.pi * cycles * axis
        for axis in np.indices(bench.slm.spec.shape, sparse=True)
        for sign in (1, -1)
    ]
    (still, *moved), _ = take(bench, [flat(bench), *(on_panel(bench, table.encode(ramp)) for ramp in ramps)])
    shifts = np.array([_shift_px(still, frame, cycles * nominal / 2) for frame in moved])
    found = CameraMap(zero_px, (shifts[::2] - shifts[1::2]).T / (2 * cycles))
    most, least = np.linalg.svd(found.px_per_cycle, compute_uv=False) / nominal
    if most > _MOST_SKEW * least or not 1 / _MOST_SCALE_ERROR < most < _MOST_SCALE_ERROR:
        raise BenchError(
            f"{bench.camera.name}: gratings move the light {least:.2f} to {most:.2f} times as far as the "
            "bench file gives. Check its focal lengths and pitches, and that the panel is not rescaled"
        )
    return found


def _shift_px(still: NDArray, moved: NDArray, least_px: float) -> NDArray[np.float64]:
    """The peak of the cross-correlation, beyond what is left of the zero order."""
    match, middle = signal.correlate(moved, still, method="fft"), np.subtract(still.shape, 1)
    rows, columns = np.indices(match.shape, sparse=True)
    match[np.hypot(rows - middle[0], columns - middle[1]) < least_px] = 0
    hills, _ = ndimage.label(match > 0.7 * match.max())
    top = hills == hills.flat[match.argmax()]
    return ndimage.center_of_mass((match - 0.7 * match.max()) * top) - middle
