"""Measuring the matrix by phase stepping, with no reference arm.

This is phase-shifting interferometry with a co-propagating reference: the inputs that are not being probed
are held still, and their speckle is the reference.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hil.calibrate.exposure import auto_expose
from hil.procedures.link.link import Link
from hil_models.matrix.bases import Basis, BasisName, make_basis
from hil_models.matrix.phase_stepping import align_rows, half_matrix, join_halves
from hil_models.matrix.retrieval.rows import polish_rows
from hil_models.matrix.transmission import Complex, TransmissionMatrix, with_constant

Seen = list[tuple[Complex, NDArray]]
"""Blocks of the fields that were shown, each with its intensities."""

_JOINING_FRAMES = 96  # random patterns over both halves, which give the phase between the halves
_FRAMES_PER_GROUP = 256  # one block of the acquisition loop


def measure_by_stepping(link: Link, name: BasisName, rest: Complex, steps: int) -> TransmissionMatrix:
    """The left half of the inputs is probed against the right half, and then the other way round."""
    bench = link.bench
    left = np.arange(link.inputs.shape[1]) < link.inputs.shape[1] // 2
    bases = [make_basis(name, link.inputs, rest, link.inputs & half) for half in (left, ~left)]
    joining = link.random_phases(_JOINING_FRAMES, "joining")
    with bench.keeping_view():
        bright = [basis.phases(0, 0.0) for basis in bases]
        auto_expose(bench, list(link.patterns(np.vstack([bright, joining[:2]]))), fill=0.5)
        seen: Seen = []
        first = _measure_half(link, bases[0], steps, "left", seen)
        intensities = _look(link, joining, seen)
        second = _measure_half(link, bases[1], steps, "right", seen)
        scale = np.float32(np.sqrt(link.light.exposure_s / bench.view().exposure_s))
    rows = np.column_stack(join_halves(first, second, np.exp(1j * joining), intensities))
    # So far the panel was taken to be ideal.
    shown, frames = map(np.concatenate, zip(*seen, strict=True))
    rows = polish_rows(rows, with_constant(shown), frames, bench.compute)
    turns = align_rows(rows[:, :-1], link.outputs, link.stride) * scale
    return TransmissionMatrix.of_rows(rows * turns[:, None], link.inputs, link.outputs)


def _look(link: Link, phases: NDArray, seen: Seen) -> NDArray:
    seen.append((link.fields(phases), link.frames(phases)[:, link.outputs]))
    return seen[-1][1]


def _measure_half(link: Link, basis: Basis, steps: int, half: str, seen: Seen) -> Complex:
    """Probe against two references in turn, since a speckle reference is dark at some outputs."""
    second_rest = np.exp(1j * link.random_phases(1, "second reference")[0]).astype(np.complex64)
    bases = [basis, replace(basis, rest=second_rest)]
    passes = [
        _probe(link, each, steps, f"Measuring the {half} half, pass {n}", seen)
        for n, each in enumerate(bases, 1)
    ]
    return half_matrix(bases, *map(np.stack, zip(*passes, strict=True)))


def _probe(link: Link, basis: Basis, steps: int, label: str, seen: Seen) -> tuple[NDArray, NDArray]:
    """The first harmonic and the mean of each probe's intensities over the steps."""
    beats, means, rng = [], [], link.bench.rng(label)
    size = max(1, _FRAMES_PER_GROUP // steps)
    for start in range(0, len(basis.probes), size):
        probes = range(start, min(start + size, len(basis.probes)))
        phases, weights = basis.stepped(probes, steps, rng)
        intensities = _look(link, phases, seen).reshape(len(probes), steps, -1)
        beats.append((weights @ intensities)[:, 0])
        means.append(intensities.mean(axis=1))
        link.bench.on_progress(label, probes.stop, len(basis.probes))
    return np.concatenate(beats), np.concatenate(means)
