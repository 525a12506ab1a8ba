"""Frames that no guard judges: the dark frame, and a few lit ones."""

from collections.abc import Iterable

import numpy as np

from hil.bench.acquisition import Acquirer
from hil.bench.darkness import Darkness
from hil.bench.lighting import Lighting
from hil.bench.patterns import Step
from hil.bench.views import View, Views
from hil_devices.contracts import Frames

_DARK_FRAMES = 4
_KEPT_DARKS = 8
_NOISY_PIXELS = 32  # that differ between two dark frames, if the camera has noise


class Snapshots:
    def __init__(self, views: Views, acquirer: Acquirer, lighting: Lighting) -> None:
        self._views, self._acquirer, self._lighting = views, acquirer, lighting
        self.darks: dict[tuple[str, View], Darkness] = {}

    def dark(self, camera: str) -> Darkness:
        """At the camera's present settings, measured when first needed."""
        key = camera, self._views.get(camera)
        if key not in self.darks:
            with self._lighting.darkened():
                frames = Frames.join(self._acquirer.blocks([()] * _DARK_FRAMES, camera))
            if np.count_nonzero(frames.pixels[0] != frames.pixels[-1]) > _NOISY_PIXELS:
                self._acquirer.transport.noisy.add(camera)
            if len(self.darks) >= _KEPT_DARKS:
                del self.darks[next(iter(self.darks))]
            self.darks[key] = Darkness.of(camera, frames)
        return self.darks[key]

    def lit(self, steps: Iterable[Step], camera: str, settle_s: float | None = None) -> Frames:
        self._views.get(camera)
        self._lighting.on()
        return Frames.join(self._acquirer.blocks(steps, camera, settle_s))
