"""Choosing how a matrix is measured, and keeping it for the scenarios that need one."""

import numpy as np

from hil.bench.bench import Bench
from hil.bench.calibration import Request
from hil.bench.events import log
from hil.bench.facts import Matrix
from hil.benchfile.scenarios.fibre import MatrixMethod, MatrixOptions
from hil.benchfile.validation import validate
from hil.calibrate.fibre.panels import fibre_panel
from hil.procedures.fibre.holography import measure_by_holography
from hil.procedures.fibre.intensity import measure_by_intensity, refresh_by_intensity
from hil.procedures.fibre.link import FibreLink, calibrated_link
from hil.procedures.fibre.stepping import measure_by_stepping
from hil.results.outcome import Curves, Images
from hil_devices.errors import InputError
from hil_models.matrix.bases import make_basis
from hil_models.matrix.transmission import TransmissionMatrix, unmask
from hil_models.metrics import pearson

_TEST_PATTERNS = 32
_REFRESHED_ENOUGH = 0.97  # prediction correlation below which a refreshed matrix is measured anew


def measure_matrix(
    bench: Bench, options: MatrixOptions, link: FibreLink | None = None
) -> tuple[FibreLink, TransmissionMatrix]:
    method = options.method or ("holography" if bench.lighting.arms else "intensity")
    if method == "holography" and not bench.lighting.arms:
        raise InputError("scenarios.tm.method: holography needs a reference arm; use intensity")
    steps = options.steps or (16 if options.basis == "pixel" else 2 if method == "holography" else 4)
    if method == "phase-stepping" and steps < 3:
        raise InputError("scenarios.tm.steps: phase stepping needs at least 3")
    link = link or calibrated_link(bench)

    def measure() -> None:
        rest = np.exp(1j * link.random_phases(1, "rest")[0]).astype(np.complex64)
        start_s = bench.clock.now()
        if method == "intensity":
            tm = measure_by_intensity(link, options.sampling)
        elif method == "holography":
            basis = make_basis(options.basis, link.inputs, rest)
            tm = measure_by_holography(link, basis, steps, options.track_every)
        else:
            tm = measure_by_stepping(link, options.basis, rest, steps)
        _keep(link, tm, start_s, method)

    bench.calibration.run_step("matrix", measure, _request(options))
    tm = kept_matrix(link).transmission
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


def refresh(link: FibreLink, old: TransmissionMatrix, options: MatrixOptions) -> TransmissionMatrix:
    """Follow the fibre's drift since `old` was measured, by any method, from intensity frames alone."""
    bench = link.bench
    kept = bench.calibration.get(Matrix, link.panel.name)

    def measure() -> None:
        start_s = bench.clock.now()
        tm = refresh_by_intensity(link, old, options.sampling)
        _keep(link, tm, start_s, kept.method if kept else "intensity")

    bench.calibration.run_step("matrix refresh", measure, _request(options))
    return kept_matrix(link).transmission


def kept_matrix(link: FibreLink) -> Matrix:
    """The matrix last measured, however old, with its time and method."""
    return link.bench.calibration.require(Matrix, link.panel.name)


def _keep(link: FibreLink, tm: TransmissionMatrix, start_s: float, method: MatrixMethod) -> None:
    halfway_s = (start_s + link.bench.clock.now()) / 2
    link.bench.calibration.put(link.panel.name, Matrix(transmission=tm, measured_s=halfway_s, method=method))


def _request(options: MatrixOptions) -> Request:
    """The options to record: not defaults, which a release may change, nor the age limit."""
    return options.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude={"max_age_s"})


def check_prediction(link: FibreLink, tm: TransmissionMatrix) -> tuple[float, Images]:
    """The mean correlation of predicted with measured frames, on patterns that no fit has seen."""
    phases = link.random_phases(_TEST_PATTERNS, "matrix test")
    seen, predicted = link.frames(phases)[:, link.outputs], tm.intensity(np.exp(1j * phases))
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
    bench: Bench, preferred: MatrixMethod | None = None
) -> tuple[FibreLink, TransmissionMatrix]:
    """The matrix last measured if it is fresh, else that one refreshed if that is enough, else a new one.

    If the bench file or `preferred` names a method, a matrix from another method is not used.
    """
    options = matrix_options(bench, preferred)
    kept = bench.calibration.get(Matrix, fibre_panel(bench).name)
    if kept and options.method in (None, kept.method):
        link, tm = calibrated_link(bench), kept.transmission
        if bench.clock.now() - kept.measured_s <= options.max_age_s:
            return link, tm
        # A new hologram takes few more frames than a refresh, and much less computing.
        if kept.method == "intensity":
            tm = refresh(link, tm, options)
            if check_prediction(link, tm)[0] >= _REFRESHED_ENOUGH:
                bench.notes.append("The matrix was refreshed, because it was old.")
                return link, tm
    return measure_matrix(bench, options)
