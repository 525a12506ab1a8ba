"""`calibrate`: measure the bench, and save what was found."""

from hil.bench.bench import Bench
from hil.calibrate.fibre.calibration import calibrate_fibre, measured_light
from hil.results.outcome import Outcome
from hil_devices.settings import Settings
from hil_sim.layout.parts import Fibre


def calibrate(bench: Bench, options: Settings) -> Outcome:
    bench.kept.clear()
    if not bench.file.parts_of(Fibre):
        from hil.calibrate.d2nn.calibration import free_space_outcome

        return free_space_outcome(bench)
    found = calibrate_fibre(bench)
    metrics = {
        "exposure_s": found.exposure_s,
        "settle_s": found.settle_s,
        "stroke_rad": found.phase_rad[-1],
        "dark_dn": float(bench.dark().mean()),
        "beam_row_px": found.beam_centre_px[0],
        "beam_column_px": found.beam_centre_px[1],
        "core_row_px": found.window[0] + found.core_centre_px[0],
        "core_column_px": found.window[1] + found.core_centre_px[1],
        "core_diameter_px": measured_light(bench, found).diameter_px,
    }
    return Outcome(
        metrics, arrays={"dark": bench.dark()}, files={"calibration.json": found.model_dump_json()}
    )
