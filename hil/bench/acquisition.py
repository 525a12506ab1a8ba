"""The acquisition loop: show, wait until settled, trigger, read."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import TypeVar

import numpy as np

from hil.bench.darkness import Darkness
from hil.bench.dips import FEWEST_FRAMES, dim_frames, odd_frames
from hil.bench.events import log
from hil.bench.patterns import (
    Change,
    Command,
    DmdPattern,
    Pattern,
    SlmPattern,
    Step,
    changes_of,
    look_alike,
    target_of,
)
from hil.bench.state import BenchState
from hil.bench.views import Views
from hil.benchfile.validation import choose
from hil_devices.contracts import Frames
from hil_devices.errors import BenchError, DeviceError, DeviceTimeoutError, InputError
from hil_sim.layout.parts import Reference

Value = TypeVar("Value")

BLOCK_FRAMES = 256
BLOCK_BYTES = 2**26
_AVERAGING_PIXELS = 256  # with fewer, a frame's total changes with every grain and fringe

_NOT_IN_STEPS = ("show", "play", "set_emission", "set_open")

FixedStep = list[Change]
"""A step whose patterns are our own copies, each with its panel's name."""


class TransientError(BenchError):
    """Frames that cannot be trusted, but may come right if they are taken again."""


class Acquirer:
    """Frames come in blocks. A block is the unit of checks and retries; a chunk only that of reads."""

    def __init__(self, state: BenchState, views: Views, settle_s: Mapping[str, float]) -> None:
        """`settle_s` gives each panel's wait, as calibration keeps it."""
        self._state, self._views, self._settle_s = state, views, settle_s
        self._settings, self._clock = state.file.acquisition, state.clock
        self._newest: dict[str, np.ndarray] = {}
        self._brightest: dict[str, tuple[object, FixedStep, float]] = {}
        """For each camera's last block: the bench's settings, the brightest step, and its total."""
        self._lasting: Command | None = None
        """An action in the present block that must not be repeated, such as a relative move."""
        self.stepped: set[tuple[str, str]] = set()
        """The settings that steps have changed."""
        self.after_command: Callable[[str], None] = lambda device: None
        """Waits until a device has followed a step's command."""
        self.noisy: set[str] = set()
        """The cameras known to have noise, whose frames therefore never repeat."""
        self.retries: list[str] = []
        self.frames = 0
        self.digest = hashlib.sha256()

    def panel_of(self, pattern: Pattern) -> str:
        return self._state.file.name_of("slm" if isinstance(pattern, SlmPattern) else "dmd", pattern.device)

    def fix(self, step: Step) -> FixedStep:
        """Take a step's pixels as they are now."""
        return [
            self._allowed(change) if isinstance(change, Command) else change.fixed(self.panel_of(change))
            for change in changes_of(step)
        ]

    def _allowed(self, command: Command) -> Command:
        marks = choose(self._state.marks, command.device, "a command's device")
        mark = choose(marks, command.method, f"{command.device}: the method")
        if (
            command.method in _NOT_IN_STEPS
            or command.device in self._state.file.detectors
            or mark.role == "reading"
        ):
            raise InputError(
                f"{command.device}.{command.method} cannot be part of a step. Use a pattern for a panel, "
                "bench.set_view for a detector, and bench.lighting for the light"
            )
        return command

    def show(self, step: Step) -> None:
        self._send(self.fix(step))

    def _send(self, step: Iterable[Change]) -> None:
        """Give a step's commands, and send those of its patterns that are not up already."""
        for change in step:
            device, method = target = target_of(change)
            if isinstance(change, Command):
                if self._state.marks[device][method].lasts:
                    self._lasting = change
                else:
                    self.stepped.add(target)
                getattr(self._state.devices[device], method)(*change.arguments, **change.keywords)
                self.after_command(device)
            elif (showing := self._state.showing.get(device)) is None or not look_alike(
                showing.pattern, change
            ):
                self._state.send(device, change)

    def present(self) -> FixedStep:
        """The step that leads back to the bench as it is now."""
        return [*self._state.patterns().values(), *self._state.settings.values()]

    def restore(self, present: Iterable[Change]) -> None:
        """Go back to an earlier `present`, as far as steps can have changed it."""
        self._send(self._changeable(present))

    def _changeable(self, changes: Iterable[Change]) -> FixedStep:
        return [each for each in changes if not isinstance(each, Command) or target_of(each) in self.stepped]

    def settle(self, wait_s: float | None = None) -> None:
        """Let each panel have its own wait since its last pattern, or else `wait_s`."""
        settled_s = [
            showing.sent_s + (self._settle_s[name] if wait_s is None else wait_s)
            for name, showing in self._state.showing.items()
        ]
        self._clock.sleep(max(settled_s, default=0.0) - self._clock.now())

    @contextmanager
    def restoring(self) -> Iterator[None]:
        """Put back afterwards what the panels show now, and any setting that a step changes."""
        before = self.present()
        try:
            yield
        except BenchError:
            with suppress(DeviceError):
                self.restore(before)
            raise
        self.restore(before)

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
            yield self.fix(step)
            before = changes.total()

    def take(
        self,
        steps: Iterator[FixedStep],
        camera: str,
        settle_s: float | None = None,
        dark: Darkness | None = None,
    ) -> Frames:
        """One block's frames, taken again after a transient fault. With `dark`, a dip in the light is one."""
        before, taken, self._lasting = self.present(), list[FixedStep](), None

        def replayable() -> Iterator[FixedStep]:
            yield from tuple(taken)
            for step in steps:
                taken.append(step)
                yield step

        for attempt in range(self._settings.retries + 1):
            try:
                if attempt:
                    self.restore(before)
                frames = self._checked(self._take(replayable(), camera, settle_s), camera)
                if attempt == self._settings.retries:  # the change has lasted, so other guards must name it
                    self._brightest.pop(camera, None)
                if dark and not self._lasting:
                    self._confirm_totals(frames, [self._changeable(before), *taken], camera, dark)
                break
            except (TransientError, DeviceTimeoutError) as error:
                if self._lasting:
                    moved = ".".join(target_of(self._lasting))
                    raise type(error)(f"{error} (not retried, since {moved} cannot be repeated)") from None
                if attempt == self._settings.retries:
                    raise type(error)(f"{error} (still so after {attempt} retries)") from None
                self.note_retry(error)
        self.frames += len(frames)
        self.digest.update(np.ascontiguousarray(frames.pixels, "<u2").data)
        return frames

    def _confirm_totals(self, frames: Frames, history: list[FixedStep], camera: str, dark: Darkness) -> None:
        """`history` is what was up before the block, and then each of its steps."""

        def whole_step(index: int) -> FixedStep:
            """A step leaves out what stays as it was."""
            if index == len(frames):
                return earlier_step
            return list({target_of(change): change for change in chain(*history[: index + 2])}.values())

        state, totals, is_small = self._state, dark.totals(frames.pixels), dark.mean.size < _AVERAGING_PIXELS
        if is_small and any(
            state.passes_light(arm.shutter) for arm in state.file.parts_of(Reference).values()
        ):
            return  # the arm's phase drifts, and moves the few fringes
        others = {
            name: count for name, count in state.changes.items() if name not in (camera, *state.showing)
        }
        settings, brightest = (self._views.get(camera), others), int(totals.argmax())
        noise = dark.faintest * math.sqrt(dark.mean.size)
        if len(frames) >= FEWEST_FRAMES:
            allowed = odd_frames(totals, noise)
        elif is_small:
            return
        else:
            then, earlier_step, earlier_total = self._brightest.get(camera, (None, [], 0.0))
            totals = np.append(totals, earlier_total) if then == settings else totals
            allowed = dim_frames(totals, len(frames), noise)
        if allowed:
            with self.restoring():
                again = dark.totals(self.take(map(whole_step, allowed), camera).pixels)
            for (index, change), total in zip(allowed.items(), again, strict=True):
                if abs(total - totals[index]) > change:
                    raise TransientError(
                        f"{camera}: the light dimmed or flared: one pattern gave {totals[index]:.3g} counts "
                        f"in all, and then {total:.3g}; look for something that crosses the beam"
                    )
        self._brightest[camera] = settings, whole_step(brightest), totals[brightest]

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
            self._send(step)
            self._check_periods(name, exposure_s)
            self.settle(settle_s)
            triggered_s.append(self._clock.now())
            camera.trigger()
            step = next(steps, None)  # prepared while the camera exposes
            camera.wait(timeout_s)
            if step is None or len(triggered_s) == self._settings.chunk:
                chunks.append(camera.read(len(triggered_s), timeout_s))
                if self._settings.guards and (early_s := max(triggered_s - chunks[-1].times_s)) > 1e-3:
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
                and abs(math.remainder(exposure_s, period_s)) > exposure_s / 200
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
        rest_s = view.region.height * view.binning * getattr(camera.spec, "line_time_s", 0.0) + 1e-3
        size = max(1, min(self._settings.chunk, dmd.spec.max_planes // len(first.planes)))
        self.settle()
        camera.arm(external=True)
        chunks = []
        for start in range(0, len(sequence), size):
            planes = np.stack([pattern.planes for pattern in sequence[start : start + size]])
            dmd.play(planes, first.durations_s, first.region, rest_s)
            chunks.append(camera.read(len(planes), view.exposure_s + self._settings.timeout_s))
        self._send(sequence[-1:])  # a sequence ends dark, but a panel keeps its last pattern
        return chunks

    def _checked(self, chunks: Sequence[Frames], camera: str) -> Frames:
        frames = Frames.join(chunks)
        pixels, counters, bits = frames.pixels, frames.counters, frames.bits
        if not self._settings.guards:
            return frames
        if len(gaps := np.flatnonzero(counters != np.arange(len(counters)))):
            raise TransientError(
                f"{camera}: a dropped frame: number {counters[gaps[0]]} came in place of {gaps[0]}; "
                "check its cable and the port's bandwidth"
            )
        if (top := int(pixels.max())) >= 2**bits:
            raise BenchError(
                f"{camera}: a pixel reads {top}, more than {bits} bits can hold, so its pixels are "
                "left-aligned or packed; choose a right-aligned pixel format"
            )
        if camera in self.noisy:
            for previous, frame in zip([self._newest.get(camera), *pixels], pixels, strict=False):
                if previous is not None and _repeats(previous, frame, bits):
                    raise TransientError(
                        f"{camera}: a stale frame, identical to the one before it, noise and all; "
                        "its driver is reusing a buffer or holding a frame in its queue"
                    )
        self._newest[camera] = pixels[-1].copy()
        return frames


def _repeats(previous: np.ndarray, frame: np.ndarray, bits: int) -> bool:
    middle = len(frame) // 2
    if previous.shape != frame.shape or not np.array_equal(previous[middle], frame[middle]):
        return False
    # Clipped pixels have no noise to tell two frames apart.
    return np.array_equal(previous, frame) and int(((frame > 0) & (frame < 2**bits - 1)).sum()) > 64
