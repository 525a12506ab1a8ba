"""The acquisition loop: show, wait until settled, trigger, read."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TypeVar

import numpy as np

from hil.bench.darkness import Darkness
from hil.bench.dips import DipCheck
from hil.bench.events import log
from hil.bench.patterns import (
    Change,
    Command,
    DmdPattern,
    Step,
    target_of,
)
from hil.bench.sending import FixedStep, Sender
from hil.bench.state import BenchState
from hil.bench.transport import TransientError, TransportCheck
from hil.bench.views import Views
from hil_devices.contracts import Frames
from hil_devices.errors import BenchError, DeviceTimeoutError, InputError

Value = TypeVar("Value")

BLOCK_FRAMES = 256
BLOCK_BYTES = 2**26
_CLOCK_SLACK_S = 1e-3  # by which a frame may seem to begin before its trigger
_CUT_SHARE = 0.005  # of an exposure, that may be a part of a DMD's period
_REST_MARGIN_S = 1e-3  # after a detector's read-out, before the next trigger by cable


class Acquirer:
    """Frames come in blocks. A block is the unit of checks and retries; a chunk only that of reads."""

    def __init__(self, state: BenchState, views: Views, sender: Sender) -> None:
        self._state, self._views, self._sender = state, views, sender
        self._settings, self._clock = state.file.acquisition, state.clock
        self.transport, self.dips = TransportCheck(), DipCheck(state, views)
        self.retries: list[str] = []
        self.frames = 0
        self.digest = hashlib.sha256()

    def blocks(self, steps: Iterable[Step], camera: str, settle_s: float | None = None) -> Iterator[Frames]:
        return (self.take(block, camera, settle_s) for block in self.split(steps, camera))

    def split(self, steps: Iterable[Step], camera: str) -> Iterator[Iterator[FixedStep]]:
        """The steps in blocks, each of which must be taken before the next is asked for."""
        fixed = self._fixed_steps([steps] if isinstance(steps, Change) else steps)
        for first in fixed:
            frame_bytes = 2 * math.prod(self._views.get(camera).region.shape)
            step_bytes = sum(change.pixels.nbytes for change in first if not isinstance(change, Command))
            size = min(BLOCK_FRAMES, max(1, BLOCK_BYTES // (frame_bytes + step_bytes)))
            yield chain([first], islice(fixed, size - 1))

    def _fixed_steps(self, steps: Iterable[Step]) -> Iterator[FixedStep]:
        changes, before = self._state.changes, None
        for step in steps:
            if before not in (None, changes.total()):  # before its first step, a generator may set things up
                raise InputError(
                    "a generator of steps changed a device. It runs during the frame before, and not again "
                    "for a retry: yield a hil.Command in place of calling the device"
                )
            yield self._sender.fix(step)
            before = changes.total()

    def take(
        self,
        steps: Iterator[FixedStep],
        camera: str,
        settle_s: float | None = None,
        dark: Darkness | None = None,
    ) -> Frames:
        """One block's frames, taken again after a transient fault. With `dark`, a dip in the light is one."""
        sender = self._sender
        before, taken, sender.lasting = sender.present(), list[FixedStep](), None

        def replayable() -> Iterator[FixedStep]:
            yield from tuple(taken)
            for step in steps:
                taken.append(step)
                yield step

        def retake(doubtful: list[FixedStep]) -> Frames:
            with sender.restoring():
                return self.take(iter(doubtful), camera)

        for attempt in range(self._settings.retries + 1):
            try:
                if attempt:
                    sender.restore(before)
                frames = Frames.join(self._take(replayable(), camera, settle_s))
                if self._settings.guards:
                    self.transport.check(frames, camera)
                if attempt == self._settings.retries:  # the change has lasted, so other guards must name it
                    self.dips.forget()
                if dark and not sender.lasting:
                    self.dips.check(frames, [sender.changeable(before), *taken], camera, dark, retake)
                break
            except (TransientError, DeviceTimeoutError) as error:
                if sender.lasting:
                    moved = ".".join(target_of(sender.lasting))
                    raise type(error)(f"{error} (not retried, since {moved} cannot be repeated)") from None
                if attempt == self._settings.retries:
                    raise type(error)(f"{error} (still so after {attempt} retries)") from None
                self.note_retry(error)
        self.frames += len(frames)
        self.digest.update(np.ascontiguousarray(frames.pixels, "<u2").data)
        return frames

    def ask(self, query: Callable[[], Value]) -> Value:
        """Ask an instrument, again if its reply is late."""
        for _ in range(self._settings.retries):
            try:
                return query()
            except DeviceTimeoutError as error:
                self.note_retry(error)
        return query()

    def note_retry(self, error: BenchError) -> None:
        self.retries.append(f"after frame {self.frames}: {error}")
        log.warning("retry", frame=self.frames, cause=str(error))

    def _take(self, steps: Iterator[FixedStep], camera: str, settle_s: float | None) -> list[Frames]:
        pacer = self._state.file.devices[camera].setup.triggered_by
        if pacer and settle_s is None and hasattr(self._state.devices[pacer], "play"):
            listed = list(steps)
            if sequence := self._as_sequence(listed, pacer, camera):
                return self._play(sequence, pacer, camera)
            steps = iter(listed)
        return self._step(steps, camera, settle_s)

    def _step(self, steps: Iterator[FixedStep], name: str, settle_s: float | None) -> list[Frames]:
        camera = self._state.devices[name]
        exposure_s = self._views.get(name).exposure_s
        timeout_s = exposure_s + self._settings.timeout_s
        camera.arm()
        chunks, triggered_s = [], []
        step = next(steps, None)
        while step is not None:
            self._sender.send(step)
            self._check_periods(name, exposure_s)
            self._sender.settle(settle_s)
            triggered_s.append(self._clock.now())
            camera.trigger()
            step = next(steps, None)  # prepared while the camera exposes
            camera.wait(timeout_s)
            if step is None or len(triggered_s) == self._settings.chunk:
                chunks.append(camera.read(len(triggered_s), timeout_s))
                if (
                    self._settings.guards
                    and (early_s := max(triggered_s - chunks[-1].times_s)) > _CLOCK_SLACK_S
                ):
                    raise TransientError(
                        f"{name}: a stale frame, exposed {early_s * 1e3:.0f} ms before its trigger; "
                        "turn off the camera's free-running mode"
                    )
                triggered_s = []
        return chunks

    def _check_periods(self, camera: str, exposure_s: float) -> None:
        for dmd, showing in self._state.showing.items():
            pattern, period_s = showing.pattern, showing.period_s
            if (
                isinstance(pattern, DmdPattern)
                and len(pattern.planes) > 1
                and self._settings.guards
                and abs(math.remainder(exposure_s, period_s)) > _CUT_SHARE * exposure_s
            ):
                raise InputError(
                    f"{camera}: an exposure of {exposure_s:g} s cuts the {period_s:g} s period of {dmd}'s "
                    "planes and would see wrong greys; use a whole number of periods"
                )

    def _as_sequence(self, steps: Sequence[FixedStep], pacer: str, camera: str) -> list[DmdPattern]:
        """The steps as a hardware sequence, if each is one exposure of that DMD alone."""
        alone = [step[0] for step in steps if len(step) == 1]
        sequence = [each for each in alone if isinstance(each, DmdPattern) and each.device == pacer]
        if len(sequence) != len(steps) or len({(p.region, tuple(p.durations_s)) for p in sequence}) > 1:
            return []
        fits = math.isclose(sum(sequence[0].durations_s), self._views.get(camera).exposure_s, rel_tol=0.002)
        return sequence if fits and len(sequence) > 1 else []

    def _play(self, sequence: Sequence[DmdPattern], pacer: str, name: str) -> list[Frames]:
        dmd, camera, view = self._state.devices[pacer], self._state.devices[name], self._views.get(name)
        first = sequence[0]
        rest_s = view.region.height * view.binning * getattr(camera.spec, "line_time_s", 0.0) + _REST_MARGIN_S
        size = max(1, min(self._settings.chunk, dmd.spec.max_planes // len(first.planes)))
        self._sender.settle()
        camera.arm(external=True)
        chunks = []
        for start in range(0, len(sequence), size):
            planes = np.stack([pattern.planes for pattern in sequence[start : start + size]])
            dmd.play(planes, first.durations_s, first.region, rest_s)
            chunks.append(camera.read(len(planes), view.exposure_s + self._settings.timeout_s))
        self._sender.send(sequence[-1:])  # a sequence ends dark, but a panel keeps its last pattern
        return chunks
