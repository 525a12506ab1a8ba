"""Choosing how a matrix is measured, and keeping it for the scenarios that need one."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from devices.errors import InputError
from devices.settings import Count, Positive, Settings, Whole
from hil.bench import Bench
from hil.events import log
from hil.fibre.holography import measure_by_holography
from hil.fibre.link import FibreLink
from hil.fibre.stepping import measure_by_stepping
from hil.outcome import Curves, Images
from hil.validation import validate
from models.bases import BasisName, make_basis
from models.matrix import TransmissionMatrix


class MatrixOptions(Settings):
    method: Literal["holography", "phase-stepping"] | None = None
    """By default, holography if the bench has a reference arm."""
    basis: BasisName = "plane-wave"
    """The probes."""
    steps: Annotated[Count, Field(ge=2, le=64)] | None = None
    """Phases at which each probe is shown. By default 2 for holography, 4 for stepping, and 16 for pixels."""
    track_every: Whole = 8
    """Frames between two looks at the reference arm's drift. 0 turns tracking off."""
    max_age_s: Positive = 600.0
    """A later scenario on the same open bench measures an older matrix again."""


def measure_matrix(bench: Bench, options: MatrixOptions) -> tuple[FibreLink, TransmissionMatrix]:
    method = options.method or ("holography" if bench.lighting.arms else "phase-stepping")
    if method == "holography" and not bench.lighting.arms:
        raise InputError("scenarios.tm.method: holography needs a reference arm; use phase-stepping")
    steps = options.steps or (16 if options.basis == "pixel" else 2 if method == "holography" else 4)
    if method == "phase-stepping" and steps < 3:
        raise InputError("scenarios.tm.steps: phase stepping needs at least 3")
    link = FibreLink(bench)
    rest = np.exp(1j * link.random_phases(1, "rest")[0]).astype(np.complex64)
    start_s = bench.clock.now()
    if method == "holography":
        tm = measure_by_holography(
            link, make_basis(options.basis, link.inputs, rest), steps, options.track_every
        )
    else:
        tm = measure_by_stepping(link, options.basis, rest, steps)
    bench.kept["matrix"] = tm, (start_s + bench.clock.now()) / 2
    log.info("matrix measured", method=method, basis=options.basis, shape=tm.matrix.shape)
    values = tm.singular_values()
    middle = tuple(slice(max(0, side // 2 - 64), side // 2 + 64) for side in tm.matrix.shape)
    bench.exhibits += [
        Images(
            "Transmission matrix",
            [(f"the middle of {len(tm.matrix)} × {link.input_count}", tm.matrix[middle])],
        ),
        Curves(
            "Singular values", np.arange(len(values)), {"measured": values / values[0]}, "index", "relative"
        ),
    ]
    return link, tm


def current_matrix(bench: Bench) -> tuple[FibreLink, TransmissionMatrix]:
    """The matrix last measured if it is fresh, else a new one by the bench file's `[scenarios.tm]`."""
    options = validate(MatrixOptions, bench.file.scenarios.get("tm", {}), "scenarios.tm")
    tm, measured_s = bench.kept.get("matrix", (None, -np.inf))
    if bench.clock.now() - measured_s > options.max_age_s:
        return measure_matrix(bench, options)
    return FibreLink(bench), tm
