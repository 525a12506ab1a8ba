"""`drift`: watch a matrix go stale, then refresh it from a quarter of the frames."""

from hil.bench.bench import Bench
from hil.benchfile.scenarios.link import DriftOptions
from hil.procedures.link.link import calibrated_link
from hil.procedures.link.measure import (
    check_prediction,
    matrix_fact,
    matrix_options,
    measure_matrix,
    refresh,
)
from hil.results.outcome import Curves, Outcome


def drift(bench: Bench, options: DriftOptions) -> Outcome:
    link, settings = calibrated_link(bench), matrix_options(bench, "intensity")
    first_frame = bench.acquirer.frames
    link, tm = measure_matrix(bench, settings, link)
    full_frames, measured_s = bench.acquirer.frames - first_frame, matrix_fact(bench).measured_s
    minutes, correlations = [], []
    for check in range(options.checks + 1):
        if check:
            bench.sentinel.check()
            bench.lighting.stand_by()
            bench.clock.sleep(options.wait_s / options.checks)
            bench.sentinel.accept_drift()
        minutes.append((bench.clock.now() - measured_s) / 60)
        correlations.append(check_prediction(link, tm)[0])
        bench.on_progress("Waiting", check, options.checks)

    first_frame = bench.acquirer.frames
    tm = refresh(link, tm, settings)
    share = (bench.acquirer.frames - first_frame) / full_frames
    refreshed, picture = check_prediction(link, tm)
    lines = {"the first matrix": correlations, "after the refresh": [refreshed] * len(minutes)}
    return Outcome(
        {
            "refreshed_correlation": refreshed,
            "fresh_correlation": correlations[0],
            "stale_correlation": correlations[-1],
            "frame_share": share,
        },
        [
            Curves("Drift", minutes, dict(lines), "minutes since the matrix", "prediction correlation"),
            picture,
        ],
    )
