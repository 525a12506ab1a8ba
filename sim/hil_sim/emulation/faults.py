"""The ways in which an emulated device can be made to fail."""

from typing import NamedTuple

from pydantic import field_validator

from hil_devices.settings import Settings, Whole


class FaultKind(NamedTuple):
    strikes: tuple[str, ...]
    """The kinds of device or part that it can strike. By default it takes the first that the bench has."""
    effect: str
    frame: int = 0
    """When it strikes by default. What a calibration would simply absorb comes after one."""


FAULTS = {
    "stale-frame": FaultKind(
        ("camera",), "Every frame is the one before, until the camera is armed again", 250
    ),
    "dropped-frame": FaultKind(("camera", "photodiode"), "One frame is lost"),
    "recycled-buffer": FaultKind(("camera",), "In one read, two frames share the later one's memory", 250),
    "free-running": FaultKind(("camera",), "Frames come from before their triggers, until it is armed again"),
    "left-aligned": FaultKind(("camera",), "The bits move to the top of each 16-bit word"),
    "ignored-exposure": FaultKind(("camera",), "New exposures are acknowledged but not applied"),
    "flipped-axis": FaultKind(("camera", "slm", "dmd"), "The columns run backwards", 250),
    "shifted-window": FaultKind(("camera",), "The image moves by a tenth of the window", 250),
    "dimmed-frames": FaultKind(
        ("camera", "photodiode"), "Something blocks nine tenths of the light for four frames", 250
    ),
    "saturation": FaultKind(("laser",), "The light becomes 30 times brighter"),
    "laser-off": FaultKind(("laser",), "The interlock trips"),
    "fibre-bump": FaultKind(
        ("fibre", "scatterer"), "The output's correlation with what it was drops to 0.7", 250
    ),
    "slow-slm": FaultKind(("slm",), "The crystal takes 0.1 s longer to settle", 250),
    "wrong-gamma": FaultKind(("slm",), "The panel applies another lookup table", 250),
    "wrong-screen": FaultKind(("slm", "dmd"), "Patterns no longer reach the panel"),
    "rescaled-pattern": FaultKind(("slm", "dmd"), "The desktop enlarges patterns to 125%", 250),
    "cut-period": FaultKind(("dmd",), "Planes last 60% longer than reported, so exposures cut the period"),
    "swapped-planes": FaultKind(("dmd",), "The planes play in reverse order"),
    "over-range": FaultKind(("meter",), "The meter sticks in its lowest range"),
    "ignored-wavelength": FaultKind(("meter",), "The meter keeps another wavelength"),
    "late-reply": FaultKind(("camera", "photodiode", "meter", "laser"), "One reply misses its deadline"),
    "unplugged": FaultKind(
        ("camera", "photodiode", "slm", "dmd", "laser", "meter", "shutter"), "The device is gone"
    ),
    "failing-close": FaultKind(("camera", "slm", "dmd", "meter"), "The device fails as it is closed"),
}


class Fault(Settings):
    """A failure of the emulated bench, at a chosen frame."""

    name: str
    """What goes wrong."""
    frame: Whole | None = None
    """How many frames the cameras take before it strikes. Each fault has its own default."""
    device: str | None = None
    """Which device or part it strikes."""

    @field_validator("name")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in FAULTS:
            raise ValueError(f"unknown fault {name!r}; choose from {', '.join(FAULTS)}")
        return name
