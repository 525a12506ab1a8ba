"""`focus`: bring the light to one point of the medium's output at a time."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hil.bench.bench import Bench
from hil.bench.ports import ellipse
from hil.benchfile.footprint import has_ideal_spot
from hil.benchfile.scenarios.link import FocusOptions
from hil.benchfile.scenarios.shipped import IDEAL_SPOT_ERROR
from hil.calibrate.exposure import auto_expose
from hil.calibrate.faint_light import measure_with_faint_light
from hil.procedures.link.ideal_focus import ideal_shares
from hil.procedures.link.link import Link, calibrated_link
from hil.procedures.link.stored import matrix_for
from hil.results.outcome import Images, Outcome
from hil_models.matrix.transmission import TransmissionMatrix
from hil_models.shaping.complex_focus import sharpest_fields
from hil_models.shaping.projection import best_foci

_SPIRAL_REACH = 0.7  # of the core's radius
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))
_IMPOSSIBLE = (
    "No focus can beat the ideal spot, so these frames mislead. Turn off the camera's gamma, sharpening and "
    "noise suppression, raise its black level, and check that its window holds all of the light."
)
_OPTIMISER_STEPS = 120
_SHARPNESS = 0.9  # a little short of the largest share, whose dim foci would sink into the matrix's errors
_SPECKLES = 16
_EXPOSED_ON = 16  # of the foci


def focus(bench: Bench, options: FocusOptions) -> Outcome:
    if options.method == "complex" and not options.matrix:
        calibrated_link(bench).check_amplitude()
    link, tm = matrix_for(bench, options.matrix)
    outputs, has_ideal = _spiral(link, options.points), has_ideal_spot(bench.file)
    arrays = {"points_px": np.argwhere(link.outputs)[outputs]}
    if options.method == "complex":
        patterns = list(link.encoded_patterns(sharpest_fields(tm, outputs)))
    else:
        steps = _OPTIMISER_STEPS if options.method == "optimised" else 0
        response, sharpness = link.encoder.response(link.port, bench.compute), _SHARPNESS * has_ideal
        phases = best_foci(tm, tm.rows[outputs, None], np.ones(1), response, sharpness, steps, bench.compute)
        patterns, arrays["phases_rad"] = list(link.patterns(phases)), phases
    # Light may fade across the window, so foci that are scored by it meet the speckle round them.
    area = (
        link.core
        if has_ideal
        else ellipse(link.core.shape, link.light.centre_px, (_SPIRAL_REACH * link.light.width_px + 2,) * 2)
    )
    speckles = link.random_phases(_SPECKLES, "speckle")
    speckle_rate = link.frames(speckles)[:, area].mean() / bench.view().exposure_s
    with bench.keeping_view():
        exposure_s = auto_expose(bench, patterns[:_EXPOSED_ON], fill=0.5)
        frames = (
            measure_with_faint_light(bench, patterns) if has_ideal else bench.measure(patterns, saturated=0)
        )
    peaks = frames[:, link.outputs][np.arange(len(outputs)), outputs]
    enhancements = peaks / exposure_s / speckle_rate
    ideal = (
        _ideal_peaks(link, tm, outputs).mean()
        / tm.intensity(_ideal_fields(link, speckles))[:, area[link.outputs]].mean()
    )
    outcome = Outcome(
        {"enhancement": enhancements.mean(), "enhancement_ratio": enhancements.mean() / ideal},
        arrays=arrays | {"enhancements": enhancements},
    )
    titles = [f"enhancement {each:.0f}" for each in enhancements]
    if has_ideal:
        ratios = peaks / frames.sum(axis=(1, 2), dtype=float) / ideal_shares(link, tm, outputs, frames)
        excess, titles = max(0.0, ratios.mean() - 1), [f"power ratio {ratio:.2f}" for ratio in ratios]
        outcome = replace(
            outcome, metrics={"power_ratio": ratios.mean(), "excess_over_ideal": excess} | outcome.metrics
        )
        outcome.arrays["power_ratios"] = ratios
        outcome.notes.extend([_IMPOSSIBLE] if excess > IDEAL_SPOT_ERROR else [])
    faint = ("the first, log scale", np.log10(frames[0].clip(peaks[0] / 1e4)))
    outcome.exhibits.append(Images("Focus", [*zip(titles[:3], frames, strict=False), faint]))
    return outcome


def _ideal_fields(link: Link, phases: NDArray) -> NDArray:
    """What a flawless panel of the same kind would show."""
    return np.cos(phases) > 0 if link.port.encoding.kind == "binary" else np.exp(1j * phases)


def _ideal_peaks(link: Link, tm: TransmissionMatrix, outputs: NDArray[np.intp]) -> NDArray:
    """What the matrix promises for phase conjugation by such a panel."""
    rows, offset = tm.matrix[outputs], tm.offset[outputs]
    steady = offset + rows.sum(axis=1) * _ideal_fields(link, np.array([0, np.pi])).mean()
    fields = _ideal_fields(link, np.angle(steady[:, None]) - np.angle(rows))
    return np.abs((rows * fields).sum(axis=1) + offset) ** 2


def _spiral(link: Link, count: int) -> NDArray[np.intp]:
    """The outputs nearest to points spread evenly over the inner core, on a golden-angle spiral."""
    turn = np.arange(count)
    points = (
        _SPIRAL_REACH * link.light.width_px / 2 * np.sqrt(turn / count) * np.exp(1j * _GOLDEN_ANGLE * turn)
    )
    rows, columns = (np.argwhere(link.outputs) - link.light.centre_px).T
    return np.abs(columns + 1j * rows - points[:, None]).argmin(axis=1)
