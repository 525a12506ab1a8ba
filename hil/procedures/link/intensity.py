"""Measuring the matrix from intensity frames alone, by phase retrieval, and following its drift."""

import numpy as np
from numpy.typing import NDArray

from hil.bench.events import log
from hil.benchfile.footprint import MAX_SAMPLES
from hil.procedures.link.link import Link
from hil_devices.errors import BenchError, InputError
from hil_models.matrix.phase_stepping import align_rows
from hil_models.matrix.retrieval.probes import DenseProbes, FourierProbes
from hil_models.matrix.retrieval.refresh import refresh_matrix
from hil_models.matrix.retrieval.rows import correct_rows, retrieve
from hil_models.matrix.transmission import TransmissionMatrix, with_constant

_MOST_MISFIT = 0.15  # relative error of the amplitudes, above which no matrix explains the frames


def measure_by_intensity(link: Link, sampling: int) -> TransmissionMatrix:
    """Each row's phase is chosen to make the fields smooth, since one plane's intensities leave it open."""
    bench = link.bench
    probes = FourierProbes(link.input_count, sampling, bench.seed, bench.compute)
    if (samples := probes.count * int(link.outputs.sum())) > MAX_SAMPLES:
        raise InputError(
            f"scenarios.tm: retrieval would hold {samples:,} intensities, and the limit is {MAX_SAMPLES:,}; "
            "lower sampling or raise calibration.input_px"
        )
    phases = probes.phases(np.arange(probes.count))
    # In a random order, drift looks like noise about the matrix at half-time.
    order = bench.rng("probe order").permutation(probes.count)
    frames = _probe(link, phases[order], "Measuring the matrix")[np.argsort(order)]
    shown = with_constant(link.fields(phases))
    if link.port.encoding.kind == "binary":  # its fields are nothing like the phases that were asked for
        found = retrieve(DenseProbes(shown, bench.compute), frames)
    else:
        found = correct_rows(retrieve(probes, frames).matrix, probes, shown, frames)
    # A fit absorbs part of any error, so correct for its degrees of freedom: two for each complex unknown.
    misfit = float(np.median(found.misfit)) / (1 - 2 * probes.unknowns / probes.count) ** 0.5
    log.info("rows retrieved", frames=probes.count, median_misfit=misfit)
    if misfit > _MOST_MISFIT:
        raise BenchError(
            f"{bench.camera.name}: no matrix explains these frames: its amplitudes miss by {misfit:.0%}. "
            "Look for a missing analyser, a laser with several lines, a moving medium or too little light"
        )
    rows = found.matrix * align_rows(found.matrix[:, :-1], link.outputs, link.stride)[:, None]
    return TransmissionMatrix.of_rows(rows, link.inputs, link.outputs)


def refresh_by_intensity(link: Link, old: TransmissionMatrix, sampling: int) -> TransmissionMatrix:
    """Bring `old` up to date from under a quarter of the probes that a new measurement would take."""
    count = FourierProbes(link.input_count, sampling).count // 4
    phases = link.random_phases(count, "refresh")
    frames = _probe(link, phases, "Refreshing the matrix")
    rows = refresh_matrix(old.rows, with_constant(link.fields(phases)), frames, link.bench.compute)
    return TransmissionMatrix.of_rows(rows, link.inputs, link.outputs)


def _probe(link: Link, phases: NDArray, label: str) -> NDArray[np.float32]:
    return link.samples(link.patterns(phases), link.outputs, label=label, count=len(phases))
