"""An SLM's crosstalk, seen through a medium."""

import numpy as np

from hil.bench.bench import Bench
from hil.bench.facts import Crosstalk
from hil.calibrate.exposure import auto_expose
from hil.calibrate.link.encoders import PhaseEncoder
from hil.calibrate.link.start import encoding_of
from hil.results.outcome import Curves
from hil_devices.contracts import Region
from hil_models.calibration.crosstalk_fit import fit_crosstalk, rms_width

_PROFILES = 24  # along each axis
_FLATS = 6
_CLEAR = 0.6  # the bandwidth over the stripes' frequency, at most
_PERIODS_PX = (4, 12)  # the finest and the coarsest
_DEEPEST = 0.48  # of a turn, each way from the middle; deeper stripes could wrap
_FILL = 0.6  # of the camera's full scale


def measure_crosstalk(bench: Bench, region: Region) -> Crosstalk:
    """Half of the beam shows stripes too fine for the medium, which takes only their mean field.

    Crosstalk rounds the stripes, and so changes that mean. The other half stays flat, as a reference.
    """
    encoder, rng = PhaseEncoder(encoding_of(bench)), bench.rng("crosstalk")
    encoding, half = encoder.encoding, region.width // 2
    longest_px = int(np.clip(_CLEAR / encoding.bandwidth, *_PERIODS_PX))
    periods_px = [period for period in (4, 6, 8, 12) if period <= longest_px]
    profiles = [np.full((1, 1), angle) for angle in np.linspace(-2.6, 2.6, _FLATS)]
    for index in range(2 * _PROFILES):
        # Three levels show a lopsided blur, which the rise and the fall between two would cancel.
        period_px = periods_px[index // 2 % len(periods_px)]
        levels = [1, rng.uniform(-1, 1), -1] if period_px % 3 == 0 and index // 6 % 2 else [1, -1]
        depth_rad = 2 * np.pi * _DEEPEST * rng.uniform(0.35, 1) * rng.choice([-1, 1])
        profiles.append(np.expand_dims(np.repeat(levels, period_px // len(levels)) * depth_rad, index % 2))
    patterns = []
    for profile in profiles:
        phases = np.full(region.shape, np.pi)
        phases[:, half:] += np.pad(profile, [(0, side) for side in region.shape], "wrap")[
            : region.height, : region.width - half
        ]
        patterns.append(encoder.phases(phases, 1, region))
    with bench.keeping_view():
        auto_expose(bench, patterns[:_FLATS], fill=_FILL)
        frames = bench.measure(patterns)
    shown = np.stack([encoding.table.decode(pattern.codes[:, half:][:60, :60]) for pattern in patterns])
    taps, lean_px = fit_crosstalk(shown, encoding.carrier, frames)
    lines = {"along the rows": taps[0], "along the columns": taps[1]}
    offsets = np.arange(len(taps[0])) - len(taps[0]) // 2
    bench.exhibits.append(Curves("Crosstalk", offsets, lines, "pixels away", "share of the phase"))
    return Crosstalk(sigma_px=rms_width(taps), taps=taps.round(5).tolist(), lean_px=round(lean_px, 4))
