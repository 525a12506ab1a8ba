"""A known pattern, shown again and again. If its frame changes, the bench has."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hil.bench.guards.diagnosis import blank, change, check_greys, diagnose, frozen_error
from hil.bench.patterns import Pattern, SlmPattern, Step
from hil.bench.state import View

if TYPE_CHECKING:
    from hil.bench.bench import Bench

CHECK_EVERY_FRAMES = 256


@dataclass
class Watch:
    camera: str
    view: View
    dark: NDArray[np.float32]
    patterns: dict[str, Pattern]
    frame: NDArray[np.float32]
    flat_frames: dict[str, NDArray[np.float32]]
    """For each SLM, the frame with that SLM at code 0, which no lookup table or scaling changes."""
    noise: float = 0.0


class Sentinel:
    def __init__(self, bench: "Bench") -> None:
        self._bench = bench
        self.watching: Watch | None = None
        self._checked_at = 0

    def watch(self, step: Step, camera: str | None = None) -> None:
        """From now on, compare the bench with how it shows `step` at the camera's present settings.

        Choose a step whose frame is bright and finely structured, and that uses many codes and greys.
        """
        bench = self._bench
        if not bench.file.acquisition.guards:
            return
        self.check()  # the frames since the last check would otherwise go unvouched
        name = bench.name_of("camera", camera)
        dark = bench.dark(name)
        bench.show(step)
        watch = Watch(name, bench.view(name), dark, bench.state.patterns(), dark, {})
        with self._looking(watch):
            first = self._take(watch)
            self._take_flats(watch)
            watch.frame = self._take(watch)
            watch.noise = change(first, watch.frame)
            check_greys(watch, partial(self._take, watch))
        self.watching, self._checked_at = watch, bench.acquirer.frames

    def take_over(self, watch: Watch) -> None:
        """Watch what another bench's sentinel watched, and check it at once."""
        self.watching, self._checked_at = replace(watch, flat_frames=dict(watch.flat_frames)), -1
        self.check()

    def forget(self) -> None:
        self.watching = None

    def accept_drift(self) -> None:
        """Take the bench as it is now for the reference, after a pause in which it was expected to drift."""
        if watch := self.watching:
            with self._looking(watch):
                self._take_flats(watch)
                watch.frame = self._take(watch)

    def check_if_due(self) -> None:
        if self._bench.acquirer.frames - self._checked_at >= CHECK_EVERY_FRAMES:
            self.check()

    def check(self) -> None:
        """Raise a `BenchError` that names the cause if the bench has changed since the last check."""
        bench, watch = self._bench, self.watching
        if watch is None or bench.acquirer.frames == self._checked_at:
            return
        with self._looking(watch):
            old_flats = dict(watch.flat_frames)
            self._take_flats(watch)
            frame = self._take(watch)
            tolerance = bench.file.acquisition.max_change + 1.5 * watch.noise
            if change(watch.frame, frame) > tolerance:
                self.watching = None
                raise diagnose(bench, watch, frame, old_flats, tolerance, partial(self._take, watch))
            if change(watch.frame, frame) > 1.5 * watch.noise:  # wrong timing can hide within the tolerance
                check_greys(watch, partial(self._take, watch))
            for name, old in old_flats.items():
                if change(frame, watch.flat_frames[name]) < tolerance < change(frame, old) / 2:
                    self.watching = None
                    raise frozen_error(name, "it stays at the sentinel's pattern")
            watch.frame = frame  # slow drift is no fault
        self._checked_at = bench.acquirer.frames

    @contextmanager
    def _looking(self, watch: Watch) -> Iterator[None]:
        bench, view = self._bench, watch.view
        with (
            bench.acquirer.keeping_patterns(),
            bench.keeping_view(watch.camera),
            bench.lighting.reference(False),
        ):
            bench.set_view(watch.camera, region=view.region, binning=view.binning, exposure_s=view.exposure_s)
            yield

    def _take(self, watch: Watch, **changes: Pattern) -> NDArray[np.float32]:
        step = list((watch.patterns | changes).values())
        return self._bench.snap([step], watch.camera).pixels[0] - watch.dark

    def _take_flats(self, watch: Watch) -> None:
        """Leaves every SLM flat, so that the next frame tests the settling of each."""
        flats = {name: blank(each) for name, each in watch.patterns.items() if isinstance(each, SlmPattern)}
        for name, flat in flats.items():
            watch.flat_frames[name] = self._take(watch, **{name: flat})
        self._bench.show(list(flats.values()))
