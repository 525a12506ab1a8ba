"""A measured matrix as the emulators take it: between samples on the fibre's two facets."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hil.bench.bench import Bench
from hil.benchfile import BenchFile
from hil.procedures.link.link import Link
from hil_devices.errors import InputError
from hil_models.matrix.holography import find_carrier
from hil_models.matrix.transmission import TransmissionMatrix, unmask
from hil_sim.layout.parts import Beam, Fibre
from hil_sim.optics.grid import Grid


@dataclass(frozen=True)
class PlacedMatrix:
    matrix: NDArray[np.complex64]
    keys: dict[str, object]
    """The bench file's keys that put the matrix where it was measured."""


def magnifications(bench: Bench) -> tuple[float, float]:
    """From the SLM to the fibre, and from the fibre to the camera."""
    fibre, found = the_fibre(bench.file), []
    for start, end in ((bench.slm.name, fibre), (fibre, bench.camera.name)):
        (magnification, defocus), (power, _) = bench.file.layout.rays(start, end)
        if defocus or power or magnification < 0:
            raise InputError(f"a twin needs {start} to be imaged onto {end} by a relay")
        found.append(float(magnification))
    return found[0], found[1]


def the_fibre(file: BenchFile) -> str:
    if len(fibres := file.parts_of(Fibre)) != 1:
        raise InputError(f"a twin needs one fibre under [optics], and {file.name!r} has {len(fibres)}")
    return next(iter(fibres))


def widened(link: Link) -> Link:
    """Take in more light beyond the core's edge, without which interpolation would ring inside it."""
    return Link(link.bench, link.port, replace(link.light, rim_px=0.75 / link.light.bandwidth))


def place_matrix(link: Link, measured: TransmissionMatrix) -> PlacedMatrix:
    bench, region, view = link.bench, link.region, link.bench.view()
    slm, camera, fibre = bench.slm, bench.camera, the_fibre(bench.file)
    inward, outward = magnifications(bench)

    rows, columns = np.nonzero(measured.outputs)
    first, last = np.array([rows.min(), columns.min()]), np.array([rows.max(), columns.max()])
    sampled = measured.outputs[first[0] : last[0] + 1 : link.stride, first[1] : last[1] + 1 : link.stride]
    centre_px = (view.region[:2] + (first + last + 1) / 2) * view.binning

    flat = measured.matrix.sum(axis=1)  # unmodulated light leaves the panel as a flat pattern does
    plain = max(0.0, float(np.vdot(flat, measured.offset).real / np.vdot(flat, flat).real))
    inputs = Grid(measured.inputs.shape, link.input_px * slm.spec.pitch_m)
    columns_on_grid = unmask(measured.matrix, measured.inputs)
    # The rest of the offset comes from outside the inputs, where the panel stays flat. The grid's corners
    # stay flat too, so sharing it among their columns reproduces it.
    stray = (measured.offset - plain * flat) / (1 + plain)
    columns_on_grid[:, ~measured.inputs] = stray[:, None] / np.count_nonzero(~measured.inputs)
    for beam in bench.file.parts_of(Beam).values():  # the emulators apply the beam's profile themselves
        columns_on_grid *= np.exp((inputs.radius() / beam.waist_m) ** 2).astype(np.float32)
    matrix = np.zeros((sampled.size, measured.inputs.size), np.complex64)
    matrix[sampled.ravel()] = columns_on_grid.reshape(len(columns_on_grid), -1)

    keys = {
        f"devices.{slm.name}.emulator.offset_px": [
            start + (size - side) / 2
            for start, size, side in zip(region[:2], region.shape, slm.spec.shape, strict=True)
        ],
        f"devices.{slm.name}.emulator.lit_px": list(region.shape),
        f"devices.{slm.name}.emulator.unmodulated": plain**2 / (1 + plain**2),
        f"devices.{camera.name}.emulator.offset_px": (centre_px - np.array(camera.spec.shape) / 2).tolist(),
        f"optics.{fibre}.emulator.input_shape": list(inputs.shape),
        f"optics.{fibre}.emulator.input_pitch_m": inputs.pitch_m * inward,
        f"optics.{fibre}.emulator.output_shape": list(sampled.shape),
        f"optics.{fibre}.emulator.output_pitch_m": link.stride * view.binning * camera.spec.pitch_m / outward,
    }
    return PlacedMatrix(matrix, keys)


def measure_carrier(link: Link) -> list[float]:
    """The reference arm's fringes per sensor pixel. Their sign cannot be seen in a frame."""
    phases = link.random_phases(8, "twin carrier")
    speckles = link.frames(phases)
    with link.bench.lighting.reference():
        holograms = link.bench.snap(link.patterns(phases)).pixels - link.bench.dark()
    carrier = find_carrier(holograms - speckles - (holograms - speckles).mean(axis=0), link.light.bandwidth)
    return [float(cycles) / link.bench.view().binning for cycles in carrier]
