"""Continuous shapes in a far field: optimised through the model, and then corrected with the camera."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from hil.bench.bench import Bench
from hil.bench.patterns import SlmPattern
from hil.benchfile.scenarios.far_field import FEEDBACK_FRAMES
from hil.calibrate.far_field.looking import on_panel
from hil.procedures.far_field.field import FarField
from hil_devices.checks import check_range
from hil_devices.errors import InputError
from hil_models.holograms.shapes import ShapeHologram
from hil_models.twin.camera_map import sample

# In the radii of a focus:
_WIDTH, _LEAST_WIDTH, _MOST_WIDTH = 24, 6, 400
_BLUR = 0.7  # the standard deviation that rounds a picture's edges to what the beam can draw
_BORDER = 3  # round the picture, which is kept dark
_STEP = 0.5  # between the model's samples
_PLATEAU = 0.98  # of the brightest
_SURE_FRAMES = 3


@dataclass(frozen=True)
class Shape:
    """A pattern that draws a picture."""

    pattern: SlmPattern
    target: NDArray[np.float32]
    """The picture from 0 to 1, with its edges rounded, in the window that the camera was left with."""
    region: NDArray[np.bool_]
    """The picture and its dark border. The light that is not wanted goes elsewhere."""

    def plateau_rms_in(self, frame: NDArray) -> float:
        """The rms error of the target's brightest part, over its mean."""
        plateau = self.target >= _PLATEAU * self.target.max()
        ratios = frame[plateau] / self.target[plateau]
        return float(ratios.std() / ratios.mean())


def make_shape(
    bench: Bench, picture: ArrayLike, width_px: float | None = None, feedback: int = FEEDBACK_FRAMES
) -> Shape:
    """Calibrates the bench if need be, and leaves the camera framed and exposed for the shape.

    Args:
        picture: Powers [row, column]. It is drawn beside the zero order, upright on the camera.
        width_px: Its longer side on the camera. By default, 24 radii of a focus, or what there is room for.
        feedback: Frames of camera feedback.
    """
    check_range("make_shape", "feedback", feedback, 0, FEEDBACK_FRAMES)
    powers = np.asarray(picture, np.float32)
    if powers.ndim != 2 or not np.isfinite(powers).all() or not powers.any() or powers.min() < 0:
        raise InputError("a shape is a picture [row, column] of finite powers, none below 0 and some above")
    field = FarField(bench)
    canvas = _canvas(field, powers, width_px)
    size_px = np.subtract(canvas.shape, 1)
    corner = field.beside_zero_order(size_px) - size_px / 2
    corners = corner + size_px * np.indices((2, 2)).reshape(2, -1).T
    field.check_room(corners, "the shape has a corner")

    reach = field.camera.cycles(field.camera.zero_px + corners)
    step = _STEP * field.spot_px / field.camera.scale
    cycles = [np.arange(low, high + step, step) for low, high in zip(reach.min(0), reach.max(0), strict=True)]
    places = field.camera.grid_pixels(*cycles) - field.camera.zero_px
    target = sample(canvas, places - corner).clip(0)
    hologram = ShapeHologram(field.model, cycles, target)
    pattern = on_panel(bench, hologram.codes())
    zero_px = field.look(corners, pattern)
    excess = np.zeros_like(target)
    for index in range(feedback):
        # What the bench adds beyond the model. Later frames are averaged, to beat the noise.
        measured, predicted = (
            each * np.vdot(target, target) / np.vdot(each, target)
            for each in (sample(field.frames(pattern)[0], zero_px + places), hologram.predicted().numpy())
        )
        excess += (measured - predicted - excess) / max(1, index + 2 - _SURE_FRAMES)
        hologram.trim(target - excess)
        pattern = on_panel(bench, hologram.codes())
    on_canvas = np.moveaxis(np.indices(bench.view().region.shape), 0, -1) - zero_px - corner
    region = np.asarray(((on_canvas >= 0) & (on_canvas <= size_px)).all(axis=-1))
    return Shape(pattern, sample(canvas, on_canvas).clip(0) * region, region)


def _canvas(field: FarField, powers: NDArray, width_px: float | None) -> NDArray[np.float32]:
    """The picture in camera pixels, with its border."""
    border = round(_BORDER * field.spot_px)
    most_px = min(field.largest_px() - 2 * border, _MOST_WIDTH * field.spot_px)
    width_px = min(_WIDTH * field.spot_px, most_px) if width_px is None else width_px
    if not _LEAST_WIDTH * field.spot_px <= width_px <= most_px:
        raise InputError(
            f"a shape cannot be {width_px:.0f} pixels wide: this bench draws none under "
            f"{_LEAST_WIDTH * field.spot_px:.0f}, and has room beside the zero order for {most_px:.0f}"
        )
    size = [max(1, int(side * width_px / max(powers.shape))) for side in powers.shape[::-1]]
    resized = np.pad(cv2.resize(powers / powers.max(), size, interpolation=cv2.INTER_AREA), border)
    canvas = ndimage.gaussian_filter(resized, _BLUR * field.spot_px, mode="constant")
    return canvas / canvas.max()
