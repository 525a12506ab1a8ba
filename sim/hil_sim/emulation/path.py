"""The light's way to one detector, compiled into planes and the transfers between them."""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hil_devices.errors import InputError
from hil_devices.kinds.camera import CameraSpec
from hil_sim.emulation.emulators.base import Surroundings
from hil_sim.emulation.emulators.instruments import LaserEmulator, ShutterEmulator, passing
from hil_sim.emulation.emulators.panel import Panel
from hil_sim.emulation.inserts import Bundle, insert, needs_grid
from hil_sim.emulation.medium import MediumMatrix
from hil_sim.emulation.reference_arm import ReferenceArm
from hil_sim.layout.parts import Beam, Iris, Medium, Part, Reference
from hil_sim.layout.routes import Stop
from hil_sim.noise import keyed_rng
from hil_sim.optics.coarse_turn import coarse_turn
from hil_sim.optics.grid import Grid
from hil_sim.optics.light import Light, illumination, intensity
from hil_sim.optics.propagation import TOLERANCE, transfer
from hil_sim.optics.rays import Rays
from hil_sim.optics.separable import Transfer
from hil_sim.optics.sizes import TooLargeError

_BLOCKED = 1e-9  # the crossed polarisation's amplitude over the launched one's, after the next parts
_SAME_SHARE = 2e-3  # a change in a pattern's weight that is not worth rendering: about 0.01 rad on an SLM


@dataclass(frozen=True)
class Mask:
    """The transmission of a screen, an iris or an aberration, on its grid."""

    grid: Grid
    transmission: Tensor


Plane = Panel | Mask | MediumMatrix


class Moment(NamedTuple):
    """A part of an exposure during which nothing moves."""

    share: float
    time_s: float
    states: Mapping[str, Hashable]


@dataclass(frozen=True)
class _Leg:
    """The parts between two planes, and the plane that they lead to."""

    carry: Transfer
    jones: NDArray[np.complex128]
    plane: Plane | None


