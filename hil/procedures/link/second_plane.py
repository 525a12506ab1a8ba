"""What a second, defocused camera adds to a matrix: the phase of each row, and the sign of every phase."""

import math
from dataclasses import replace

import numpy as np

from hil.bench.bench import Bench
from hil.bench.facts import Crosstalk, Gamma, Orientation, Passband
from hil.benchfile.footprint import DefocusedPlane, second_plane
from hil.calibrate.link.camera_footprint import frame_light
from hil.calibrate.link.ports import input_port
from hil.procedures.link.intensity import measure_by_intensity
from hil.procedures.link.link import Link, calibrated_link
from hil_devices.errors import BenchError
from hil_models.matrix.retrieval.row_phases import RowPhases, SecondPlane, fit_row_phases
from hil_models.matrix.transmission import TransmissionMatrix, unmask

_FRAMES, _FRAMING = 32, 6
_LEAST_CORRELATION = 0.8
_COARSE_INPUTS, _COARSE_SAMPLING = 18, 8


def with_true_phases(link: Link, tm: TransmissionMatrix) -> tuple[Link, TransmissionMatrix]:
    """The matrix with its rows' phases measured, and its link, whose gamma table may have changed sign."""
    bench = link.bench
    if not (plane := second_plane(bench.file)) or link.port.encoding.kind == "binary":
        bench.notes.append(
            "With no defocused camera, the rows' phases assume a flat wavefront on the camera."
        )
        return link, tm
    fit = _fit(link, tm, plane)
    rows = tm.rows * fit.factors[link.on_grid(link.outputs)][:, None]
    if fit.is_conjugate and link.panel in bench.gamma:
        link = Link(bench, replace(link.port, encoding=link.port.encoding.conjugated()), link.light)
        rows = rows.conj()
    _keep(link, plane, fit)
    return link, TransmissionMatrix.of_rows(rows, link.inputs, link.outputs)


def orient_by_a_coarse_matrix(bench: Bench) -> None:
    """A few large inputs are enough to show how a second camera lies, and the sign of the phase."""
    fine = calibrated_link(bench)

    def measure() -> None:
        side_px = fine.input_px * max(1.0, math.sqrt(fine.input_count / _COARSE_INPUTS))
        link = Link(bench, input_port(bench, round(side_px)), fine.light)
        with_true_phases(link, measure_by_intensity(link, _COARSE_SAMPLING))

    if second_plane(bench.file) and fine.port.encoding.kind != "binary":
        bench.calibration.run_step("second plane", measure)


def _fit(link: Link, tm: TransmissionMatrix, plane: DefocusedPlane) -> RowPhases:
    bench = link.bench
    phases = link.random_phases(_FRAMES, "defocused")
    frame_light(bench, plane.camera, list(link.patterns(phases[:_FRAMING])))
    seen = SecondPlane(link.frames(phases, camera=plane.camera), plane.pixel_m, plane.defocus_m)
    fields = link.on_grid(unmask(tm.field(link.fields(phases)), link.outputs))
    fit = fit_row_phases(fields, link.stride * plane.first_pixel_m, bench.file.wavelength_m, seen)
    if not fit.correlation > _LEAST_CORRELATION:
        raise BenchError(
            f"{plane.camera}: its frames match the first camera's fields, propagated, only to "
            f"{fit.correlation:.2f}. Check its magnification and rotation, and that its defocus is within a "
            "factor of two of the bench file's"
        )
    bench.notes.append(
        f"{plane.camera} was found {fit.defocus_m * 1e3:.2f} mm out of focus, nominally "
        f"{plane.defocus_m * 1e3:.2f}; its frames match the matrix to {fit.correlation:.3f}."
    )
    return fit


def _keep(link: Link, plane: DefocusedPlane, fit: RowPhases) -> None:
    store, encoding = link.bench.calibration, link.port.encoding
    found = {key: getattr(fit, key) for key in ("transposed", "flipped", "rotation_rad", "defocus_m")}
    store.put(link.light.camera, Orientation(camera=plane.camera, **found))
    if link.panel in link.bench.gamma:
        passband = Passband(carrier=np.add(encoding.carrier, 0.0).tolist(), bandwidth=encoding.bandwidth)
        store.put(link.panel, Gamma(phase_rad=encoding.phase_rad, is_sign_measured=True), passband)
        if crosstalk := store.get(Crosstalk, link.panel):
            store.put(link.panel, crosstalk.model_copy(update={"lean_px": encoding.lean_px}))
