"""Closed-loop optics scenarios that run on emulators and on the bench.

Names are imported on first use, so that the command line and the pytest plugin start at once.
"""

from importlib import import_module
from typing import Any

_PUBLIC = {
    "hil_devices.clock": ["WallClock"],
    "hil_devices.codecs": ["GammaTable", "grey_to_planes", "plane_weights"],
    "hil_devices.contracts": ["Frames", "Region"],
    "hil_devices.drivers.camera": ["CameraDriver"],
    "hil_devices.drivers.options": ["DriverOptions"],
    "hil_devices.drivers.registry": ["Driver", "open_driver", "parse_driver"],
    "hil_devices.errors": ["BenchError", "DeviceError", "HilError", "InputError", "OutOfRangeError"],
    "hil_devices.settings": ["Settings"],
    "hil_devices.specs": ["CameraSpec", "ShutterSpec"],
    "hil.bench.bench": ["Bench"],
    "hil.benchfile": ["load_bench"],
    "hil.calibrate.exposure": ["auto_expose"],
    "hil.bench.conformance": ["check_conformance"],
    "hil.files.arrays": ["read_array"],
    "hil.files.curves": ["read_gamma"],
    "hil.files.flatness": ["read_flatness"],
    "hil.files.matrices": ["read_matrix", "write_matrix"],
    "hil.files.power_log": ["read_power_log"],
    "hil.runs.opening": ["open_bench"],
    "hil.results.outcome": ["Curves", "Images", "Outcome", "Table"],
    "hil.bench.patterns": ["DmdPattern", "SlmPattern"],
    "hil.runs.records.playback": ["ReplayError"],
    "hil.runs.replay": ["replay"],
    "hil.runs.resume": ["resume"],
    "hil.results.result": ["Result"],
    "hil.runs.running": ["run"],
    "hil.results.limit": ["Limit"],
    "hil.scenarios": ["scenario"],
    "hil.runs.sweep": ["run_sweep", "Normal", "Uniform"],
    "hil.runs.twin": ["make_twin"],
    "hil_models.datasets": ["load_images"],
    "hil_models.matrix.retrieval.rows": ["retrieve_matrix"],
    "hil_sim.layout.parts": ["Part", "Screen"],
}
_HOME = {name: module for module, names in _PUBLIC.items() for name in names}

__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'hil' has no attribute {name!r}")
    return getattr(import_module(_HOME[name]), name)


def __dir__() -> list[str]:
    return __all__
