"""`calibrate`: measure the bench, and save what was found."""

from hil.bench.bench import Bench
from hil.bench.facts import CoreOnCamera, CoreOnPanel
from hil.calibrate.fibre.survey import FibreSurvey, measured_light
from hil.results.outcome import Outcome
from hil_devices.settings import Settings
from hil_sim.layout.parts import Fibre


def calibrate(bench: Bench, options: Settings) -> Outcome:
    bench.calibration.forget()
    return _fibre_bench(bench) if bench.file.parts_of(Fibre) else _diffractive_bench(bench)


def _fibre_bench(bench: Bench) -> Outcome:
    survey = FibreSurvey(bench)
    survey.ensure()
    survey.look_at_core()
    core = bench.calibration.require(CoreOnCamera, survey.camera)
    beam = bench.calibration.require(CoreOnPanel, survey.panel.name)
    metrics = {
        "exposure_s": core.exposure_s,
        "settle_s": bench.settle_s[survey.panel.name],
        "stroke_rad": survey.panel.table.phase_rad[-1],
        "dark_dn": float(bench.dark().mean()),
        "beam_row_px": beam.centre_px[0],
        "beam_column_px": beam.centre_px[1],
        "core_row_px": core.window[0] + core.core_centre_px[0],
        "core_column_px": core.window[1] + core.core_centre_px[1],
        "core_diameter_px": measured_light(bench, core).diameter_px,
    }
    return Outcome(metrics, arrays={"dark": bench.dark()}, files={"calibration.json": survey.to_json()})


def _diffractive_bench(bench: Bench) -> Outcome:
    from hil.calibrate.d2nn.survey import DiffractiveSurvey  # loads torch

    survey = DiffractiveSurvey(bench)
    found = survey.calibrated()
    metrics = {f"gap{index + 1}_m": length_m for index, length_m in enumerate(found.optics.gaps_m)}
    metrics |= {"fit_residual": found.residual, "settle_s": max(bench.settle_s.values())}
    return Outcome(metrics, found.exhibits(), files={"calibration.json": survey.to_json()})
