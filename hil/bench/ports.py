"""The two ends of a link: where its inputs lie on a panel, and its outputs on a camera.

They hold no bench, so a stored matrix or network can bring its own. Files store them under the names of their
fields, so renaming one needs a migration.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from hil_devices.codecs import GammaTable
from hil_devices.contracts import Region
from hil_devices.settings import Count, Positive, Side, Whole

Window = tuple[Whole, Whole, Side, Side]
"""Top, left, height and width, in a device's pixels."""
Pair = tuple[float, float]
"""Along the rows, and along the columns."""
Bandwidth = Annotated[float, Field(gt=0, le=1)]
"""The highest spatial frequency of a field, in cycles a pixel."""
Taps = tuple[tuple[float, ...], tuple[float, ...]]
"""A blur along the rows and along the columns: an odd number of weights each, which sum to 1."""
NO_BLUR: Taps = ((1.0,), (1.0,))


@dataclass(frozen=True)
class Encoding:
    """How a panel turns the phases that are asked for into light."""

    panel: str
    kind: Literal["phase", "lee", "binary"]
    """An SLM's own phase, a DMD's Lee hologram, or a DMD's mirrors simply on or off."""
    carrier: Pair = (0.0, 0.0)
    """The grating that turns the light into the medium, in cycles a pixel."""
    bandwidth: Bandwidth = 0.5
    """Of the light that the medium takes, round that carrier."""
    phase_rad: tuple[float, ...] = ()
    """An SLM's gamma table."""
    taps: Taps = NO_BLUR
    lean_px: float = 0.0
    """An SLM's crosstalk: its blur, and how far every step of phase moves towards its lower side."""
    plane_s: Positive = 1e-3
    """How long a DMD shows its one plane before it repeats."""

    @cached_property
    def table(self) -> GammaTable:
        return GammaTable(self.phase_rad) if self.phase_rad else GammaTable.linear()

    @property
    def phase_falls(self) -> bool:
        return bool(self.phase_rad) and self.phase_rad[-1] < self.phase_rad[0]

    def conjugated(self) -> "Encoding":
        """The same panel with every phase negated, which explains one plane's intensities equally well."""
        carrier = -self.carrier[0], -self.carrier[1]
        phase_rad = tuple(-phase for phase in self.phase_rad)
        return replace(self, carrier=carrier, phase_rad=phase_rad, lean_px=-self.lean_px)


@dataclass(frozen=True)
class InputPort:
    """Square inputs of `input_px` pixels, which tile `region` of a panel."""

    encoding: Encoding
    region: Window
    input_px: Side
    across: tuple[Positive, Positive]
    """The height and width of the light that reaches the camera, in inputs."""
    is_round: bool

    @cached_property
    def inputs(self) -> NDArray[np.bool_]:
        """The squares that are in use. A rim of half a square takes in those that are lit only in part."""
        rows, columns = shape = self.region[2] // self.input_px, self.region[3] // self.input_px
        if not self.is_round:
            return np.ones(shape, bool)
        return ellipse(shape, ((rows - 1) / 2, (columns - 1) / 2), (self.across[0] + 1, self.across[1] + 1))


@dataclass(frozen=True)
class OutputPort:
    """Every `stride`th lit pixel of a camera's window."""

    camera: str
    window: Window
    binning: Count
    exposure_s: Positive
    """Suits speckle. A matrix's intensities are in counts at this exposure."""
    centre_px: Pair
    """Of the light, within the window."""
    diameter_px: Positive | None
    """Of the light, or None if it fills the window."""
    bandwidth: Bandwidth
    stride: Side
    rim_px: Positive
    """How far the outputs reach beyond the light's edge, where it fades gradually."""

    @property
    def width_px(self) -> float:
        return self.diameter_px or min(self.window[2:])

    @cached_property
    def core(self) -> NDArray[np.bool_]:
        """The pixels within the light's edge."""
        return self._disc(0)

    @cached_property
    def lit(self) -> NDArray[np.bool_]:
        return self._disc(self.rim_px)

    @cached_property
    def outputs(self) -> NDArray[np.bool_]:
        """The pixels that a matrix has rows for."""
        outputs = np.zeros_like(self.lit)
        self.on_grid(outputs)[:] = self.on_grid(self.lit)
        return outputs

    def on_grid(self, images: NDArray) -> NDArray:
        """The window [..., row, column] at the spacing of the outputs."""
        return images[..., :: self.stride, :: self.stride]

    def _disc(self, rim_px: float) -> NDArray[np.bool_]:
        width_px = (self.diameter_px or math.inf) + 2 * rim_px
        return ellipse(Region(*self.window).shape, self.centre_px, (width_px, width_px))


def ellipse(shape: tuple[int, ...], centre: Pair, widths: Pair) -> NDArray[np.bool_]:
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return np.hypot((rows - centre[0]) / widths[0], (columns - centre[1]) / widths[1]) <= 0.5
