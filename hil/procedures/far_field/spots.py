"""Spots in a far field: optimised through the model, and then evened out with the camera."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

from hil.bench.bench import Bench
from hil.bench.patterns import SlmPattern
from hil.benchfile.scenarios.far_field import FEEDBACK_FRAMES, MAX_SPOTS
from hil.calibrate.far_field.looking import on_panel
from hil.procedures.far_field.field import FarField
from hil_devices.checks import check_range
from hil_devices.errors import BenchError, InputError
from hil_models.holograms.spots import APERTURE, SpotHologram

_PITCH, _LEAST_PITCH = 4.5, 3.0  # in the radii of a focus
_SURE_FRAMES = 3  # that are trusted in full, while the model's error still outweighs the camera's noise
_FAINTEST = 0.2  # of the power that the model expects


@dataclass(frozen=True)
class Spots:
    """A pattern that makes spots. Each array has a row for each spot."""

    pattern: SlmPattern
    places_px: NDArray[np.float64]
    """Rows and columns of the camera, from the zero order."""
    powers: NDArray[np.float64]
    depths_m: NDArray[np.float64]
    zero_px: NDArray[np.float64]
    """The zero order, in the window that the camera was left with."""
    aperture_px: float
    """The radius within which a spot's light is summed."""
    spreads: list[float]
    """In each frame of feedback. The first is the model's alone."""

    def powers_in(self, frame: NDArray) -> NDArray[np.float64]:
        """The light of each spot that is in the camera's plane."""
        return _sums(frame, self.zero_px + self.places_px[self.depths_m == 0], self.aperture_px)

    def spread_in(self, frame: NDArray) -> float:
        """The standard deviation over the mean of those spots' powers, each against what was asked of it."""
        return _spread(self.powers_in(frame) / self.powers[self.depths_m == 0])


def spot_array(bench: Bench, shape: tuple[int, int] = (10, 10), pitch_px: float | None = None) -> NDArray:
    """The places [spot, axis] of an array along the camera's axes, beside the zero order."""
    check_range("spot_array", "number of spots", int(np.prod(shape)) * (min(shape) > 0), 1, MAX_SPOTS)
    field, gaps = FarField(bench), np.subtract(shape, 1)
    if pitch_px is None:
        pitch_px = min(_PITCH * field.spot_px, field.largest_px() / max(*gaps, 1))
        if pitch_px < _LEAST_PITCH * field.spot_px:
            most = max(0, int(field.largest_px() / (_LEAST_PITCH * field.spot_px)) + 1)
            raise InputError(
                f"{shape[0]}×{shape[1]} spots do not fit beside the zero order, and {most}×{most} would"
            )
    return (np.indices(shape).reshape(2, -1).T - gaps / 2) * pitch_px + field.beside_zero_order(
        gaps * pitch_px
    )


