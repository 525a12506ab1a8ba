"""One lab's own optical element, camera driver and scenario."""

import numpy as np
from scipy.ndimage import gaussian_filter

import hil

SEGMENTS, SEGMENT_PX, SPOT = 8, 12, (16, 16)


class GroundGlass(hil.Screen):
    roughness_m: float

    def transmission(self, grid, wavelength_m, rng):
        height = gaussian_filter(rng.standard_normal(grid.shape), 5)
        return np.exp(1j * np.pi * height / height.std() * self.roughness_m / wavelength_m)


class AcmeCamera(hil.CameraDriver):
    """The base class arms, crops, bins, counts and keeps deadlines."""

    def _open(self):
        import acme_sdk

        self._sdk = acme_sdk.Camera()

    def _identify(self):
        return f"Acme {self._sdk.serial}"

    def _set_exposure(self, exposure_s):
        self._sdk.exposure_us = round(exposure_s * 1e6)
        return self._sdk.exposure_us / 1e6

    def _snap(self):
        return self._sdk.grab()

    def _close(self):
        self._sdk = None


ACME = hil.Driver(hil.DriverOptions, {"camera": "lab:AcmeCamera"}, "acme-sdk", "Check its cable.")


@hil.scenario(enhancement=hil.Limit(min=25))
def feedback_focus(bench, options):
    """Step each segment's phase in turn, and keep the one that makes the spot brightest."""

    def frames(phases):
        patterns = [bench.phase_pattern(phase, zoom=SEGMENT_PX) for phase in phases]
        return bench.measure(patterns) / bench.view().exposure_s

    steps, phase = np.arange(4) * np.pi / 2, np.zeros((SEGMENTS, SEGMENTS))
    speckles = frames(bench.rng("speckle").uniform(0, 2 * np.pi, (64, SEGMENTS, SEGMENTS)))
    for row, column in 2 * list(np.ndindex(phase.shape)):
        if column == 0:
            hil.auto_expose(bench, [bench.phase_pattern(phase, zoom=SEGMENT_PX)], fill=0.2)
        trials = np.repeat(phase[None], len(steps), axis=0)
        trials[:, row, column] = steps
        phase[row, column] = np.angle(frames(trials)[:, *SPOT] @ np.exp(1j * steps))
    (focus,) = frames([phase])
    pictures = hil.Images("Before and after", [("speckle", speckles[0]), ("focus", focus)])
    return hil.Outcome({"enhancement": focus[SPOT] / speckles[:, *SPOT].mean()}, [pictures])
