"""The emulated mirror array."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hil_devices.checks import check_range
from hil_devices.contracts import Planes, Region
from hil_devices.kinds.dmd import DmdSpec, check_planes
from hil_sim.emulation.emulators.panel import Panel
from hil_sim.emulation.physics.mirrors import plane_times
from hil_sim.emulation.timeline import Timeline
from hil_sim.emulation.truth import DmdTruth
from hil_sim.noise import keyed_rng

_CUT_PERIOD_STRETCH = 1.6  # how much longer the planes last under the fault "cut-period"
_LEAST_SEEN_S = 2e-9  # a plane that is seen for less is only a rounding error of the clock


@dataclass(frozen=True, eq=False)
class _Loop:
    planes: Planes
    durations_s: tuple[float, ...]


class DmdEmulator(Panel[DmdSpec, DmdTruth]):
    def _start(self) -> None:
        super()._start()
        # A real panel starts with whatever its last user left on it.
        leftover = keyed_rng(self.world.seed, self.name).random((1, *self.lit.shape)) < 0.5
        self._timeline = Timeline(_Loop(leftover, (1.0,)))
        self._dark = _Loop(np.zeros_like(leftover), (1.0,))

    def show(self, planes: Planes, durations_s: Sequence[float], region: Region) -> tuple[float, ...]:
        check_planes(self.name, self.spec, planes, durations_s, region)
        return self._loop(planes, durations_s, region, self.truth.latency_s)

    def play(self, patterns: Planes, durations_s: Sequence[float], region: Region, rest_s: float) -> None:
        check_planes(self.name, self.spec, patterns, durations_s, region)
        check_range(self.name, "rest_s", rest_s, 0, 10)
        clock = self.world.clock
        for planes in patterns:
            period_s = sum(self._loop(planes, durations_s, region, 0.0))
            self.world.pulse()
            clock.sleep(period_s)
            self._timeline.append(clock.now(), self._dark)
            clock.sleep(rest_s)

    def _loop(
        self, planes: Planes, durations_s: Sequence[float], region: Region, latency_s: float
    ) -> tuple[float, ...]:
        applied = tuple(round(duration_s * 1e6) / 1e6 for duration_s in durations_s)
        lit = self._lit_part(planes, region)
        stretch = _CUT_PERIOD_STRETCH if "cut-period" in self.faults else 1.0
        loop = _Loop(
            lit[::-1] if "swapped-planes" in self.faults else lit, tuple(stretch * s for s in applied)
        )
        if "wrong-screen" not in self.faults:
            self._timeline.append(self.world.clock.now() + latency_s, loop)
            self._timeline.forget(self.world.horizon_s())
        return applied

    def states(self, start_s: float, end_s: float) -> list[tuple[float, Hashable]]:
        states: list[tuple[float, Hashable]] = []
        for began_s, ended_s, loop in self._timeline.spans(start_s, end_s):
            origin_s = max(began_s, 0.0)
            seen = plane_times(
                loop.durations_s, max(start_s, began_s) - origin_s, min(end_s, ended_s) - origin_s
            )
            states += [
                (s / (end_s - start_s), (loop, plane)) for plane, s in enumerate(seen) if s > _LEAST_SEEN_S
            ]
        return states

    def _transmission(self, state: tuple[_Loop, int]) -> Tensor:
        loop, plane = state
        off = self.truth.contrast**-0.5 if self.truth.contrast else 0.0
        on = torch.as_tensor(loop.planes[plane].view(np.uint8), device=self.world.compute)
        return on.float().clamp_(min=off)