class LightPath:
    """Fields are computed for a laser of one watt, and scaled by the real power only at the detector."""

    def __init__(self, world: Surroundings, detector: str, grid: Grid | None) -> None:
        """`grid` is where the detector samples the light; None for a meter, which takes it all."""
        self._world, self._grid = world, grid
        self._laser: LaserEmulator | None = None
        self._shutters: list[ShutterEmulator] = []
        self._legs: list[_Leg] = []
        self._arm: ReferenceArm | None = None
        self._source = torch.ones(1, 1, 1, dtype=torch.complex64, device=world.compute)
        self.samples = 0
        """The number of grid samples in all the planes on the way."""
        self._compile(detector)

    def _compile(self, detector: str) -> None:
        world = self._world
        here: Grid | None = None
        last = ""
        rays, jones, beam, tapped = np.eye(2), np.eye(2, dtype=complex), None, 0
        route = world.layout.route(detector)
        for index, (name, item) in enumerate(route):
            plane, device = world.planes.get(name), world.devices.get(name)
            if plane is not None or name == detector:
                grid = _entrance(plane) if plane else self._grid
                if here is None and grid is not None:
                    self._source, tapped = self._illuminate(name, grid, beam), len(self._shutters)
                carry = self._carrier(here, grid, rays, last, name) if here and grid else _same
                if isinstance(plane, Mask) and not plane.transmission.isfinite().all():
                    raise InputError(f"optics.{name}: its `transmission` holds values that are not finite")
                self._legs.append(_Leg(carry, jones, plane))
                self.samples += math.prod(grid.shape) if grid else 0
                here, last = plane.exit if isinstance(plane, MediumMatrix) else grid, name
                rays, jones = np.eye(2), np.eye(2, dtype=complex)
            elif isinstance(device, LaserEmulator):
                self._laser = device
            elif isinstance(device, ShutterEmulator):
                self._shutters.append(device)
                if self._arm:
                    self._arm.shutters.append(device)
            elif isinstance(item, Beam):
                beam = item
            elif isinstance(item, Reference) and self._grid:
                jones_in, shutters = self._legs[0].jones[:, 0], self._shutters[:tapped]
                self._arm = ReferenceArm(world, name, item, detector, self._grid, jones_in, shutters)
            elif isinstance(item, Part):
                through, jones = item.rays(), item.jones() @ jones
                if here and needs_grid(item):
                    before, mask = self._insert(route, index, Bundle.on(here, world.wavelength_m, rays))
                    self._legs.append(
                        _Leg(self._carrier(here, mask.grid, before @ rays, last, name), jones, mask)
                    )
                    self.samples += math.prod(mask.grid.shape)
                    here, last = mask.grid, name
                    through, rays, jones = through @ _backwards(before), np.eye(2), np.eye(2, dtype=complex)
                rays = through @ rays
                if self._arm:
                    self._arm.jones = item.jones() @ self._arm.jones

    def _insert(self, route: list[Stop], index: int, arriving: Bundle) -> tuple[Rays, Mask]:
        """The mask of the part at `index`, and the ray matrix from the part's entrance to it."""
        world, layout = self._world, self._world.layout
        name, part = route[index][0], layout.parts[route[index][0]]
        held, used = [arriving], []
        # What matters lies between the last panel, screen or medium and the next.
        planes = [at for at, (stop, _) in enumerate(route) if stop in world.planes]
        first = max(at for at in planes if at < index)
        last = min((at for at in planes if at > index), default=len(route) - 1)
        for at, (stop, item) in enumerate(route[first : last + 1], first):
            if at == index:
                continue
            rays = (
                layout.rays(stop, name) if at < index else _backwards(layout.rays(name, stop) @ part.rays())
            )
            if at > index and stop in world.planes:
                held.append(Bundle.on(_entrance(world.planes[stop]), world.wavelength_m, rays))
            if isinstance(item, Medium | Iris):
                used.append(Bundle.of(item, rays))
        before, grid, transmission = insert(
            name, part, held, used, world.wavelength_m, keyed_rng(world.seed, name)
        )
        return before, Mask(grid, torch.as_tensor(transmission.astype(np.complex64), device=world.compute))

    def _carrier(self, source: Grid, target: Grid, rays: Rays, start: str, end: str) -> Transfer:
        system, device = (source, target, self._world.wavelength_m, rays), self._world.compute
        try:
            return coarse_turn(*system, TOLERANCE, device) or transfer(*system, device=device)
        except TooLargeError as error:
            raise InputError(
                f"optics.path: from {start!r} to {end!r}, {error}. Check the pitch_m of both and the parts "
                "between them, or use a smaller emulator.lit_px or camera window"
            ) from None

    def _illuminate(self, name: str, grid: Grid, beam: Beam | None) -> Tensor:
        world = self._world
        if beam is None and isinstance(spec := world.layout.specs.get(name), CameraSpec):
            # With no panel before it, the whole sensor is lit, whatever the window.
            share = math.prod(grid.shape) * grid.pitch_m**2 / (math.prod(spec.shape) * spec.pitch_m**2)
            return illumination(grid, None, world.compute) * math.sqrt(share)
        if beam is None:
            return illumination(grid, None, world.compute)
        path_m = np.add.outer(beam.tilt_rad[0] * grid.axis(0), beam.tilt_rad[1] * grid.axis(1))
        tilt = np.exp(2j * np.pi * path_m / world.wavelength_m).astype(np.complex64)
        return illumination(grid, beam.waist_m, world.compute) * torch.as_tensor(tilt, device=world.compute)

    @cached_property
    def _panels(self) -> list[Panel]:
        return [leg.plane for leg in self._legs if isinstance(leg.plane, Panel)]

    def powers(self, exposures: Sequence[tuple[float, float]]) -> Iterator[NDArray[np.float32]]:
        """For each (start, end), the mean power in watts on each of the detector's samples."""
        lasers = [self._laser.power(*times) if self._laser else 0.0 for times in exposures]
        signals = [w * passing(self._shutters, *times) for w, times in zip(lasers, exposures, strict=True)]
        moments = [self._moments(*times) if w else [] for w, times in zip(signals, exposures, strict=True)]
        lights = self.propagate([moment for group in moments for moment in group])
        for times, laser_w, signal_w, group in zip(exposures, lasers, signals, moments, strict=True):
            arm = self._arm.light(laser_w, times) if self._arm else None
            total = intensity(arm) if arm and not group else None
            for moment, light in zip(group, lights, strict=False):
                power = intensity(Light(light.fields, light.jones * math.sqrt(signal_w)), arm)
                power = power if moment.share == 1 else power.mul_(moment.share)
                total = power if total is None else total.add_(power)
            shape = self._grid.shape if self._grid else (1, 1)
            yield np.zeros(shape, np.float32) if total is None else total.cpu().numpy()

    def differs(self, exposures: Sequence[tuple[float, float]]) -> bool:
        """Whether the panels or the shutters do different things in these exposures."""
        shutters = [*self._shutters, *(self._arm.shutters if self._arm else ())]
        weights: defaultdict[Hashable, list[float]] = defaultdict(lambda: [0.0] * len(exposures))
        for index, times in enumerate(exposures):
            for shutter in shutters:
                weights[shutter][index] = passing([shutter], *times)
            for share, pattern in (each for panel in self._panels for each in panel.shown(*times)):
                weights[pattern][index] += share
        return any(max(each) - min(each) > _SAME_SHARE for each in weights.values())

    def _moments(self, start_s: float, end_s: float) -> list[Moment]:
        names = [panel.name for panel in self._panels]
        return [
            Moment(
                math.prod(share for share, _ in combination),
                (start_s + end_s) / 2,
                {name: state for name, (_, state) in zip(names, combination, strict=True)},
            )
            for combination in itertools.product(*(panel.states(start_s, end_s) for panel in self._panels))
        ]

    def propagate(self, moments: Sequence[Moment]) -> Iterator[Light]:
        """The light at the detector. A state that is a tensor stands for the panel's transmission itself."""
        lights: Iterable[Light] = [Light(self._source, np.array([[1, 0j]]))] * len(moments)
        for index, leg in enumerate(self._legs):
            lights = self._cross(leg, lights, moments, self._legs[index + 1 :])
        return iter(lights)

    def _cross(
        self, leg: _Leg, lights: Iterable[Light], moments: Sequence[Moment], later: Sequence[_Leg]
    ) -> Iterator[Light]:
        turn = leg.jones.T.copy()
        arriving = (Light(leg.carry(light.fields), light.jones.dot(turn)) for light in lights)
        plane = leg.plane
        if isinstance(plane, MediumMatrix):
            yield from _through_medium(plane, list(arriving), moments, later[0].jones)
            return
        for light, moment in zip(arriving, moments, strict=True):
            if isinstance(plane, Panel):
                state = moment.states[plane.name]
                light = plane.act(light, state if isinstance(state, Tensor) else plane.transmission(state))
            elif isinstance(plane, Mask):
                light = Light(light.fields * plane.transmission, light.jones)
            yield light


