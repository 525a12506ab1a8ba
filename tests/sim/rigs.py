"""Small emulated benches under a laser of one watt, for the tests of single effects."""

from pathlib import Path

import numpy as np

import hil
from hil.benchfile.loading import bench_from_table
from hil.runs.emulation import build_world
from hil_devices.clock import VirtualClock

WAVELENGTH_M, PITCH_M, SIDE = 1e-6, 40e-6, 64
WHOLE = hil.Region(0, 0, SIDE, SIDE)
FAR_FIELD_M = SIDE * PITCH_M**2 / WAVELENGTH_M
"""The focal length at which the camera just holds the panel's far field."""


def rig(changes=(), **parts):
    """The parts, in order, between a flat SLM and a camera. A beam goes before the SLM."""
    before = [name for name in parts if name == "beam"]
    pixels = {"shape": [SIDE, SIDE], "pitch_m": PITCH_M}
    devices = {"laser": {"max_power_w": 1.0}, "slm": pixels | {"fill_factor": 1.0}, "camera": dict(pixels)}
    devices |= {"shutter": {}} if "reference" in parts else {}
    path = ["laser", *before, "slm", *(name for name in parts if name not in before), "camera"]
    table = {"format": 1, "wavelength_m": WAVELENGTH_M, "devices": devices, "optics": {"path": path, **parts}}
    world = build_world(bench_from_table(table, Path(), "rig", changes), VirtualClock())
    world.devices["laser"].set_emission(True)
    show(world, np.zeros(WHOLE.shape))
    return world


def show(world, codes):
    world.devices["slm"].show(np.asarray(codes, np.uint8), WHOLE)


def watts(world):
    """The power on each of the camera's field samples once all has settled, and their grid."""
    grid, start_s = world.devices["camera"].grid, world.clock.now() + 1
    (power,) = world.path("camera", grid).powers([(start_s, start_s + 1e-3)])
    return power, grid
