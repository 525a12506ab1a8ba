"""A bench as slmsuite's `SLM` and `Camera`, so that its calibrations and feedback run on any target."""

import numpy as np
from numpy.typing import NDArray
from slmsuite.hardware.cameras.camera import Camera as BaseCamera
from slmsuite.hardware.slms.slm import SLM

from hil.bench.bench import Bench
from hil.bench.patterns import SlmPattern
from hil_devices.checks import check_region
from hil_devices.codecs import TAU
from hil_devices.contracts import Codes, Region
from hil_devices.errors import InputError

_UM = 1e-6


class Slm(SLM):
    """A panel that shows slmsuite's own codes, at the panel's bit depth.

    slmsuite's codes fall as its phase rises, so its phase is the negative of `bench.phase_pattern`'s. It
    takes the response to be linear over one turn until it is given a table. No flatness correction is added.

    Args:
        region: The part of the panel that slmsuite sees. By default, all of it.
        bench_gamma: Give slmsuite the gamma table that the bench has now.
    """

    def __init__(
        self, bench: Bench, region: Region | None = None, slm: str | None = None, *, bench_gamma: bool = False
    ) -> None:
        name = bench.name_of("slm", slm)
        spec = bench.devices[name].spec
        self._bench, self._device = bench, name
        self._region = Region(*(region or (0, 0, *spec.shape)))
        check_region(name, self._region, spec.shape)
        super().__init__(
            self._region.shape[::-1],
            bitdepth=spec.bits,
            name=name,
            wav_um=bench.file.wavelength_m / _UM,
            pitch_um=spec.pitch_m / _UM,
            settle_time_s=0,  # the bench waits, on its own clock
            gpu=False,
        )
        if bench_gamma:
            self.set_gamma(bench.gamma[name].phase_rad / TAU)

    def _set_phase_hw(self, display: Codes) -> None:
        self._bench.show(SlmPattern(display, self._region, self._device))

    def close(self) -> None:
        """Does nothing: the bench owns the panel."""


class Camera(BaseCamera):
    """Raw counts, with the black level in them. Like `bench.snap`'s, they may be dark or saturated.

    The exposure, the window and the binning are the bench's own settings.
    """

    def __init__(self, bench: Bench, camera: str | None = None) -> None:
        name = bench.name_of("camera", camera)
        spec = bench.devices[name].spec
        self._bench, self._device = bench, name
        super().__init__(
            spec.shape[::-1],
            bitdepth=spec.bits,
            pitch_um=spec.pitch_m / _UM,
            name=name,
            exposure_bounds_s=spec.exposure_range_s,
            capture_attempts=1,  # the bench has already retried whatever is safe to retry
        )

    def _get_dtype(self, test_data: object = None) -> np.dtype:
        # slmsuite would take a frame to find out, which turns the laser on.
        return np.dtype(np.uint16)

    def _get_image_hw(self, timeout_s: float) -> NDArray[np.uint16]:
        return self._bench.snap([()], self._device).pixels[0]

    def flush(self, timeout_s: float = 1) -> None:
        """Takes no frames: each one is triggered when it is asked for, so none is stale."""

    def _get_exposure_hw(self) -> float:
        return self._bench.view(self._device).exposure_s

    def _set_exposure_hw(self, exposure_s: float) -> None:
        self._bench.set_view(self._device, exposure_s=float(exposure_s))

    def _get_woi_hw(self) -> tuple[int, int, int, int]:
        region = self._bench.view(self._device).region
        return region.left, region.width, region.top, region.height

    def _set_woi_hw(self, woi: tuple[int, int, int, int]) -> None:
        left, width, top, height = map(int, woi)
        self._bench.set_view(self._device, region=Region(top, left, height, width))

    def _get_binning_hw(self) -> tuple[int, int]:
        binning = self._bench.view(self._device).binning
        return binning, binning

    def _set_binning_hw(self, binning: tuple[int, int]) -> None:
        across, down = map(int, binning)
        if across != down:
            raise InputError(f"{self._device} bins squares of pixels, not {across}×{down}")
        self._bench.set_view(self._device, binning=across)

    @staticmethod
    def info(verbose: bool = True) -> list[str]:
        """No cameras: nothing is searched for, since the bench file names them."""
        return []

    def close(self) -> None:
        """Does nothing: the bench owns the camera."""
