"""Why the sentinel's frame changed: a few more frames, each of which rules a cause in or out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from hil.bench.darkness import brightest_patch
from hil.bench.guards.levels import darkness_error, saturation_error
from hil.bench.lighting import Lighting
from hil.bench.patterns import Command, DmdPattern, Pattern, SlmPattern
from hil.bench.state import BenchState
from hil.bench.views import View
from hil_devices.errors import BenchError
from hil_sim.layout.parts import Medium

Take = Callable[..., NDArray[np.float32]]
"""Takes the sentinel's frame, with other patterns on the panels named as keywords."""

UNSTEADY = 0.3
"""A `change` between frames of one pattern that noise and flicker do not explain."""
_ALIKE = 0.8  # the most `change` between two frames of one image; unrelated speckles give 1.4
_LONG_WAIT_S = 1.0
_GREY_TOLERANCE = 0.1  # the `change`, beyond noise, between a grey frame and the sum of its planes
_GONE_DARK = 0.02  # share of its old brightness below which a frame counts as dark
_CLIPPED_MARGIN, _CLIPPED_FACTOR = 0.01, 2  # how far the share of clipped pixels may grow


@dataclass
class Watch:
    """The sentinel's patterns, and how they last looked."""

    camera: str
    view: View
    dark: NDArray[np.float32]
    patterns: dict[str, Pattern]
    frame: NDArray[np.float32]
    flat_frames: dict[str, NDArray[np.float32]]
    """For each SLM, the frame with that SLM at code 0, which no lookup table or scaling changes."""
    settings: list[Command]
    """How the other devices were set, in case a step changes one."""
    noise: float = 0.0


def change(before: NDArray, after: NDArray) -> float:
    """The rms difference between two frames, over the first one's standard deviation.

    A detector that gives one number has no deviation, so that number's size is the scale.
    """
    scale = before.std(dtype=float) if before.ndim else abs(float(before))
    return float(np.sqrt(np.mean((after - before) ** 2, dtype=float)) / max(scale, 1e-9))


