"""Choosing how a matrix is measured, and keeping it for the scenarios that need one."""

import numpy as np

from hil.bench.bench import Bench
from hil.bench.calibration import Request
from hil.bench.events import log
from hil.bench.facts import Matrix
from hil.benchfile.footprint import link_ends
from hil.benchfile.scenarios.link import MatrixMethod, MatrixOptions
from hil.benchfile.validation import validate
from hil.procedures.link.holography import UnusableArmError, measure_by_holography
from hil.procedures.link.intensity import measure_by_intensity, refresh_by_intensity
from hil.procedures.link.link import Link, calibrated_link
from hil.procedures.link.second_plane import with_true_phases
from hil.procedures.link.stepping import measure_by_stepping
from hil.results.outcome import Curves, Images
from hil_devices.errors import InputError
from hil_models.matrix.bases import make_basis
from hil_models.matrix.transmission import TransmissionMatrix, unmask
from hil_models.metrics import pearson

GOOD_ENOUGH = 0.97
"""The prediction correlation below which an old or refreshed matrix is not used."""
_CLEAN_HOLOGRAMS = 0.985  # less suggests sidebands that overlap, which intensities do not suffer from
_TEST_PATTERNS = 32


def measure_matrix(
    bench: Bench, options: MatrixOptions, link: Link | None = None
) -> tuple[Link, TransmissionMatrix]:
    if options.method == "holography" and not bench.lighting.arms:
        raise InputError("scenarios.tm.method: holography needs a reference arm; use intensity")
    if options.method == "phase-stepping" and (options.steps or 3) < 3:
        raise InputError("scenarios.tm.steps: phase stepping needs at least 3")
    start = link or calibrated_link(bench)
    if start.port.encoding.kind == "binary" and options.method not in (None, "intensity"):
        raise InputError(
            f"scenarios.tm.method: in a straight beam {start.panel} cannot step a phase; use intensity"
        )
    bench.calibration.run_step("matrix", lambda: _measure(start, options), _request(options))
    link, tm = kept_matrix(bench)
    log.info("matrix measured", basis=options.basis, shape=tm.matrix.shape)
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


def _measure(link: Link, options: MatrixOptions) -> None:
    bench, start_s = link.bench, link.bench.clock.now()
    has_arm = bench.lighting.arms and link.port.encoding.kind != "binary"
    method = options.method or ("holography" if has_arm else "intensity")
    steps = options.steps or (16 if options.basis == "pixel" else 2 if method == "holography" else 4)
    rest = np.exp(1j * link.random_phases(1, "rest")[0]).astype(np.complex64)
    if method == "phase-stepping":
        tm = measure_by_stepping(link, options.basis, rest, steps)
    if method == "holography":
        try:
            basis = make_basis(options.basis, link.inputs, rest)
            tm, score = measure_by_holography(link, basis, steps, options.track_every)
            if score < _CLEAN_HOLOGRAMS and not options.method:
                raise UnusableArmError(
                    f"one from the reference arm's holograms predicted frames only to {score:.3f}"
                )
        except UnusableArmError as error:
            if options.method:
                raise
            bench.notes.append(f"The matrix was measured from intensities, which takes more frames: {error}.")
            method, start_s = "intensity", bench.clock.now()
    if method == "intensity":
        link, tm = with_true_phases(link, measure_by_intensity(link, options.sampling))
    keep(link, tm, start_s, method)


def refresh(link: Link, old: TransmissionMatrix, options: MatrixOptions) -> TransmissionMatrix:
    """Follow the medium's drift since `old` was measured, by any method, from intensity frames alone."""
    bench = link.bench
    kept = bench.calibration.get(Matrix, link.panel)

    def measure() -> None:
        start_s = bench.clock.now()
        keep(
            link,
            refresh_by_intensity(link, old, options.sampling),
            start_s,
            kept.method if kept else "intensity",
        )

    bench.calibration.run_step("matrix refresh", measure, _request(options))
    return matrix_fact(bench).transmission


def matrix_fact(bench: Bench) -> Matrix:
    """The matrix last measured, however old, with its ports, time and method."""
    return bench.calibration.require(Matrix, link_ends(bench.file)[0])


def kept_matrix(bench: Bench) -> tuple[Link, TransmissionMatrix]:
    kept = matrix_fact(bench)
    return Link(bench, kept.inputs, kept.outputs), kept.transmission


def keep(link: Link, tm: TransmissionMatrix, start_s: float, method: MatrixMethod) -> None:
    halfway_s = (start_s + link.bench.clock.now()) / 2
    fact = Matrix(transmission=tm, inputs=link.port, outputs=link.light, measured_s=halfway_s, method=method)
    link.bench.calibration.put(link.panel, fact)


def _request(options: MatrixOptions) -> Request:
    """The options to record: not defaults, which a release may change, nor the age limit."""
    return options.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude={"max_age_s"})


def check_prediction(
    link: Link, tm: TransmissionMatrix, purpose: str = "matrix test"
) -> tuple[float, Images]:
    """The mean correlation of predicted with measured frames, on patterns that no fit has seen."""
    phases = link.random_phases(_TEST_PATTERNS, purpose)
    seen, predicted = link.frames(phases)[:, link.outputs], tm.intensity(link.fields(phases))
    pair = link.on_grid(unmask(np.stack([predicted[0], seen[0]]), link.outputs))
    exhibit = Images("A random pattern", [("predicted", pair[0]), ("measured", pair[1])])
    core = link.core[link.outputs]  # the dark rim would be too easy to predict
    return float(pearson(predicted[:, core], seen[:, core]).mean()), exhibit


def matrix_options(bench: Bench, preferred: MatrixMethod | None = None) -> MatrixOptions:
    """The bench file's `[scenarios.tm]`, with the `preferred` method if it names none."""
    return validate(
        MatrixOptions, {"method": preferred, **bench.file.scenarios.get("tm", {})}, "scenarios.tm"
    )


def current_matrix(
    bench: Bench, preferred: MatrixMethod | None = None, link: Link | None = None
) -> tuple[Link, TransmissionMatrix]:
    """The matrix last measured if it is fresh, else that one refreshed if that is enough, else a new one.

    If the bench file or `preferred` names a method, a matrix from another method is not used. Nor is one
    between other ports than those of `link`.
    """
    options = matrix_options(bench, preferred)
    kept = bench.calibration.get(Matrix, link_ends(bench.file)[0])
    if (
        kept
        and options.method in (None, kept.method)
        and (not link or (link.port, link.light) == (kept.inputs, kept.outputs))
    ):
        old_link, tm = kept_matrix(bench)
        if bench.clock.now() - kept.measured_s <= options.max_age_s:
            return old_link, tm
        # A new hologram takes few more frames than a refresh, and much less computing.
        if kept.method == "intensity":
            tm = refresh(old_link, tm, options)
            if check_prediction(old_link, tm)[0] >= GOOD_ENOUGH:
                bench.notes.append("The matrix was refreshed, because it was old.")
                return old_link, tm
    return measure_matrix(bench, options, link)
