"""One emulated bench: its devices, the light that they share, and its faults."""

import math
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np
import torch
from numpy.typing import NDArray

from hil_devices.clock import Clock
from hil_devices.errors import InputError
from hil_devices.kinds.kind import kind_of
from hil_sim.emulation.emulators.base import Exposure
from hil_sim.emulation.emulators.detector import DetectorEmulator
from hil_sim.emulation.emulators.panel import Panel
from hil_sim.emulation.faults import FAULTS, Fault
from hil_sim.emulation.fibre import fibre_matrix
from hil_sim.emulation.measured import measured_matrix
from hil_sim.emulation.medium import MediumMatrix, facet_grid
from hil_sim.emulation.path import LightPath, Mask, Plane
from hil_sim.emulation.refusals import check_emulable
from hil_sim.emulation.rolling import rolling_powers
from hil_sim.emulation.scatterer import scatterer_matrix
from hil_sim.emulation.truth import Truth
from hil_sim.layout.parts import Fibre, Iris, Medium, Scatterer, Screen
from hil_sim.layout.routes import Layout
from hil_sim.noise import keyed_rng
from hil_sim.optics.grid import Grid
from hil_sim.workers import run_jobs, single_threaded

Reading = TypeVar("Reading")

_BATCH = 64
_BEYOND_IRIS = 1.2  # a little more than its image is lit, because a relay's blur brings light in
_MEMORY_S = 0.05  # how far a detector may look back: a free-running camera, or a slow amplifier
_THREADED_SAMPLES = 2**15  # a frame of fewer is mostly Python's work, for which threads only queue


