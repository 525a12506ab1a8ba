"""Frames that no guard judges: the dark frame, and a few lit ones."""

from collections.abc import Iterable

import numpy as np

from hil.bench.acquisition import Acquirer
from hil.bench.darkness import Darkness
from hil.bench.inferred_dark import infer_dark
from hil.bench.lighting import Lighting
from hil.bench.patterns import Step
from hil.bench.sending import Sender
from hil.bench.views import View, Views
from hil.benchfile import BenchFile
from hil_devices.contracts import Frames

_DARK_FRAMES = 4
_KEPT_DARKS = 8
_NOISY_PIXELS = 32  # that differ between two dark frames, if the camera has noise
_NOISY_COUNTS = 0.4  # rms; less may be only faint light at the edge of a count


class Snapshots:
    def __init__(
        self, file: BenchFile, views: Views, sender: Sender, acquirer: Acquirer, lighting: Lighting
    ) -> None:
        self._file, self._sender = file, sender
        self._views, self._acquirer, self._lighting = views, acquirer, lighting
        self.darks: dict[tuple[str, View], Darkness] = {}

    def dark(self, camera: str) -> Darkness:
        """At the camera's present settings, measured when first needed."""
        key = camera, self._views.get(camera)
        if key not in self.darks:
            dark = self._measured(camera) if self._lighting.can_darken(camera) else self._inferred(camera)
            if len(self.darks) >= _KEPT_DARKS:
                del self.darks[next(iter(self.darks))]
            self.darks[key] = dark
        return self.darks[key]

    def _measured(self, camera: str) -> Darkness:
        with self._lighting.darkened():
            frames = Frames.join(self._acquirer.blocks([()] * _DARK_FRAMES, camera))
        if np.count_nonzero(frames.pixels[0] != frames.pixels[-1]) > _NOISY_PIXELS:
            self._acquirer.transport.noisy.add(camera)
        return Darkness.of(camera, frames)

    def _inferred(self, camera: str) -> Darkness:
        with self._sender.restoring(), self._lighting.reference(False):
            dark = infer_dark(self._file, self._views, camera, lambda steps: self.lit(steps, camera))
        self._sender.settle()
        if dark.noise > _NOISY_COUNTS and dark.mean.size > _NOISY_PIXELS:
            self._acquirer.transport.noisy.add(camera)
        return dark

    def lit(self, steps: Iterable[Step], camera: str, settle_s: float | None = None) -> Frames:
        self._views.get(camera)
        self._lighting.on()
        return Frames.join(self._acquirer.blocks(steps, camera, settle_s))
