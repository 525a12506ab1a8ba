"""Refuses a part that shapes the light in a way that the network's model does not have."""

import math

import numpy as np

from hil.benchfile import BenchFile
from hil_devices.errors import InputError
from hil_devices.kinds.slm import SlmSpec
from hil_sim.layout.parts import Beam, Iris, Medium, Part, Reference, Screen
from hil_sim.optics.grid import Grid

_NEGLIGIBLE = 0.01
"""The share of the light's amplitude by which the bench may depart from the model."""
_UNMODELLED = {
    Screen: "a screen",
    Medium: "a fibre or a scatterer",
    Iris: "an iris",
    Reference: "a reference arm",
}


def check_parts(file: BenchFile, camera: str, image: Grid) -> None:
    """The model has an even beam, gaps and SLMs. A part that only dims the light changes no class."""
    polarisation, turner = np.array([1, 0], complex), ""
    for name, item in file.layout.route(camera):
        for kind, words in _UNMODELLED.items():
            if isinstance(item, kind):
                raise _lacking(name, words)
        if isinstance(item, Beam) and not _is_even(item, image):
            raise _lacking(name, "a beam that is tilted, or dimmer at the image's corners")
        if isinstance(item, Part):
            polarisation = item.jones() @ polarisation
            turner = name if item.jones()[1, 0] else turner
        # An SLM leaves the crossed polarisation as it is, and that light reaches the camera with no mask.
        if isinstance(item, SlmSpec) and abs(polarisation[1]) > _NEGLIGIBLE * abs(polarisation[0]):
            raise _lacking(turner, f"a part that turns the polarisation away from {name}'s")


def _is_even(beam: Beam, image: Grid) -> bool:
    corner_m = image.pitch_m * math.hypot(*image.shape) / 2
    return not any(beam.tilt_rad) and corner_m < math.sqrt(_NEGLIGIBLE) * beam.waist_m


def _lacking(name: str, what: str) -> InputError:
    return InputError(
        f"optics.{name}: the diffractive network's model does not have {what}, so its masks would be made "
        "for other light than the bench's. Take this part out of the path"
    )
