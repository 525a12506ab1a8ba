"""What SLMs and DMDs share: a lit window onto a much larger panel."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from functools import lru_cache
from typing import Any, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hil_devices.contracts import Region
from hil_devices.errors import InputError
from hil_devices.kinds.dmd import DmdSpec
from hil_devices.kinds.slm import SlmSpec
from hil_sim.emulation.emulators.base import Emulator, flipped_axes, window_grid
from hil_sim.emulation.truth import PanelTruth
from hil_sim.optics.light import Light
from hil_sim.optics.sizes import check_plane

SpecT = TypeVar("SpecT", bound=SlmSpec | DmdSpec)
TruthT = TypeVar("TruthT", bound=PanelTruth)


class Panel(Emulator[SpecT, TruthT], ABC):
    received: tuple[NDArray, Region]
    """The last pattern, as it crossed the contract."""

    def _start(self) -> None:
        starts, ends = [], []
        lit_px = self.truth.lit_px or self.world.imaged_px(self.name)
        for axis, side in enumerate(self.spec.shape):
            size = lit_px[axis] if lit_px else 2 * side
            start = round((side - size) / 2 + self.truth.offset_px[axis])
            starts.append(max(start, 0))
            ends.append(min(start + size, side))
        self.lit = Region(starts[0], starts[1], ends[0] - starts[0], ends[1] - starts[1])
        if min(self.lit.shape) < 1:
            raise InputError(f"devices.{self.name}.emulator.offset_px puts the beam off the panel")
        check_plane(f"devices.{self.name}.emulator.lit_px", self.lit.shape)
        self.grid = window_grid(self.lit, self.spec.shape, self.spec.pitch_m, self.truth, pixelated=True)
        self.transmission = lru_cache(maxsize=4)(self._transmission)

    @abstractmethod
    def states(self, start_s: float, end_s: float) -> list[tuple[float, Hashable]]:
        """What the panel shows during an exposure, with each state's share of the time."""

    def shown(self, start_s: float, end_s: float) -> list[tuple[float, Hashable]]:
        """As `states`, but with any state that is a blend of patterns taken apart, so that two compare."""
        return self.states(start_s, end_s)

    def act(self, light: Light, transmission: Tensor) -> Light:
        return Light(light.fields * transmission, light.jones)

    @abstractmethod
    def _transmission(self, state: Any) -> Tensor:
        """The amplitude that each lit pixel returns in one of those states."""

    def _lit_part(self, pattern: NDArray, region: Region) -> NDArray:
        """A copy of what falls in the lit window [..., row, column], the way round that the beam sees it."""
        self._connected()
        self.received = pattern, region
        if "flipped-axis" in self.faults:
            pattern = pattern[..., ::-1]
            region = region._replace(left=self.spec.shape[1] - region.left - region.width)
        if "rescaled-pattern" in self.faults:
            region = Region(*(round(1.25 * value) for value in region))
            pattern = _resized(pattern, region.shape)
        lit = self.lit
        part = np.zeros((*pattern.shape[:-2], *lit.shape), pattern.dtype)
        top, left = max(region.top, lit.top), max(region.left, lit.left)
        height = min(region.top + region.height, lit.top + lit.height) - top
        width = min(region.left + region.width, lit.left + lit.width) - left
        if height > 0 and width > 0:
            source = Region(top - region.top, left - region.left, height, width)
            part[..., *Region(top - lit.top, left - lit.left, height, width).slices] = pattern[
                ..., *source.slices
            ]
        return self._as_seen(part)

    def _as_seen(self, window: NDArray) -> NDArray:
        if not any(self.truth.flip):
            return window
        return np.flip(window, tuple(axis - 2 for axis in flipped_axes(self.truth))).copy()


def _resized(pattern: NDArray, shape: tuple[int, int]) -> NDArray:
    images = pattern.reshape(-1, *pattern.shape[-2:]).astype(np.uint16)
    resized = np.stack([cv2.resize(image, shape[::-1], interpolation=cv2.INTER_NEAREST) for image in images])
    return resized.reshape(*pattern.shape[:-2], *shape).astype(pattern.dtype)
