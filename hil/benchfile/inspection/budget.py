"""The photon budget: from the laser's power to the electrons in a pixel. It is good to a factor of two."""

import math

import numpy as np

from hil.benchfile.footprint import Footprint
from hil.benchfile.inspection import stops
from hil.benchfile.inspection.geometry import shows_phase
from hil.benchfile.tables import BenchFile
from hil_sim.layout.parts import Medium, Part, Scatterer

_PLANCK_TIMES_C = 1.986e-25  # J·m
_CROSSED = 0.25  # the share of the power that a fibre turns: between none and half
_ACCEPTED = 0.55  # of the light from random square inputs, the share inside the medium's NA
_EVEN_BEAM = 0.6  # of an even beam just wider than the footprint, the share that falls in it
_LEE_ORDER, _BINARY = 1 / math.pi**2, 0.35  # the share of the light that a DMD sends on


def power_w(file: BenchFile, end: str) -> float:
    """What reaches a stop while the panel shows random inputs."""
    lights = stops.footprints(file, "slm", "dmd")
    coherency = np.diag([file.devices[file.name_of("laser")].setup.power_w, 0j])
    for name, item in file.layout.route(end)[:-1]:
        if isinstance(item, Scatterer):
            coherency = item.transmission * np.trace(coherency) * np.eye(2) / 2
        elif isinstance(item, Medium):
            coherency = np.trace(coherency) * np.diag([1 - _CROSSED, _CROSSED])
        elif isinstance(item, Part):
            coherency = item.jones() @ coherency @ item.jones().conj().T
        elif name in lights:
            coherency = coherency * _coupling(file, name, lights[name])
    return float(np.trace(coherency).real)


def _coupling(file: BenchFile, panel: str, light: Footprint) -> float:
    spec, share = file.devices[panel].spec, _EVEN_BEAM
    if beam := stops.the_beam(file):
        waist_px = beam[1].waist_m / spec.pitch_m
        on_panel = math.prod(math.erf(side / waist_px / math.sqrt(2)) for side in spec.shape)
        share = min(on_panel, -math.expm1(-((stops.used_px(file, panel, light) / waist_px) ** 2) / 2))
    if file.devices[panel].kind == "dmd":
        share *= _LEE_ORDER if shows_phase(file, panel, light) else _BINARY
    return share * _ACCEPTED


def speckle_w(file: BenchFile, camera: str, light: Footprint) -> float:
    """The speckle's mean power on a pixel."""
    return power_w(file, camera) / (math.pi / 4 * light.diameter_px**2)


def filling_s(file: BenchFile, camera: str, pixel_w: float) -> float:
    """The exposure in which that power fills a pixel's well."""
    spec = file.devices[camera].spec
    return spec.well_e / (pixel_w * file.wavelength_m / _PLANCK_TIMES_C * spec.quantum_efficiency)


def modes(light: Footprint) -> float:
    return max(1.0, (math.pi / 2 * light.diameter_px * light.bandwidth) ** 2)
