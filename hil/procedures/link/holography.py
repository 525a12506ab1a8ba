"""Measuring the matrix against an off-axis reference arm.

This is off-axis digital holography by the Fourier-transform method: the tilted reference puts the output
field in a sideband of the frame's spectrum, from which it is cut out.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from hil.calibrate.exposure import auto_expose
from hil.procedures.link.link import Link
from hil.results.outcome import Images
from hil_devices.contracts import Frames
from hil_devices.errors import BenchError
from hil_models.matrix.bases import Basis
from hil_models.matrix.holography import Sideband, drift_phase, find_bandwidth, find_carrier
from hil_models.matrix.transmission import LinearFit, TransmissionMatrix
from hil_models.metrics import pearson

_LONGEST_UNTRACKED_S = 0.5
_OFFSET_PROBES, _SPECKLES = 4, 8
_FRAMES_PER_GROUP = 216  # with their anchors, one block of the acquisition loop
_FILL = 0.7  # of the camera's full scale
_LEAST_REFERENCE = 0.2  # the reference's intensity anywhere on the core, over the speckle's mean
_LEAST_CARRIER = 2.0  # bandwidths from zero frequency; 3 would avoid all overlap, but steps cancel most of it
_LEAST_TO_MIRROR = 1.9  # bandwidths between the two sidebands' centres: at 2 they just touch


class UnusableArmError(BenchError):
    """The reference arm's holograms cannot be demodulated. Intensities alone may still do."""


def measure_by_holography(
    link: Link, basis: Basis, steps: int, track_every: int
) -> tuple[TransmissionMatrix, float]:
    """Each probe is shown at `steps` phases, which separates its field from the light that stays fixed.

    One unchanging pattern, the anchor, is shown at least every `track_every` frames. Its phase follows the
    reference arm's drift, which is then removed.

    Returns the matrix, and how well it predicts a few frames that were taken without the arm.
    """
    bench = link.bench
    frame_s = max(bench.settle_s.values()) + bench.view().exposure_s
    track_every = min(track_every, math.ceil(_LONGEST_UNTRACKED_S / frame_s))
    phases = link.random_phases(_SPECKLES, "carrier")
    check = link.frames(phases)[:, link.core & link.outputs]
    with bench.keeping_view(), bench.lighting.reference():
        bright = [basis.phases(probe, 0.0) for probe in (0, 1)]
        auto_expose(
            bench, list(link.patterns(np.vstack([bright, link.random_phases(2, "exposure")]))), fill=_FILL
        )
        with bench.lighting.reference(False):
            speckles = link.frames(phases)
        sideband, reference = _find_reference(link, np.angle(basis.rest), speckles, link.frames(phases))
        # The offset is the light that no input controls. Only a probe that steps every input at once tells it
        # from the resting inputs. The pixel basis has no such probe, so a few random ones are added.
        whole = np.exp(1j * link.random_phases(_OFFSET_PROBES, "offset")).astype(np.complex64)
        coefficients = _probe(
            link, Basis(np.vstack([basis.probes, whole]), basis.rest), sideband, steps, track_every
        )
        scale = np.sqrt(link.light.exposure_s / bench.view().exposure_s) / reference[link.outputs]
    power = (np.abs(coefficients[:-1]) ** 2).mean(axis=0)
    fields = sideband.fields(coefficients, sideband.centre(power), link.outputs) * scale.astype(np.float32)
    tm = TransmissionMatrix.of_rows(fields.T, link.inputs, link.outputs)
    predicted = tm.intensity(link.fields(phases))[:, link.core[link.outputs]]
    return tm, float(pearson(predicted, check).mean())


