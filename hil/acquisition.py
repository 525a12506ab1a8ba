"""The acquisition loop: show, wait until settled, trigger, read."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING

import numpy as np

from devices.contracts import Frames, Region, Sequencer
from devices.errors import BenchError, DeviceTimeoutError, InputError
from hil.events import log
from hil.patterns import DmdPattern, Pattern, SlmPattern, Step, patterns_of

if TYPE_CHECKING:
    from hil.bench import Bench

BLOCK_FRAMES = 256
BLOCK_BYTES = 2**26


class TransientError(BenchError):
    """Frames that cannot be trusted, but may come right if they are taken again."""


@dataclass(frozen=True)
class View:
    """A camera's settings, as it applied them."""

    region: Region
    binning: int
    exposure_s: float


class Acquirer:
    """Frames come in blocks. A block is the unit of checks and retries; a chunk only that of reads."""

    def __init__(self, bench: "Bench") -> None:
        self._bench = bench
        self._settings = bench.file.acquisition
        self.shown: dict[str, Pattern] = {}
        self._periods_s: dict[str, float] = {}
        self._settled_at_s = 0.0
        self._newest: dict[str, np.ndarray] = {}
        self.noisy: set[str] = set()
        """The cameras known to have noise, whose frames therefore never repeat."""
        self.retries: list[str] = []
        self.frames = 0
        self.digest = hashlib.sha256()

    def panel_of(self, pattern: Pattern) -> str:
        return self._bench.name_of("slm" if isinstance(pattern, SlmPattern) else "dmd", pattern.device)

    def show(self, step: Step, settle_s: float | None = None) -> None:
        """Send the patterns that are not up already, and note when they will have settled."""
        bench = self._bench
        for pattern in patterns_of(step):
            name = self.panel_of(pattern)
            if self.shown.get(name) is pattern:
                continue
            self.shown.pop(name, None)
            if isinstance(pattern, SlmPattern):
                bench.devices[name].show(pattern.codes, pattern.region)
            else:
                applied_s = bench.devices[name].show(pattern.planes, pattern.durations_s, pattern.region)
                self._periods_s[name] = sum(applied_s) if len(applied_s) > 1 else 0.0
            self.shown[name] = pattern
            wait_s = bench.settle_s[name] if settle_s is None else settle_s
            self._settled_at_s = max(self._settled_at_s, bench.clock.now() + wait_s)

    def settle(self) -> None:
        self._bench.clock.sleep(self._settled_at_s - self._bench.clock.now())

    def blocks(self, steps: Iterable[Step], camera: str, settle_s: float | None = None) -> Iterator[Frames]:
        steps = iter([steps] if isinstance(steps, SlmPattern | DmdPattern) else steps)
        frame_bytes = 2 * math.prod(self._bench.views[camera].region.shape)
        for first in steps:
            step_bytes = sum(
                (p.codes if isinstance(p, SlmPattern) else p.planes).nbytes for p in patterns_of(first)
            )
            size = min(BLOCK_FRAMES, max(1, BLOCK_BYTES // (frame_bytes + step_bytes)))
            frames = self._with_retries(chain([first], islice(steps, size - 1)), camera, settle_s)
            self.frames += len(frames)
            self.digest.update(np.ascontiguousarray(frames.pixels, "<u2").data)
            yield frames

    def _with_retries(self, steps: Iterator[Step], camera: str, settle_s: float | None) -> Frames:
        before, taken = list(self.shown.values()), list[Step]()

        def replayable() -> Iterator[Step]:
            yield from tuple(taken)
            for step in steps:
                taken.append(step)
                yield step

        for attempt in range(self._settings.retries + 1):
            try:
                return self._checked(self._take(replayable(), camera, settle_s), camera)
            except (TransientError, DeviceTimeoutError) as error:
                if attempt == self._settings.retries:
                    raise type(error)(f"{error} (still so after {attempt} retries)") from None
                self.note_retry(error)
                self.show(before)
        raise AssertionError("unreachable")

    def note_retry(self, error: BenchError) -> None:
        self.retries.append(f"after frame {self.frames}: {error}")
        log.warning("retry", frame=self.frames, cause=str(error))

    def _take(self, steps: Iterator[Step], camera: str, settle_s: float | None) -> list[Frames]:
        pacer = self._bench.file.devices[camera].setup.triggered_by
        if pacer and settle_s is None and isinstance(self._bench.devices[pacer], Sequencer):
            listed = list(steps)
            if sequence := self._as_sequence(listed, pacer, camera):
                return self._play(sequence, pacer, camera)
            steps = iter(listed)
        return self._step(steps, camera, settle_s)

    def _step(self, steps: Iterator[Step], name: str, settle_s: float | None) -> list[Frames]:
        bench, camera = self._bench, self._bench.devices[name]
        exposure_s = bench.views[name].exposure_s
        timeout_s = exposure_s + self._settings.timeout_s
        camera.arm()
        chunks, triggered_s = [], []
        step = next(steps, None)
        while step is not None:
            self.show(step, settle_s)
            self._check_periods(name, exposure_s)
            self.settle()
            triggered_s.append(bench.clock.now())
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
        for dmd, period_s in self._periods_s.items():
            if (
                period_s
                and self._settings.guards
                and abs(math.remainder(exposure_s, period_s)) > exposure_s / 200
            ):
                raise InputError(
                    f"{camera}: an exposure of {exposure_s:g} s cuts the {period_s:g} s period of {dmd}'s "
                    "planes and would see wrong greys; use a whole number of periods"
                )

    def _as_sequence(self, steps: Sequence[Step], pacer: str, camera: str) -> list[DmdPattern]:
        """The steps as a hardware sequence, if each is one exposure of that DMD alone."""
        sequence = [step for step in steps if isinstance(step, DmdPattern) and self.panel_of(step) == pacer]
        if len(sequence) != len(steps) or len({(p.region, tuple(p.durations_s)) for p in sequence}) > 1:
            return []
        fits = math.isclose(sum(sequence[0].durations_s), self._bench.views[camera].exposure_s, rel_tol=0.002)
        return sequence if fits and len(sequence) > 1 else []

    def _play(self, sequence: Sequence[DmdPattern], pacer: str, name: str) -> list[Frames]:
        dmd, camera, view = self._bench.devices[pacer], self._bench.devices[name], self._bench.views[name]
        first = sequence[0]
        rest_s = view.region.height * view.binning * camera.spec.line_time_s + 1e-3
        size = max(1, min(self._settings.chunk, dmd.spec.max_planes // len(first.planes)))
        self.settle()
        self.shown.pop(pacer, None)
        self._periods_s.pop(pacer, None)
        camera.arm(external=True)
        chunks = []
        for start in range(0, len(sequence), size):
            planes = np.stack([pattern.planes for pattern in sequence[start : start + size]])
            dmd.play(planes, first.durations_s, first.region, rest_s)
            chunks.append(camera.read(len(planes), view.exposure_s + self._settings.timeout_s))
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
