"""What a link's calibration starts from: the bench file's figures, until a measured fact replaces each."""

from dataclasses import replace

import numpy as np

from hil.bench.bench import Bench
from hil.bench.facts import Crosstalk, Passband
from hil.bench.patterns import Pattern
from hil.bench.ports import Encoding
from hil.benchfile.footprint import LEE_CARRIER, carrier, input_px, is_binary, link_ends
from hil.calibrate.link.encoders import encoder_of
from hil_devices.errors import InputError

_PLANE_S = 1e-3


def encoding_of(bench: Bench) -> Encoding:
    """The panel's encoding, by all that is known so far."""
    panel, _ = link_ends(bench.file)
    spec, side_px = bench.devices[panel].spec, input_px(bench.file, panel)
    passband, crosstalk = (bench.calibration.get(kind, panel) for kind in (Passband, Crosstalk))
    cycles = passband.carrier if isinstance(passband, Passband) else carrier(bench.file, panel)
    bandwidth = passband.bandwidth if isinstance(passband, Passband) else 0.5 / side_px
    if max(np.abs(cycles)) >= 0.5:
        most_rad = 0.5 * bench.file.wavelength_m / spec.pitch_m
        raise InputError(
            f"optics.beam.tilt_rad: the gratings of {panel} can turn it by under {most_rad:.3g} rad"
        )
    if panel in bench.gamma:
        encoding = Encoding(panel, "phase", cycles, bandwidth, tuple(bench.gamma[panel].phase_rad.tolist()))
        if isinstance(crosstalk, Crosstalk) and crosstalk.taps:
            return replace(encoding, taps=crosstalk.taps, lean_px=crosstalk.lean_px)
        return encoding
    plane_s, least = max(spec.min_plane_s, _PLANE_S), LEE_CARRIER * 0.5 / side_px
    if is_binary(bench.file):
        return Encoding(panel, "binary", (0.0, 0.0), bandwidth, plane_s=plane_s)
    if np.hypot(*cycles) < least:
        least_rad = least * bench.file.wavelength_m / spec.pitch_m
        raise InputError(
            f"optics.beam.tilt_rad: {panel} shows phase by Lee holograms, which need a beam tilted by "
            f"{least_rad:.3g} rad or more. For plain binary amplitude, send the beam straight"
        )
    return Encoding(panel, "lee", cycles, bandwidth, plane_s=plane_s)


def speckle_patterns(bench: Bench, count: int, purpose: str) -> list[Pattern]:
    """Random squares over the whole panel. They are the same at every seed."""
    encoding, rng = encoding_of(bench), np.random.default_rng(list(purpose.encode()))
    shape, side_px = bench.devices[encoding.panel].spec.shape, input_px(bench.file, encoding.panel)
    return [encoder_of(encoding).speckle(rng, shape, side_px) for _ in range(count)]