def reorientation(before: NDArray, after: NDArray, tolerance: float) -> str | None:
    """How `after` is `before` flipped or moved, if it is."""
    for axes, words in (((0,), "rows"), ((1,), "columns"), ((0, 1), "rows and columns")):
        if change(before, np.flip(after, axes)) < tolerance:
            return f"the image is flipped: its {words} run backwards"
    # The peak of the circular cross-correlation gives the shift.
    overlap = fft.irfft2(fft.rfft2(before - before.mean()) * fft.rfft2(after).conj(), before.shape)
    shift = np.unravel_index(overlap.argmax(), overlap.shape)
    if any(shift) and change(before, np.roll(after, shift, (0, 1))) < min(2 * tolerance, _ALIKE):
        rows, columns = (
            (side // 2 - step) % side - side // 2 for step, side in zip(shift, before.shape, strict=True)
        )
        return f"the image has shifted by {rows} rows and {columns} columns"
    return None


def check_greys(watch: Watch, take: Take) -> None:
    """A DMD's grey frame must be the time-weighted sum of its planes' frames."""
    for name, pattern in watch.patterns.items():
        if isinstance(pattern, DmdPattern) and len(pattern.planes) > 1:
            expected = np.zeros_like(watch.dark)
            for plane, duration_s in zip(pattern.planes, pattern.durations_s, strict=True):
                alone = replace(pattern, planes=np.broadcast_to(plane, pattern.planes.shape).copy())
                frame = take(**{name: alone})
                expected += frame * (duration_s / sum(pattern.durations_s))
            # Measure the noise afresh, on a pattern of equal planes. Wrong timing inflates the sentinel's own
            # noise, so a tolerance built on that would hide the very fault that is looked for.
            noise = change(frame, take(**{name: alone}))
            error = max(change(expected, take()) for _ in range(3))
            if error > _GREY_TOLERANCE + noise:
                raise BenchError(
                    f"{name}: wrong greys: a frame differs by {error:.0%} from the timed sum of its planes. "
                    "The exposure cuts the planes' period, or they play out of order; check the DMD's timing"
                )


def diagnose(
    state: BenchState,
    lighting: Lighting,
    watch: Watch,
    frame: NDArray,
    old_flats: Mapping[str, NDArray],
    tolerance: float,
    take: Take,
) -> BenchError:
    camera, before = watch.camera, watch.frame
    evidence = f"the sentinel frame changed by {change(before, frame):.0%}"
    top = 2 ** state.devices[camera].spec.bits - 1
    if before.ndim < 2:  # only an image can tell the causes apart
        cause = lighting.cause("something has moved or blocks the light")
        return BenchError(f"{camera}: {evidence}. {cause}")

    def may_be_the_laser() -> bool:
        return lighting.by_hand or bool(lighting.laser_fault())

    if brightest_patch(frame) < _GONE_DARK * brightest_patch(before) and may_be_the_laser():
        return darkness_error(lighting, camera)
    if (
        np.mean(frame + watch.dark >= top)
        > _CLIPPED_MARGIN + _CLIPPED_FACTOR * np.mean(before + watch.dark >= top)
        and may_be_the_laser()
    ):
        return saturation_error(lighting, camera, evidence)
    unclipped = frame + watch.dark < top
    gain = float(frame[unclipped].sum() / max(before[unclipped].sum(), 1))
    if gain > 0 and change(before[unclipped], frame[unclipped] / gain) < tolerance:
        cause = lighting.cause("the camera ignored an exposure or light is blocked")
        return BenchError(f"{camera}: the sentinel frame is {gain:.2g} times as bright as before. {cause}")
    state.clock.sleep(_LONG_WAIT_S)
    settled = take()
    if change(before, settled) < tolerance:
        return BenchError(
            f"{', '.join(watch.flat_frames or watch.patterns)}: slow to settle: {evidence}, and came right "
            f"after {_LONG_WAIT_S:g} s. Let the panel warm up and calibrate again, or raise setup.settle_s"
        )
    if how := reorientation(before, settled, tolerance):
        return BenchError(f"{camera}: {how}. Check its mount and its window settings, then calibrate again")
    for name, pattern in watch.patterns.items():
        if change(settled, take(**{name: blank(pattern)})) < tolerance:
            return frozen_error(name, f"{evidence}, and no pattern changes it")
        if change(before, take(**{name: _mirrored(pattern, state.devices[name].spec.shape[1])})) < tolerance:
            return BenchError(
                f"{name}: the panel is flipped: a mirrored pattern gives the old sentinel frame. "
                "Check the screen's orientation"
            )
    for name, old in old_flats.items():
        if change(old, watch.flat_frames[name]) < tolerance:
            return BenchError(
                f"{name}: its gamma table or scaling has changed: {evidence}, but not at code 0. "
                "Check its lookup table and the desktop's colour and scale settings, then calibrate again"
            )
    check_greys(watch, take)
    if media := state.file.parts_of(Medium):
        what = " or the ".join(sorted({type(medium).__name__.lower() for medium in media.values()}))
        return BenchError(f"{', '.join(media)}: the {what} has moved: {evidence}. Secure it and run again")
    return BenchError(
        f"{', '.join(watch.patterns)}: {evidence}, so a panel has moved or its patterns are rescaled. "
        "Check the mounts and the desktop's scale settings, then calibrate again"
    )


def frozen_error(panel: str, evidence: str) -> BenchError:
    return BenchError(
        f"{panel}: patterns do not reach the panel: {evidence}. Check which screen the panel is"
    )


def blank(pattern: Pattern) -> Pattern:
    if isinstance(pattern, SlmPattern):
        return replace(pattern, codes=np.zeros_like(pattern.codes))
    return replace(pattern, planes=np.zeros_like(pattern.planes))


def _mirrored(pattern: Pattern, panel_width: int) -> Pattern:
    region = pattern.region._replace(left=panel_width - pattern.region.left - pattern.region.width)
    if isinstance(pattern, SlmPattern):
        return replace(pattern, codes=pattern.codes[:, ::-1].copy(), region=region)
    return replace(pattern, planes=pattern.planes[..., ::-1].copy(), region=region)
