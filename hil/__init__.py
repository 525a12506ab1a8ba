"""Closed-loop optics scenarios that run on emulators and on the bench.

Names are imported on first use, so that the command line and the pytest plugin start at once.
"""

from importlib import import_module
from typing import Any

_PUBLIC = {
    "devices.clock": ["WallClock"],
    "devices.codecs": ["GammaTable", "grey_to_planes", "plane_weights"],
    "devices.contracts": ["Frames", "Region"],
    "devices.drivers.camera": ["CameraDriver"],
    "devices.drivers.options": ["DriverOptions"],
    "devices.drivers.registry": ["Driver", "open_driver", "parse_driver"],
    "devices.errors": ["BenchError", "DeviceError", "HilError", "InputError", "OutOfRangeError"],
    "devices.settings": ["Settings"],
    "devices.specs": ["CameraSpec", "ShutterSpec"],
    "hil.bench": ["Bench"],
    "hil.benchfile": ["load_bench"],
    "hil.calibrate.exposure": ["auto_expose"],
    "hil.conformance": ["check_conformance"],
    "hil.files.arrays": ["read_array"],
    "hil.files.curves": ["read_gamma"],
    "hil.files.flatness": ["read_flatness"],
    "hil.files.matrices": ["read_matrix", "write_matrix"],
    "hil.files.power_log": ["read_power_log"],
    "hil.opening": ["open_bench"],
    "hil.outcome": ["Curves", "Images", "Outcome", "Table"],
    "hil.patterns": ["DmdPattern", "SlmPattern"],
    "hil.records.playback": ["ReplayError"],
    "hil.records.replay": ["replay"],
    "hil.records.resume": ["resume"],
    "hil.result": ["Result"],
    "hil.runs": ["run"],
    "hil.scenarios": ["Limit", "scenario"],
    "hil.sweep": ["run_sweep", "Normal", "Uniform"],
    "hil.twin": ["make_twin"],
    "models.datasets": ["load_images"],
    "models.retrieval.rows": ["retrieve_matrix"],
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
