"""Measuring the matrix from intensity frames alone, by phase retrieval, and following its drift."""

import numpy as np
from numpy.typing import NDArray

from hil.bench.events import log
from hil.benchfile.footprint import second_plane
from hil.calibrate.fibre.locate import frame_core
from hil.calibrate.fibre.survey import speckle_patterns
from hil.procedures.fibre.link import FibreLink
from hil_devices.errors import BenchError, InputError
from hil_models.matrix.phase_stepping import align_rows
from hil_models.matrix.retrieval.probes import FourierProbes
from hil_models.matrix.retrieval.refresh import refresh_matrix
from hil_models.matrix.retrieval.row_phases import SecondPlane, fit_row_phases
from hil_models.matrix.retrieval.rows import retrieve
from hil_models.matrix.transmission import Complex, TransmissionMatrix, unmask

MAX_SAMPLES = 2**30
_DEFOCUSED_FRAMES = 32
_LEAST_PLANE_CORRELATION = 0.8
_MOST_MISFIT = 0.15  # relative error of the amplitudes, above which no matrix explains the frames


def measure_by_intensity(link: FibreLink, sampling: int) -> TransmissionMatrix:
    bench = link.bench
    probes = FourierProbes(link.input_count, sampling, bench.seed, bench.compute)
    if (samples := probes.count * int(link.outputs.sum())) > MAX_SAMPLES:
        raise InputError(
            f"scenarios.tm: retrieval would hold {samples:,} intensities, and the limit is {MAX_SAMPLES:,}; "
            "lower sampling or raise calibration.input_px"
        )
    # In a random order, drift looks like noise about the matrix at half-time.
    order = bench.rng("probe order").permutation(probes.count)
    frames = _probe(link, probes, order, "Measuring the matrix")
    found = retrieve(probes, frames[np.argsort(order)])
    # A fit absorbs part of any error, so correct for its degrees of freedom: two for each complex unknown.
    misfit = float(np.median(found.misfit)) / (1 - 2 * probes.unknowns / probes.count) ** 0.5
    log.info("rows retrieved", frames=probes.count, median_misfit=misfit, restarts=found.restarts)
    if misfit > _MOST_MISFIT:
        raise BenchError(
            f"{bench.camera.name}: no matrix explains these frames: its amplitudes miss by {misfit:.0%}. "
            "Look for a missing analyser, a laser with several lines, a moving fibre or too little light"
        )
    rows = found.matrix * align_rows(found.matrix[:, :-1], link.outputs, link.stride)[:, None]
    return _as_matrix(link, rows * _defocused_factors(link, _as_matrix(link, rows))[:, None])


def refresh_by_intensity(link: FibreLink, old: TransmissionMatrix, sampling: int) -> TransmissionMatrix:
    """Bring `old` up to date from a quarter of the probes that a new measurement would take."""
    bench = link.bench
    probes = FourierProbes(link.input_count, sampling // 4 + 1, bench.seed + 1, bench.compute)
    count = FourierProbes(link.input_count, sampling).count // 4
    shown = bench.rng("refresh order").permutation(probes.count)[:count]
    frames = _probe(link, probes, shown, "Refreshing the matrix")
    return _as_matrix(link, refresh_matrix(np.column_stack([old.matrix, old.offset]), probes, shown, frames))


def _probe(link: FibreLink, probes: FourierProbes, indices: NDArray, label: str) -> NDArray[np.float32]:
    patterns = (link.pattern(probes.phases(index[None])[0]) for index in indices)
    return link.samples(patterns, link.outputs, label=label, count=len(indices))


def _as_matrix(link: FibreLink, rows: Complex) -> TransmissionMatrix:
    return TransmissionMatrix(
        np.ascontiguousarray(rows[:, :-1]), rows[:, -1].copy(), link.inputs, link.outputs
    )


def _defocused_factors(link: FibreLink, tm: TransmissionMatrix) -> Complex:
    """Each row's phase factor. One plane's intensities leave it open, and a defocused camera settles it."""
    bench = link.bench
    if not (plane := second_plane(bench.file)):
        bench.notes.append(
            "With no defocused camera, the rows' phases assume a flat wavefront on the camera."
        )
        return np.ones(len(tm.matrix), np.complex64)
    frame_core(bench, plane.camera, speckle_patterns(bench, 4, "speckle"))
    phases = link.random_phases(_DEFOCUSED_FRAMES, "defocused")
    frames = link.frames(phases, camera=plane.camera)
    fields = link.on_grid(unmask(tm.field(np.exp(1j * phases)), link.outputs))
    seen = SecondPlane(frames, plane.pixel_m, plane.defocus_m)
    fit = fit_row_phases(fields, link.stride * plane.first_pixel_m, bench.file.wavelength_m, seen)
    if not fit.correlation > _LEAST_PLANE_CORRELATION:
        raise BenchError(
            f"{plane.camera}: its frames match the first camera's fields, propagated, only to "
            f"{fit.correlation:.2f}. Check its magnification and rotation, and that its defocus is within a "
            "factor of two of the bench file's"
        )
    bench.notes.append(
        f"{plane.camera} was found {fit.defocus_m * 1e3:.2f} mm out of focus, nominally "
        f"{plane.defocus_m * 1e3:.2f}; its frames match the matrix to {fit.correlation:.3f}."
    )
    return fit.factors[link.on_grid(link.outputs)]
