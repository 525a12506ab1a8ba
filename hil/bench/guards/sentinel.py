"""A known pattern, shown again and again. If its frame changes, the bench has."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from hil.bench.acquisition import Acquirer
from hil.bench.darkness import Darkness
from hil.bench.guards.diagnosis import Watch, blank, change, check_greys, diagnose, frozen_error
from hil.bench.guards.levels import darkness_error
from hil.bench.lighting import Lighting
from hil.bench.patterns import Pattern, SlmPattern, Step
from hil.bench.sending import Sender
from hil.bench.snapshots import Snapshots
from hil.bench.state import BenchState
from hil.bench.views import Views
from hil_devices.contracts import Frames

CHECK_EVERY_FRAMES = 256
_NOISE_FACTOR = 1.5  # times the change between two frames in a row, up to which a change is only noise


class Sentinel:
    def __init__(
        self,
        state: BenchState,
        views: Views,
        sender: Sender,
        acquirer: Acquirer,
        lighting: Lighting,
        snapshots: Snapshots,
    ) -> None:
        self._state, self._views, self._acquirer = state, views, acquirer
        self._sender, self._lighting, self._snapshots = sender, lighting, snapshots
        self.watching: Watch | None = None
        self.checked_at = 0

    def watch(self, step: Step, camera: str | None = None, noise: float = 0.0) -> None:
        """From now on, compare the bench with how it shows `step` at the camera's present settings.

        Choose a step whose frame is bright and finely structured, and that uses many codes and greys.

        Args:
            noise: The `change` that the panel's flicker is known to give, which two frames could miss.
        """
        if not self._state.file.acquisition.guards:
            return
        self.check()  # the old sentinel must first cover the frames taken since its last check
        name = self._state.file.detector(camera)
        dark = self._snapshots.dark(name).mean
        self._show(step)
        watch = Watch(
            name,
            self._views.get(name),
            dark,
            self._state.patterns(),
            dark,
            {},
            [*self._state.settings.values()],
        )
        with self._looking(watch):
            first = self._take(watch)
            self._take_flats(watch)
            watch.frame = self._take(watch)
            watch.noise = max(change(first, watch.frame), noise / _NOISE_FACTOR)
            check_greys(watch, partial(self._take, watch))
        self.watching, self.checked_at = watch, self._acquirer.frames

    def take_over(self, watch: Watch) -> None:
        """Watch what another bench's sentinel watched, and check it at once."""
        self.watching, self.checked_at = replace(watch, flat_frames=dict(watch.flat_frames)), -1
        self.check()

    def forget(self) -> None:
        self.watching = None

    def accept_drift(self) -> None:
        """Take the bench as it is now for the reference, after a pause in which it was expected to drift."""
        if watch := self.watching:
            with self._looking(watch):
                self._take_flats(watch)
                watch.frame = self._take(watch)

    def check_after(self, camera: str, frames: Frames, dark: Darkness) -> None:
        """Check the sentinel if that is due, or if a whole block is dark. One dark frame is no fault."""
        is_dark = not any(map(dark.is_lit, frames.pixels[::-1]))
        if is_dark and not self.watching:
            raise darkness_error(self._lighting, camera)
        if is_dark or self._acquirer.frames - self.checked_at >= CHECK_EVERY_FRAMES:
            self.check()

    def check(self) -> None:
        """Raise a `BenchError` that names the cause if the bench has changed since the last check."""
        watch = self.watching
        if watch is None or self._acquirer.frames == self.checked_at:
            return
        with self._looking(watch):
            old_flats = dict(watch.flat_frames)
            self._take_flats(watch)
            frame = self._take(watch)
            tolerance = self._state.file.acquisition.max_change + _NOISE_FACTOR * watch.noise
            if change(watch.frame, frame) > tolerance:
                self.watching = None
                raise diagnose(
                    self._state,
                    self._lighting,
                    watch,
                    frame,
                    old_flats,
                    tolerance,
                    partial(self._take, watch),
                )
            # A DMD's wrong timing can change the frame by less than the tolerance.
            if change(watch.frame, frame) > _NOISE_FACTOR * watch.noise:
                check_greys(watch, partial(self._take, watch))
            for name, old in old_flats.items():
                # A flat pattern used to change the frame and no longer does, so the panel has frozen.
                if change(frame, watch.flat_frames[name]) < tolerance < change(frame, old) / 2:
                    self.watching = None
                    raise frozen_error(name, "it stays at the sentinel's pattern")
            watch.frame = frame  # slow drift is no fault
        self.checked_at = self._acquirer.frames

    @contextmanager
    def _looking(self, watch: Watch) -> Iterator[None]:
        view = watch.view
        with (
            self._sender.restoring(),
            self._views.keeping(watch.camera),
            self._lighting.reference(False),
        ):
            self._views.set(
                watch.camera, region=view.region, binning=view.binning, exposure_s=view.exposure_s
            )
            self._sender.restore(watch.settings)
            yield

    def _take(self, watch: Watch, **changes: Pattern) -> NDArray[np.float32]:
        step = list((watch.patterns | changes).values())
        return self._snapshots.lit([step], watch.camera).pixels[0] - watch.dark

    def _take_flats(self, watch: Watch) -> None:
        """Leaves every SLM at the opposite codes, so that the next frame tests its settling both ways."""
        opposites = []
        for name, pattern in watch.patterns.items():
            if isinstance(pattern, SlmPattern):
                watch.flat_frames[name] = self._take(watch, **{name: blank(pattern)})
                top = 2 ** self._state.devices[name].spec.bits - 1
                opposites.append(replace(pattern, codes=np.min_scalar_type(top).type(top) - pattern.codes))
        self._show(opposites)

    def _show(self, step: Step) -> None:
        self._sender.show(step)
        self._sender.settle()
