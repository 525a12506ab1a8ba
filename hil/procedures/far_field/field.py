"""A calibrated far field: its model, its sizes on the camera, and the room that it has for light."""

import numpy as np
from numpy.typing import NDArray

from hil.bench.bench import Bench
from hil.bench.facts import Flicker
from hil.bench.patterns import SlmPattern
from hil.benchfile.footprint import far_field_lacks
from hil.calibrate.exposure import auto_expose
from hil.calibrate.faint_light import measure_with_faint_light
from hil.calibrate.far_field.fitted import fitted_model
from hil.calibrate.far_field.looking import flat, full_window, look_at, take
from hil_devices.errors import InputError
from hil_models.holograms.sizes import spot_radius, zero_order_radius

_FILL = 0.7
_STEEPEST = 0.45  # cycles a pixel; at 0.5 a grating's two orders are alike
_ZERO_ORDER_RADII = 3  # of the window that holds all of a flat panel's light


class FarField:
    """Places [..., axis] are in camera pixels from the zero order. Making one calibrates if need be."""

    def __init__(self, bench: Bench) -> None:
        if lacks := far_field_lacks(bench.file):
            raise InputError(f"{bench.file.name!r} is not a far-field bench, which needs {lacks}")
        self.bench, self.model = bench, fitted_model(bench)
        self.camera = self.model.camera
        self.spot_px = spot_radius(self.model) * self.camera.scale
        self.clear_px = zero_order_radius(self.model) * self.camera.scale + self.spot_px
        """How far from the zero order light must stay."""
        full, steepest_px = (
            np.array(full_window(bench)),
            _STEEPEST / np.abs(np.linalg.inv(self.camera.px_per_cycle)).sum(axis=1).max(),
        )
        before, after = self.camera.zero_px - full[:2], full[:2] + full[2:] - 1 - self.camera.zero_px
        self._room_px = np.minimum(np.stack([before, after]) - 2 * self.spot_px, steepest_px)
        """[side, axis]"""

    def largest_px(self) -> float:
        """The side of the largest square that `beside_zero_order` can place."""
        side, axis = self._roomiest()
        return float(min(self._room_px[side, axis] - self.clear_px, 2 * self._room_px[:, 1 - axis].min()))

    def beside_zero_order(self, size_px: NDArray) -> NDArray[np.float64]:
        """The middle of a rectangle that just clears the zero order, on the side with the most room."""
        side, axis = self._roomiest()
        return np.eye(2)[axis] * (2 * side - 1) * (self.clear_px + size_px[axis] / 2)

    def _roomiest(self) -> tuple[int, int]:
        return divmod(int(self._room_px.argmax()), 2)

    def check_room(self, places_px: NDArray, what: str) -> None:
        """Refuse light on the zero order, or where the panel cannot send it or the camera cannot see it."""
        slack = 1e-6
        outside = ((places_px < -self._room_px[0] - slack) | (places_px > self._room_px[1] + slack)).any(
            axis=1
        )
        (top, left), (bottom, right) = self._room_px
        for is_bad, why in (
            (
                outside,
                f"this bench reaches rows {-top:.0f} to {bottom:.0f} and columns {-left:.0f} to {right:.0f}",
            ),
            (
                np.hypot(*places_px.T) < self.clear_px - slack,
                f"the zero order reaches {self.clear_px:.1f} pixels",
            ),
        ):
            if is_bad.any():
                row, column = places_px[is_bad.argmax()]
                raise InputError(f"{what} at ({row:.1f}, {column:.1f}) pixels from the zero order: {why}")

    def look(self, places_px: NDArray, pattern: SlmPattern) -> NDArray[np.float64]:
        """Frame some places and expose for a pattern. Returns the zero order's place in the window."""
        bench = self.bench
        corner = look_at(bench, self.camera.zero_px + places_px, 3 * self.spot_px)
        exposure_s = auto_expose(bench, [pattern], fill=_FILL)
        hertz = bench.calibration.require(Flicker, bench.name_of("slm")).frequency_hz
        if hertz and exposure_s * hertz < 0.9:
            bench.notes.append(
                f"The exposure, {exposure_s:.2g} s, is under one period of the panel's flicker, so the "
                "frames vary. Dim the light to average it away."
            )
        return self.camera.zero_px - corner

    def frames(self, pattern: SlmPattern, count: int = 1) -> NDArray[np.float32]:
        return take(self.bench, [pattern] * count)[0]

    def flat_counts_per_s(self) -> float:
        """All the light of a flat panel, against which efficiency is measured."""
        bench = self.bench
        with bench.keeping_view():
            look_at(bench, self.camera.zero_px, _ZERO_ORDER_RADII * self.clear_px)
            exposure_s = auto_expose(bench, [flat(bench)])
            frames = measure_with_faint_light(bench, [flat(bench)] * 2)
        return float(frames.sum(dtype=float)) / len(frames) / exposure_s
