"""`focus`: bring the light to one point of the fibre's output at a time."""

import numpy as np
from numpy.typing import NDArray

from hil.bench.bench import Bench
from hil.benchfile.scenarios.fibre import FocusOptions
from hil.benchfile.scenarios.shipped import IDEAL_SPOT_ERROR
from hil.calibrate.exposure import auto_expose
from hil.calibrate.faint_light import measure_with_faint_light
from hil.procedures.fibre.ideal_focus import ideal_shares
from hil.procedures.fibre.link import FibreLink, calibrated_link
from hil.procedures.fibre.measure import current_matrix
from hil.results.outcome import Images, Outcome
from hil_models.shaping.complex_focus import sharpest_fields
from hil_models.shaping.projection import conjugate_phases, sharpest_foci

_SPIRAL_REACH = 0.7  # of the core's radius
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))
_IMPOSSIBLE = (
    "No focus can beat the ideal spot, so these frames mislead. Turn off the camera's gamma, sharpening and "
    "noise suppression, raise its black level, and check that its window holds all of the light."
)
_OPTIMISER_STEPS = 60


def focus(bench: Bench, options: FocusOptions) -> Outcome:
    if options.method == "complex":
        calibrated_link(bench).prepare_encoding()
    link, tm = current_matrix(bench)
    outputs = _spiral(link, options.points)
    if options.method == "complex":
        patterns = list(link.encoded_patterns(sharpest_fields(tm, outputs)))
    elif options.method == "conjugate":
        patterns = list(link.patterns(conjugate_phases(tm, outputs)))
    else:
        patterns = list(
            link.patterns(sharpest_foci(tm, outputs, link.panel.table, _OPTIMISER_STEPS, bench.compute))
        )
    speckle_rate = (
        link.frames(link.random_phases(8, "speckle"))[:, link.core].mean() / bench.view().exposure_s
    )
    with bench.keeping_view():
        exposure_s = auto_expose(bench, patterns[:4], fill=0.5)
        frames = measure_with_faint_light(bench, patterns)
    peaks = frames[:, link.outputs][np.arange(len(outputs)), outputs]
    ratios = peaks / frames.sum(axis=(1, 2), dtype=float) / ideal_shares(link, tm, outputs, frames)
    excess = max(0.0, ratios.mean() - 1)
    shown = [(f"power ratio {ratio:.2f}", frame) for ratio, frame in zip(ratios[:3], frames, strict=False)]
    return Outcome(
        {
            "power_ratio": ratios.mean(),
            "excess_over_ideal": excess,
            "enhancement": peaks.mean() / exposure_s / speckle_rate,
        },
        [Images("Focus", [*shown, ("the first, log scale", np.log10(frames[0].clip(peaks[0] / 1e4)))])],
        {"points_px": np.argwhere(link.outputs)[outputs], "power_ratios": ratios},
        [_IMPOSSIBLE] if excess > IDEAL_SPOT_ERROR else [],
    )


def _spiral(link: FibreLink, count: int) -> NDArray[np.intp]:
    """The outputs nearest to points spread evenly over the inner core, on a golden-angle spiral."""
    turn = np.arange(count)
    points = (
        _SPIRAL_REACH * link.light.diameter_px / 2 * np.sqrt(turn / count) * np.exp(1j * _GOLDEN_ANGLE * turn)
    )
    rows, columns = (np.argwhere(link.outputs) - link.calibration.core_centre_px).T
    return np.abs(columns + 1j * rows - points[:, None]).argmin(axis=1)
