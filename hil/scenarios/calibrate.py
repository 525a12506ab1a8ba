"""`calibrate`: measure the bench, and save what was found."""

import numpy as np

from hil.bench.bench import Bench
from hil.bench.facts import Crosstalk, Flicker, Gamma, Orientation, PanelFootprint
from hil.benchfile.footprint import is_diffractive, is_far_field
from hil.calibrate.link.survey import LinkSurvey
from hil.procedures.link.link import calibrated_link
from hil.procedures.link.second_plane import orient_by_a_coarse_matrix
from hil.results.outcome import Outcome
from hil_devices.settings import Settings

_UNKNOWN_SIGN = (
    "No frame of this bench shows the sign of the phase, and no score depends on it. A defocused camera or a "
    "tilted beam would show it."
)


def calibrate(bench: Bench, options: Settings) -> Outcome:
    bench.calibration.forget()
    if is_far_field(bench.file):
        from hil.procedures.far_field.findings import calibration_outcome  # loads torch

        return calibration_outcome(bench)
    return _diffractive_bench(bench) if is_diffractive(bench.file) else _link(bench)


def _link(bench: Bench) -> Outcome:
    survey, store = LinkSurvey(bench), bench.calibration
    link = calibrated_link(bench)
    if not store.get(Orientation, link.light.camera):
        orient_by_a_coarse_matrix(bench)
        link = calibrated_link(bench)
    beam, light, encoding = store.require(PanelFootprint, link.panel), link.light, link.port.encoding
    metrics = {
        "exposure_s": light.exposure_s,
        "settle_s": bench.settle_s[link.panel],
        "stroke_rad": encoding.table.phase_rad[-1],
        "dark_dn": float(bench.dark().mean()),
        "hot_pixels": np.count_nonzero(~bench.snapshots.dark(light.camera).sound),
        "beam_row_px": beam.centre_px[0],
        "beam_column_px": beam.centre_px[1],
        "beam_width_px": np.mean(link.port.across) * link.input_px,
        "beam_bandwidth": encoding.bandwidth,
        "carrier_row": encoding.carrier[0],
        "carrier_column": encoding.carrier[1],
        "core_row_px": light.window[0] + light.centre_px[0],
        "core_column_px": light.window[1] + light.centre_px[1],
        "core_diameter_px": light.width_px,
        "speckle_bandwidth": light.bandwidth,
    }
    if crosstalk := store.get(Crosstalk, link.panel):
        metrics["crosstalk_px"] = crosstalk.sigma_px
    if (flicker := store.get(Flicker, link.panel)) and flicker.frequency_hz:
        metrics["flicker_hz"] = flicker.frequency_hz
    gamma = store.get(Gamma, link.panel)
    notes = [_UNKNOWN_SIGN] if gamma and not gamma.is_sign_measured else []
    has_table = gamma and bench.file.devices[link.panel].setup.gamma_table
    if has_table and bench.gamma.nominal[link.panel].phase_rad[-1] * metrics["stroke_rad"] < 0:
        notes = [
            f"{link.panel}: its phase runs the other way than in setup.gamma_table, so the table is negated."
        ]
    return Outcome(metrics, [], {"dark": bench.dark()}, notes, {"calibration.json": survey.to_json()})


def _diffractive_bench(bench: Bench) -> Outcome:
    from hil.calibrate.d2nn.survey import DiffractiveSurvey  # loads torch

    survey = DiffractiveSurvey(bench)
    found = survey.calibrated()
    metrics = {f"gap{index + 1}_m": length_m for index, length_m in enumerate(found.optics.gaps_m)}
    metrics |= {"fit_residual": found.residual, "settle_s": max(bench.settle_s.values())}
    return Outcome(metrics, found.exhibits(), files={"calibration.json": survey.to_json()})