def _find_reference(
    link: Link, anchor: NDArray, speckles: NDArray, holograms: NDArray
) -> tuple[Sideband, NDArray]:
    """The sideband whose phase follows the panel's, and the reference's amplitude."""
    bench = link.bench
    alone = cv2.GaussianBlur((holograms - speckles).mean(axis=0), (0, 0), 0.6 / link.light.bandwidth)
    if alone[link.core].min() < _LEAST_REFERENCE * speckles[:, link.core].mean():
        raise UnusableArmError(
            f"{bench.lighting.arms[0]}: the reference arm gives too little light over the core"
        )
    fringes = holograms - speckles - alone
    bandwidth = find_bandwidth(fringes)
    row, column = find_carrier(fringes, bandwidth)
    # The speckle's own spectrum reaches two bandwidths, and the sideband one more. Past half a cycle a
    # pixel the spectrum wraps round, so the sideband can also meet its mirror image.
    to_mirror = math.hypot(*(min(2 * abs(cycles), 1 - 2 * abs(cycles)) for cycles in (row, column)))
    if np.hypot(row, column) < _LEAST_CARRIER * bandwidth or to_mirror < _LEAST_TO_MIRROR * bandwidth:
        raise UnusableArmError(
            f"the reference arm's carrier, ({row:.2f}, {column:.2f}) cycles a pixel, is not clear of the "
            f"speckle's own spectrum: tilt the arm to at least {3 * bandwidth:.2f} along a diagonal"
        )
    shape = holograms.shape[1:]
    # The two sidebands are complex conjugates. The right one advances when the panel adds a quarter turn.
    before, stepped, after = Sideband(shape, (row, column), bandwidth).coefficients(
        link.frames(anchor + np.array([[0], [np.pi / 2], [0]]))
    )
    sign = 1 if np.vdot(before + after, stepped).imag > 0 else -1
    spectrum = np.log10(np.abs(np.fft.fftshift(np.fft.fft2(holograms[0]))) + 1)
    bench.exhibits.append(
        Images("Off-axis holography", [("hologram", holograms[0]), ("log spectrum", spectrum)])
    )
    return Sideband(shape, (sign * row, sign * column), bandwidth), np.sqrt(alone.clip(1e-6))


def _probe(link: Link, basis: Basis, sideband: Sideband, steps: int, track_every: int) -> NDArray:
    """Each input's sideband and then the offset's, by least squares on the fields that were shown."""
    bench, anchor = link.bench, np.angle(basis.rest)
    rng = bench.rng("step order")
    first, fit, means = None, LinearFit(), []
    size = max(1, _FRAMES_PER_GROUP // steps)
    for start in range(0, len(basis.probes), size):
        probes = range(start, min(start + size, len(basis.probes)))
        phases, _ = basis.stepped(probes, steps, rng)
        places = (
            np.append(np.arange(0, len(phases), track_every), len(phases))
            if track_every
            else np.zeros(0, int)
        )
        frames = Frames.join(bench.acquire(link.patterns(np.insert(phases, places, anchor, axis=0))))
        fields = sideband.coefficients(frames.pixels - bench.dark())
        if track_every:
            anchors = places + np.arange(len(places))
            first = fields[0] if first is None else first
            drift = drift_phase(fields[anchors], frames.times_s[anchors], first, frames.times_s)
            fields = np.delete(fields * np.exp(-1j * drift).astype(np.complex64)[:, None], anchors, axis=0)
        # Only what changes over a probe's own steps counts, so slow changes of the resting light do not.
        shown, seen = (each.reshape(len(probes), steps, -1) for each in (link.fields(phases), fields))
        fit.add(*(np.concatenate(each - each.mean(axis=1, keepdims=True)) for each in (shown, seen)))
        is_whole = basis.probes[probes].all(axis=1)
        means.append([each[is_whole].mean(axis=1) for each in (shown, seen)])
        bench.on_progress("Measuring the matrix", probes.stop, len(basis.probes))
    matrix, (shown, seen) = fit.solve(), map(np.concatenate, zip(*means, strict=True))
    return np.vstack([matrix, (seen - shown @ matrix).mean(axis=0)])
