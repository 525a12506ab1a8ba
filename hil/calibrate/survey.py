"""A survey is the step that calibrates a whole bench. Its facts come from a file if they are still true."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

from hil.bench.bench import Bench
from hil.bench.calibration import Request
from hil.bench.facts import CameraFootprint, Fact, Facts, Gamma, Key, SentinelFrame, Settling
from hil.bench.guards.diagnosis import change, reorientation
from hil.bench.patterns import Pattern
from hil.calibrate.file import Geometry, read_calibration, write_calibration
from hil.calibrate.window import look
from hil_devices.errors import BenchError, InputError


class Survey(ABC):
    """A subclass says how its kind of bench is measured, and how a change in it shows."""

    def __init__(self, bench: Bench, devices: list[str]) -> None:
        """`devices` are the panels in the order in which light meets them, and then the camera."""
        self.bench, self.devices = bench, devices
        *self.panels, self.camera = devices

    @abstractmethod
    def geometry(self) -> Geometry:
        """The nominal figures that the facts hold for."""

    @abstractmethod
    def needed(self) -> list[Key]:
        """The facts that a file must hold."""

    @abstractmethod
    def damage(self) -> str | None:
        """What is wrong with the sizes of the facts in the store, which have just come from a file."""

    @abstractmethod
    def is_done(self) -> bool:
        """Whether the store has this survey's facts."""

    @abstractmethod
    def still_true(self, path: Path) -> bool:
        """Whether a few new frames agree with the facts in the store, which have come from `path`."""

    @abstractmethod
    def measure(self) -> None:
        """Put this survey's facts in the store, from frames alone."""

    def request(self) -> Request:
        """The scenario's options that change what is measured."""
        return {}

    def settled_facts(self, stored: Facts) -> dict[Key, Fact]:
        """What a file must not replace: the waits that the bench file gives, or that are known already."""
        bench = self.bench
        return {
            (Settling, name): Settling(wait_s=bench.settle_s[name])
            for name in self.panels
            if bench.file.devices[name].setup.settle_s is not None or bench.calibration.get(Settling, name)
        }

    def ensure(self) -> None:
        """Get the facts, unless the store has them: from `calibration.file`, or else by measuring."""
        if not self.is_done():
            self.bench.calibration.run_step("calibration", self._load_or_measure, self.request())

    def to_json(self) -> str:
        """The text of `calibration.json`."""
        return write_calibration(self.geometry(), self.devices, self.bench.calibration.facts())

    def _matches_sentinel(self, pattern: Pattern, path: Path) -> bool:
        """Whether `pattern` gives the stored frame at the stored view. If so, the sentinel watches it.

        A frame that is only flipped or shifted means a wrong camera setting, so it fails the run.
        """
        bench, require = self.bench, self.bench.calibration.require
        stored, light = require(SentinelFrame, self.camera), require(CameraFootprint, self.camera)
        look(bench, light.window, light.exposure_s)
        before, dark = np.array(stored.counts, np.float32), bench.dark()
        frame = bench.snap([pattern]).pixels[0] - dark
        tolerance = bench.file.acquisition.max_change + stored.noise
        if change(before, frame) < tolerance:
            bench.sentinel.watch(pattern, noise=stored.noise)
            return True
        if how := reorientation(before, frame, tolerance):
            raise BenchError(f"{self.camera}: against the calibration in {path}, {how}")
        return False

    def _load_or_measure(self) -> None:
        self.bench.sentinel.forget()
        path = self.bench.file.calibration.file
        if path is None or not self._load(path):
            self.measure()

    def _load(self, path: Path) -> bool:
        """Put a file's facts in the store. They stay, and this is true, if the bench has not changed."""
        store = self.bench.calibration
        before, stored = store.facts(), read_calibration(path, self.geometry(), self.devices)
        store.reset_to(before | stored | self.settled_facts(stored))
        if damage := self._missing(stored) or self.damage():
            raise InputError(f"{path} is damaged: {damage}. Calibrate again")
        if self.still_true(path):
            return True
        # The check itself may have measured something, such as a wait that the file lacks.
        store.reset_to({key: fact for key, fact in store.facts().items() if key not in stored} | before)
        self.bench.notes.append(
            f"The bench has changed since {path.name} was stored, so it was calibrated again."
        )
        return False

    def _missing(self, stored: Facts) -> str | None:
        for kind, device in self.needed():
            if (fact := stored.get((kind, device))) is None:
                return f"it lacks the {kind.__name__} of {device}"
            if isinstance(fact, Gamma) and len(fact.phase_rad) != 2 ** self.bench.devices[device].spec.bits:
                return f"it has {len(fact.phase_rad)} phases for {device}, not one for each code"
        return None
