"""Closed-loop optics scenarios that run on emulators and on the bench.

Names are imported on first use, so that the command line and the pytest plugin start at once.
"""

from importlib import import_module
from typing import Any

_PUBLIC = {
    "devices.codecs": ["GammaTable", "grey_to_planes", "plane_weights"],
    "devices.contracts": ["Frames", "Region"],
    "devices.errors": ["BenchError", "DeviceError", "HilError", "InputError"],
    "devices.settings": ["Settings"],
    "hil.bench": ["Bench"],
    "hil.benchfile": ["load_bench"],
    "hil.calibrate.exposure": ["auto_expose"],
    "hil.opening": ["open_bench"],
    "hil.outcome": ["Curves", "Images", "Outcome", "Table"],
    "hil.patterns": ["DmdPattern", "SlmPattern"],
    "hil.result": ["Result"],
    "hil.runs": ["run"],
    "hil.scenarios": ["Limit", "scenario"],
    "models.datasets": ["load_images"],
    "sim.parts": ["Part", "Screen"],
}
_HOME = {name: module for module, names in _PUBLIC.items() for name in names}

__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'hil' has no attribute {name!r}")
    return getattr(import_module(_HOME[name]), name)


def __dir__() -> list[str]:
    return __all__