def _entrance(plane: Plane) -> Grid:
    return plane.entrance if isinstance(plane, MediumMatrix) else plane.grid


def _backwards(rays: Rays) -> Rays:
    """The inverse. The determinant is 1, so zeros stay exact."""
    (a, b), (c, d) = rays
    return np.array([[d, -b], [-c, a]])


def _same(fields: Tensor) -> Tensor:
    return fields


def _through_medium(
    medium: MediumMatrix, lights: Sequence[Light], moments: Sequence[Moment], next_jones: NDArray
) -> Iterator[Light]:
    """One product for the whole batch. The crossed polarisation is skipped if the next parts block it."""
    if not lights:
        return
    launched = lights[0].jones
    crossed = np.stack([-launched[:, 1], launched[:, 0]], axis=1).conj()
    seen = np.abs(crossed @ next_jones.T).max() > _BLOCKED * np.abs(launched @ next_jones.T).max()
    times_s = [moment.time_s for moment in moments for _ in launched]
    fields = medium.transmit(torch.cat([light.fields for light in lights]), times_s, 2 if seen else 1)
    jones = np.stack([launched, crossed], axis=1)[:, : fields.shape[1]].reshape(-1, 2)
    for beams in fields.reshape(len(lights), -1, *fields.shape[-2:]):
        # Rounding can depend on alignment in memory. A copy makes it the same at any place in the batch.
        yield Light(beams.clone(), jones)
