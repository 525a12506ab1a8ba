"""A bench as openwfs's `PhaseSLM` and `Detector`, so that its algorithms run unchanged on any target."""

import astropy.units as u
import numpy as np
from numpy.typing import ArrayLike, NDArray
from openwfs.core import Detector, PhaseSLM

from hil.bench.bench import Bench
from hil_devices.contracts import Region
from hil_devices.errors import InputError


class Slm(PhaseSLM):
    """Stretches each pattern over `region`, as openwfs's own SLM does over its panel."""

    def __init__(self, bench: Bench, region: Region, slm: str | None = None) -> None:
        self._bench, self._region, self._name = bench, region, slm
        self._phases = np.zeros((1, 1))

    def set_phases(self, values: ArrayLike, update: bool = True) -> None:
        self._phases = np.array(values, dtype=float, ndmin=2)
        if update:
            self.update()

    def update(self) -> None:
        (height, width), (rows, columns) = self._region.shape, self._phases.shape
        if rows > height or columns > width:
            raise InputError(f"a pattern of {rows}×{columns} segments does not fit in {self._region}")
        stretched = self._phases[
            np.ix_(np.arange(height) * rows // height, np.arange(width) * columns // width)
        ]
        self._bench.show(self._bench.phase_pattern(stretched, self._region, slm=self._name))


class Camera(Detector):
    """Guarded, dark-subtracted frames of the camera's present window."""

    def __init__(self, bench: Bench, camera: str | None = None) -> None:
        self._bench, self._name = bench, camera
        # The bench does the waiting, and its devices must be called from one thread.
        super().__init__(
            data_shape=None, pixel_size=None, duration=0 * u.ms, latency=0 * u.ms, multi_threaded=False
        )

    @property
    def data_shape(self) -> tuple[int, int]:
        return self._bench.view(self._name).region.shape

    def _fetch(self) -> NDArray[np.float32]:
        return self._bench.measure([()], self._name)[0]
