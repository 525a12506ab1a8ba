"""What a nominal light path gives the model to start from. It needs no torch, so a bench file can ask."""

import math
from dataclasses import dataclass
from typing import Any, Self

from hil_devices.errors import InputError
from hil_devices.kinds.dmd import DmdSpec
from hil_devices.kinds.slm import SlmSpec
from hil_sim.layout import parts
from hil_sim.layout.routes import Layout

_RAY_PARTS = (parts.Gap, parts.Lens, parts.Objective, parts.Relay)
_EVEN_PARTS = (parts.Beam, parts.Attenuator, parts.Splitter, parts.Polariser, parts.WavePlate)
_LEAST_SIDE_PX, _LEAST_SPOT_PX = 64, 0.8
_IMAGED_M = 1e-9  # the ray matrix's B, below which one plane is an image of another


@dataclass(frozen=True)
class NominalPath:
    """From one SLM to one camera.

    Any gaps and lenses are a Fourier transform of the panel's field times a curvature (Collins's formula).
    """

    shape: tuple[int, int]
    levels: int
    waist_px: float
    """Infinite for an even beam."""
    iris_px: float
    """The radius of the narrowest iris onto which the panel is imaged. Infinite without one."""
    defocus_waves: float
    """That curvature, at the middle of the panel's longer edge. It is 0 in a Fourier plane."""
    px_per_cycle: float
    """How many of the sensor's pixels a grating of one cycle a pixel would move the light."""

    @classmethod
    def of(cls, layout: Layout, panel: str, camera: str) -> Self:
        """Refuses, by its name, a part that the model does not have."""
        (a, b), _ = layout.rays(panel, camera)
        slm: Any = layout.specs[panel]
        sensor: Any = layout.specs[camera]
        waist_m = iris_m = float("inf")
        has_passed = False
        for name, item in layout.route(camera):
            has_passed |= name == panel
            if isinstance(item, parts.Beam):
                waist_m = item.waist_m
            elif isinstance(item, parts.Iris) and has_passed:
                (magnification, distance_m), _ = layout.rays(panel, name)
                if abs(distance_m) > _IMAGED_M:
                    raise InputError(f"{name!r} is an iris that is not in an image of {panel}")
                iris_m = min(iris_m, item.width_m / 2 / abs(magnification))
            elif isinstance(item, parts.Part) and type(item) not in (*_RAY_PARTS, *_EVEN_PARTS):
                raise InputError(f"{name!r} is a {type(item).__name__}, which is not modelled")
            elif isinstance(item, DmdSpec) or (isinstance(item, SlmSpec) and name != panel):
                raise InputError(f"{name!r} is a second panel, which is not modelled")
        if abs(b) < _IMAGED_M:
            raise InputError(f"{camera!r} is in an image of {panel}, which is not modelled")
        edge_m, wavelength_m = min(slm.shape) * slm.pitch_m / 2, layout.wavelength_m
        return cls(
            slm.shape,
            2**slm.bits,
            waist_m / slm.pitch_m,
            iris_m / slm.pitch_m,
            float(a * edge_m**2 / (2 * wavelength_m * b)),
            float(wavelength_m * abs(b) / (slm.pitch_m * sensor.pitch_m)),
        )

    def lacks(self) -> str | None:
        """What the path lacks for its frames to be fitted."""
        if min(self.shape) < _LEAST_SIDE_PX:
            return f"a panel of {_LEAST_SIDE_PX} pixels each way"
        # The radius of a Gaussian beam's focus. An even beam's is that of a Gaussian 0.6 times as wide.
        waist_px = min(self.waist_px, 1.2 * self.iris_px, 0.6 * min(self.shape))
        if (spot_px := self.px_per_cycle / (math.pi * waist_px)) < _LEAST_SPOT_PX:
            return (
                f"a focus with a radius of {_LEAST_SPOT_PX} camera pixels, and this one has {spot_px:.2f}: "
                "use a longer lens, or less binning"
            )
        return None