class World:
    def __init__(
        self,
        layout: Layout,
        truths: Mapping[str, Truth],
        arrays: Mapping[str, Mapping[str, NDArray]],
        clock: Clock,
        seed: int = 0,
        compute: str = "cpu",
    ) -> None:
        """`arrays` holds the contents of the files that the truth names, by device or part."""
        self._nominal, self.layout = layout, layout.as_built(truths)
        check_emulable(self.layout, truths)
        self.arrays, self.clock, self.seed, self.compute = arrays, clock, seed, compute
        self.wavelength_m = layout.wavelength_m
        self.frames = 0
        self._due: list[tuple[int, str, str]] = []
        self._paths: dict[tuple[str, Grid | None], LightPath] = {}
        self.devices: dict[str, Any] = {
            name: pkgutil.resolve_name(kind_of(spec).emulator)(name, spec, truths[name], self)
            for name, spec in layout.specs.items()
        }
        self._detectors = [item for item in self.devices.values() if isinstance(item, DetectorEmulator)]
        self.planes: dict[str, Plane] = {
            n: item for n, item in self.devices.items() if isinstance(item, Panel)
        }
        with single_threaded():
            for name, part in self.layout.parts.items():
                if isinstance(part, Medium | Screen):
                    self.planes[name] = self._plane(name, part)

    def _plane(self, name: str, part: Medium | Screen) -> Plane:
        rng = keyed_rng(self.seed, name)
        if isinstance(part, Screen):
            grid = Grid(part.shape, part.pitch_m, pixelated=True)
            transmission = np.asarray(part.transmission(grid, self.wavelength_m, rng), np.complex64)
            if transmission.shape != grid.shape:
                raise InputError(
                    f"optics.{name}: a transmission of shape {transmission.shape} for {grid.shape}"
                )
            return Mask(grid, torch.as_tensor(transmission, device=self.compute))
        if part.emulator.matrix:
            return measured_matrix(part, self.arrays[name], rng, self.compute)
        if isinstance(part, Fibre):
            return fibre_matrix(part, self.wavelength_m, rng, self.compute)
        if isinstance(part, Scatterer):
            return scatterer_matrix(part, self.wavelength_m, rng, self.compute)
        raise InputError(f"optics.{name}: a medium of your own can be emulated only from an emulator.matrix")

    def imaged_px(self, panel: str) -> tuple[int, int] | None:
        """The size of a panel's area that is imaged onto an iris or a medium's facet, if there is one."""
        if not (name := self._nominal.imaged_stop(panel)):
            return None
        part = self.layout.parts[name]
        if isinstance(part, Iris):
            width_m = _BEYOND_IRIS * part.width_m
        else:
            facet = facet_grid(cast(Medium, part), self.wavelength_m)
            width_m = facet.shape[0] * facet.pitch_m
        pixel_m = abs(self.layout.rays(panel, name)[0, 0]) * self.layout.specs[panel].pitch_m  # type: ignore[attr-defined]
        return (math.ceil(width_m / pixel_m),) * 2

    def path(self, detector: str, grid: Grid | None) -> LightPath:
        if (detector, grid) not in self._paths:
            if len(self._paths) >= 8:
                del self._paths[next(iter(self._paths))]
            with single_threaded():
                self._paths[detector, grid] = LightPath(self, detector, grid)
        return self._paths[detector, grid]

    def render(
        self,
        detector: str,
        grid: Grid | None,
        exposures: Sequence[Exposure],
        develop: Callable[[Exposure, NDArray[np.float32]], Reading],
        row_delays_s: NDArray[np.float64] | None = None,
    ) -> list[Reading]:
        """Work out the light of each exposure, and hand its power to the detector's own `develop`."""
        path = self.path(detector, grid)

        def job(batch: Sequence[Exposure]) -> list[Reading]:
            with torch.inference_mode():
                times = [(exposure.start_s, exposure.end_s) for exposure in batch]
                powers = (
                    path.powers(times) if row_delays_s is None else rolling_powers(path, times, row_delays_s)
                )
                return [develop(exposure, power) for exposure, power in zip(batch, powers, strict=True)]

        threads = torch.get_num_threads() if path.samples >= _THREADED_SAMPLES else 1
        size = min(_BATCH, math.ceil(len(exposures) / threads))
        batches = [exposures[start : start + size] for start in range(0, len(exposures), size)]
        return [reading for readings in run_jobs(job, batches) for reading in readings]

    def horizon_s(self) -> float:
        """The earliest time that may still have to be rendered."""
        waiting = [detector.waiting[0].start_s for detector in self._detectors if detector.waiting]
        return min([self.clock.now(), *waiting]) - _MEMORY_S

    def pulse(self) -> None:
        """A DMD's trigger output, which every detector armed for it takes."""
        for detector in self._detectors:
            if detector.external:
                detector.expose()

    def inject(self, fault: Fault) -> None:
        """Have `fault` strike once `fault.frame` frames have been taken."""
        kinds = {name: kind_of(spec).name for name, spec in self.layout.specs.items()}
        kinds |= {
            name: "fibre" if isinstance(part, Fibre) else "scatterer"
            for name, part in self.layout.parts.items()
            if isinstance(part, Medium)
        }
        strikes = FAULTS[fault.name].strikes
        victims = [name for wanted in strikes for name, kind in kinds.items() if kind == wanted]
        if not victims or (fault.device and fault.device not in victims):
            raise InputError(
                f"fault {fault.name!r} strikes a {' or '.join(strikes)}; "
                f"on this bench that is {', '.join(victims) or 'nothing'}"
            )
        frame = FAULTS[fault.name].frame if fault.frame is None else fault.frame
        self._due.append((frame, fault.device or victims[0], fault.name))
        self._strike()

    def withdraw_faults(self) -> list[str]:
        """Take back the faults that have not struck yet, and give each as NAME@FRAME."""
        waiting, self._due = self._due, []
        return [f"{fault}@{frame}" for frame, _, fault in waiting]

    def count_frame(self) -> None:
        self._strike()
        self.frames += 1

    def _strike(self) -> None:
        for due in [due for due in self._due if due[0] <= self.frames]:
            self._due.remove(due)
            _, victim, fault = due
            if isinstance(medium := self.planes.get(victim), MediumMatrix):
                medium.bump(self.clock.now(), 0.7)
            else:
                self.devices[victim].strike(fault)