def make_spots(
    bench: Bench,
    places_px: ArrayLike | None = None,
    powers: ArrayLike = 1.0,
    depths_m: ArrayLike = 0.0,
    feedback: int = FEEDBACK_FRAMES,
) -> Spots:
    """Calibrates the bench if need be, and leaves the camera framed and exposed for the spots.

    Args:
        places_px: [spot, axis], in camera pixels from the zero order. By default, a 10×10 array.
        powers: Each spot's, against the others.
        depths_m: Each spot's distance beyond the camera. The camera corrects only the spots at 0.
        feedback: Frames of camera feedback.
    """
    check_range("make_spots", "feedback", feedback, 0, FEEDBACK_FRAMES)
    places, wanted, depths = _checked(spot_array(bench) if places_px is None else places_px, powers, depths_m)
    field, seen = FarField(bench), depths == 0
    field.check_room(places, "a spot")
    _check_apart(field, places, depths)
    cycles = field.camera.cycles(field.camera.zero_px + places)
    hologram = SpotHologram(field.model, cycles, _lenses(field, cycles, depths), wanted, bench.rng("spots"))
    pattern, aperture_px = on_panel(bench, hologram.codes()), APERTURE * field.spot_px
    zero_px = field.look(places, pattern)
    gains, spreads = np.ones(len(places)), []
    for index in range(feedback if seen.sum() > 1 else 0):
        measured = _sums(field.frames(pattern)[0], zero_px + places[seen], aperture_px)
        spreads.append(_spread(measured / wanted[seen]))
        # What the bench does to each spot beyond the model. Later frames are averaged, to beat the noise.
        ratios = measured / hologram.predicted().numpy()[seen]
        if ratios.min() < _FAINTEST * np.median(ratios):
            row, column = places[seen][ratios.argmin()]
            raise BenchError(
                f"{bench.camera.name}: the spot at ({row:.0f}, {column:.0f}) pixels from the zero order is "
                "missing: something blocks it, or it is too faint beside the others"
            )
        gains[seen] += (ratios / ratios.mean() - gains[seen]) / max(1, index + 2 - _SURE_FRAMES)
        hologram.trim(wanted / gains)
        pattern = on_panel(bench, hologram.codes())
    return Spots(pattern, places, wanted, depths, zero_px, aperture_px, spreads)


def _checked(
    places_px: ArrayLike, powers: ArrayLike, depths_m: ArrayLike
) -> tuple[NDArray, NDArray, NDArray]:
    places = np.array(places_px, float)
    if places.ndim != 2 or places.shape[1] != 2 or not 1 <= len(places) <= MAX_SPOTS:
        raise InputError(f"spots need 1 to {MAX_SPOTS:,} rows and columns [spot, 2], not {places.shape}")
    for name, values in (("powers", powers), ("depths_m", depths_m)):
        if np.shape(values) not in ((), (len(places),)):
            raise InputError(f"{name} needs one value, or one for each of the {len(places)} spots")
    wanted, depths = (np.full(len(places), values, float) for values in (powers, depths_m))
    if not all(np.isfinite(each).all() for each in (places, wanted, depths)) or wanted.min() <= 0:
        raise InputError("the spots' places and depths must be finite, and their powers finite and above 0")
    return places, wanted, depths


def _check_apart(field: FarField, places: NDArray, depths: NDArray) -> None:
    least_px = _LEAST_PITCH * field.spot_px
    for first, second in KDTree(places).query_pairs(0.999 * least_px):
        if depths[first] == depths[second]:
            raise InputError(
                f"spots {first} and {second} are {np.hypot(*places[first] - places[second]):.1f} pixels "
                f"apart, and would merge: on this bench they need {least_px:.1f}"
            )


def _lenses(field: FarField, cycles: NDArray, depths_m: NDArray) -> NDArray[np.float64]:
    """For each depth, the cycles a square panel pixel by which the light there lags that on the camera."""
    bench = field.bench
    pixel_m = bench.camera.spec.pitch_m * bench.file.devices[bench.name_of("camera")].setup.binning
    lenses = -depths_m * bench.file.wavelength_m / (2 * (field.camera.scale * pixel_m) ** 2)
    steepest = np.abs(cycles) + np.outer(np.abs(lenses), field.model.path.shape)
    if steepest.max() > 0.5:
        raise InputError(
            f"a depth of {depths_m[steepest.max(axis=1).argmax()]:g} m needs a lens finer than the pixels"
        )
    return lenses


def _sums(frame: NDArray, places_px: NDArray, radius_px: float) -> NDArray[np.float64]:
    """The light in a disc round each place. A pixel on its edge counts in part."""
    reach = int(radius_px) + 2
    offsets = np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach
    pixels = places_px.round().astype(int)[:, None] + offsets
    weights = (radius_px + 0.5 - np.linalg.norm(pixels - places_px[:, None], axis=2)).clip(0, 1)
    return (np.pad(frame, reach)[*(pixels + reach).transpose(2, 0, 1)] * weights).sum(axis=1)


def _spread(values: NDArray) -> float:
    return float(values.std() / values.mean())
