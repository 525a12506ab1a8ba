"""`drift`: watch a matrix go stale, then refresh it from a quarter of the frames."""

from typing import Annotated

from pydantic import Field

from hil.bench.bench import Bench
from hil.procedures.fibre.link import FibreLink
from hil.procedures.fibre.measure import check_prediction, matrix_options, measure_matrix, refresh
from hil.results.outcome import Curves, Outcome
from hil.scenarios import Limit, scenario
from hil_devices.settings import Count, Positive, Settings


class DriftOptions(Settings):
    wait_s: Annotated[Positive, Field(le=7 * 86400)] = 3600.0
    """How long the fibre is left to drift, in the dark."""
    checks: Annotated[Count, Field(le=1000)] = 6
    """Times during the wait at which the matrix is tested."""


@scenario(
    DriftOptions,
    refreshed_correlation=Limit(min=0.98),
    fresh_correlation=None,
    stale_correlation=None,
    frame_share=None,
)
def drift(bench: Bench, options: DriftOptions) -> Outcome:
    link, settings = FibreLink(bench), matrix_options(bench, "intensity")
    first_frame = bench.acquirer.frames
    _, tm = measure_matrix(bench, settings, link)
    full_frames, measured_s = bench.acquirer.frames - first_frame, bench.kept["matrix"][1]
    minutes, correlations = [], []
    for check in range(options.checks + 1):
        if check:
            bench.sentinel.check()
            bench.lighting.darken()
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
