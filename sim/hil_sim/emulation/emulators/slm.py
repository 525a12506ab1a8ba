"""The emulated phase modulator."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import cast

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hil_devices.contracts import Codes, Region
from hil_devices.errors import InputError
from hil_devices.kinds.slm import SlmSpec, check_codes
from hil_sim.emulation.emulators.panel import Panel
from hil_sim.emulation.physics import liquid_crystal
from hil_sim.emulation.physics.crosstalk import crosstalk
from hil_sim.emulation.timeline import Timeline
from hil_sim.emulation.truth import SlmTruth
from hil_sim.noise import keyed_rng
from hil_sim.optics.light import Light

_NEGLIGIBLE = 1e-4  # share of an old pattern that is no longer worth rendering
_STEADY = 0.02  # change during an exposure below which one sample of the crystal is enough
_SAMPLES = 6  # of the crystal during an exposure in which it is still moving
_RIPPLES_ACROSS = 6  # the panel's shorter side, by default
_SLOW_EXTRA_S = 0.1  # added to the settling time by the fault "slow-slm"
_WRONG_GAMMA = 0.7  # the exponent by which the fault "wrong-gamma" bends the codes
_NEGLIGIBLE_CROSSED = 1e-9  # the second polarisation's amplitude over the first's


@dataclass(frozen=True, eq=False)
class _Command:
    codes: Codes
    response: NDArray[np.float32]
    settle_s: float


_Mix = tuple[tuple[float, _Command], ...]


class SlmEmulator(Panel[SlmSpec, SlmTruth]):
    def _start(self) -> None:
        super()._start()
        truth, world = self.truth, self.world
        rng = keyed_rng(world.seed, self.name)
        self.response = liquid_crystal.response(truth, self.spec.bits, world.wavelength_m).astype(np.float32)
        self._settle_s = truth.settle_s
        self._blur = crosstalk(truth)
        self._amplitudes = liquid_crystal.amplitudes(truth.unmodulated, self.spec.fill_factor)
        self.aberration_rad = self._as_seen(self._aberration(rng))
        self._backplane = torch.as_tensor(
            np.exp(1j * self.aberration_rad).astype(np.complex64), device=world.compute
        )
        self._phase = lru_cache(maxsize=8)(self._settled_phase)
        # A real panel starts with whatever its last user left on it.
        leftover = rng.integers(2**self.spec.bits, size=self.lit.shape, dtype=np.uint16)
        self._timeline = Timeline(_Command(leftover, self.response, 0.0))

    def _aberration(self, rng: np.random.Generator) -> NDArray[np.float64]:
        shape = self.spec.shape
        rows, columns = (
            (np.arange(side)[lit] - (side - 1) / 2) / (min(shape) / 2)
            for side, lit in zip(shape, self.lit.slices, strict=True)
        )
        phase = 2 * np.pi * self.truth.backplane_waves * (rows[:, None] ** 2 + columns**2)
        phase += liquid_crystal.random_flatness(self.lit.shape, self.truth.flatness_rad, rng)
        phase += liquid_crystal.random_ripple(
            self.lit.shape,
            self.truth.ripple_rad,
            self.truth.ripple_px or min(shape) / _RIPPLES_ACROSS,
            keyed_rng(self.world.seed, f"{self.name} ripple"),
        )
        if any(np.abs(np.diff(phase, axis=axis)).max(initial=0) > np.pi for axis in (0, 1)):
            raise InputError(
                f"devices.{self.name}.emulator: backplane_waves, flatness_rad and ripple_rad give a phase "
                "that changes by over π from one pixel to the next, which cannot be emulated"
            )
        if (correction := self.world.arrays.get(self.name, {}).get("flatness")) is not None:
            if correction.shape != shape:
                raise InputError(f"{self.truth.flatness} is {correction.shape}, but {self.name} is {shape}")
            phase -= correction[self.lit.slices]
        return phase

    def show(self, codes: Codes, region: Region) -> None:
        check_codes(self.name, self.spec, codes, region)
        command = _Command(self._lit_part(codes, region), self.response, self._settle_s)
        if "wrong-screen" not in self.faults:
            self._timeline.append(self.world.clock.now() + self.truth.latency_s, command)
            self._timeline.forget(self.world.horizon_s() - 2 * self._settle_s)

    def strike(self, fault: str) -> None:
        super().strike(fault)
        if fault == "slow-slm":
            self._settle_s += _SLOW_EXTRA_S
        if fault == "wrong-gamma":
            levels = len(self.response)
            self.response = self.response[
                (np.linspace(0, 1, levels) ** _WRONG_GAMMA * (levels - 1)).astype(int)
            ]
            held = _Command(self._timeline.latest.codes, self.response, self._settle_s)
            self._timeline.append(self.world.clock.now(), held)

    def states(self, start_s: float, end_s: float) -> list[tuple[float, Hashable]]:
        before, after = self._mix(start_s), self._mix(end_s)
        if len(before) == 1 and before == after:
            return [(1.0, ((liquid_crystal.flicker(self.truth, start_s, end_s), after[0][1]),))]
        steady = before[-1][1] is after[-1][1] and after[-1][0] - before[-1][0] < _STEADY
        count = 1 if steady else _SAMPLES
        step_s = (end_s - start_s) / count
        states: list[tuple[float, Hashable]] = []
        for sample in range(count):
            from_s = start_s + sample * step_s
            flicker = liquid_crystal.flicker(self.truth, from_s, from_s + step_s)
            mix = self._mix(from_s + step_s / 2)
            states.append((1 / count, tuple((share * flicker, command) for share, command in mix)))
        return states

    def shown(self, start_s: float, end_s: float) -> list[tuple[float, Hashable]]:
        mixes = cast(list[tuple[float, _Mix]], self.states(start_s, end_s))
        return [(share * part, command) for share, mix in mixes for part, command in mix]

    def _mix(self, time_s: float) -> _Mix:
        """The crystal's phase as shares of the recent commands, the newest last."""
        mix, remaining = [], 1.0
        for began_s, ended_s, command in reversed(self._timeline.spans(-np.inf, time_s)):
            older = liquid_crystal.unsettled(min(ended_s, time_s) - began_s, command.settle_s) * remaining
            older *= older > _NEGLIGIBLE
            mix.append((remaining - older, command))
            if not (remaining := older):
                break
        return tuple(reversed(mix))

    def act(self, light: Light, transmission: Tensor) -> Light:
        """The crystal modulates the first polarisation. The second sees a plain mirror."""
        if all(abs(second) <= _NEGLIGIBLE_CROSSED * abs(first) for first, second in light.jones.tolist()):
            return super().act(light, transmission)
        fields = torch.cat(
            [light.fields * transmission, light.fields * self._backplane * self.spec.fill_factor]
        )
        return Light(fields, np.concatenate([light.jones * [1, 0], light.jones * [0, 1]]))

    def _settled_phase(self, command: _Command) -> NDArray:
        if command.codes.dtype == np.uint8:
            return cv2.LUT(command.codes, command.response[:256])
        return command.response.take(command.codes)

    def _unblurred(self, state: _Mix) -> NDArray:
        if self.truth.settle_ratio != 1:
            shares, phases = [share for share, _ in state], [self._phase(command) for _, command in state]
            return liquid_crystal.settle_unevenly(shares, phases, self.truth.settle_ratio)
        mixed = self._phase(state[0][1]) * np.float32(state[0][0])
        for share, command in state[1:]:
            mixed += self._phase(command) * np.float32(share)
        return mixed

    def _transmission(self, state: _Mix) -> Tensor:
        phase = torch.as_tensor(self._blur(self._unblurred(state)), device=self.world.compute)
        modulated, plain = self._amplitudes
        field = torch.complex(phase.cos().mul_(modulated).add_(plain), phase.sin_().mul_(modulated))
        return field.mul_(self._backplane)
