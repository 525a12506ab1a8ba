"""An SLM's gamma table, by interference: half of the beam takes the codes in turn, and half stays fixed."""

import numpy as np
from numpy.typing import NDArray

from hil.bench.bench import Bench
from hil.bench.facts import Gamma
from hil.bench.patterns import SlmPattern
from hil.calibrate.exposure import auto_expose
from hil.calibrate.link.encoders import PhaseEncoder
from hil.calibrate.link.start import encoding_of
from hil.results.outcome import Curves
from hil_devices.contracts import Region
from hil_devices.errors import BenchError
from hil_models.calibration.gamma_fit import fields_of_frames, fit_gamma, fit_gamma_to_pairs

_FILL = 0.6  # of the camera's full scale
_SHIFTS, _FEWEST_PAIRS = 8, 32
_PAIR_STEPS = (
    1 / 12,
    1 / 7,
)  # of all the codes, between a grating's two; even 4.5π then keeps it under a turn


def measure_gamma(bench: Bench, slm: str, region: Region) -> Gamma:
    """`region` covers the beam."""
    levels, encoder = 2 ** bench.devices[slm].spec.bits, PhaseEncoder(encoding_of(bench))
    samples = min(bench.file.calibration.gamma_samples, levels)
    try:
        with bench.keeping_view():
            measure = _by_gratings if any(encoder.encoding.carrier) else _by_flats
            phase_rad, codes, raw = measure(bench, encoder, region, levels, samples)
    except ValueError as error:
        raise BenchError(f"{slm}: no gamma table: {error}") from None
    lines = {"measured": raw, "table": phase_rad[codes], "datasheet": codes * 2 * np.pi / levels}
    bench.exhibits.append(Curves("Gamma curve", codes, lines, "code", "phase (rad)"))
    return Gamma(phase_rad=phase_rad.tolist())


def _by_flats(
    bench: Bench, encoder: PhaseEncoder, region: Region, levels: int, samples: int
) -> tuple[NDArray, NDArray, NDArray]:
    codes = np.unique(np.linspace(0, levels - 1, samples).round().astype(int))
    order = bench.rng("gamma").permutation(len(codes))  # so that drift and flicker do not look like a curve
    half = region._replace(left=region.left + region.width // 2, width=region.width - region.width // 2)

    def pattern(code: int) -> SlmPattern:
        flat = np.broadcast_to(np.min_scalar_type(levels - 1).type(code), half.shape)
        return SlmPattern(flat, half, encoder.encoding.panel)

    auto_expose(bench, [pattern(code) for code in codes[:: len(codes) // 5]], fill=_FILL)
    frames = bench.measure(map(pattern, codes[order]))[np.argsort(order)]
    phase_rad, raw = fit_gamma(codes, frames, levels)
    return phase_rad, codes, raw


def _by_gratings(
    bench: Bench, encoder: PhaseEncoder, region: Region, levels: int, samples: int
) -> tuple[NDArray, NDArray, NDArray]:
    """A flat pattern sends no light into the carrier's order, so stripes of two codes stand in for it.

    Their light has the mean of the two phases, however crosstalk rounds them. Sliding the stripes turns that
    phase by a known angle, which shows how frames follow a phase, and with which sign.
    """
    ramp, right = encoder.ramp(region.shape) + 0.1, np.arange(region.width) >= region.width // 2
    rng, dtype = bench.rng("gamma"), np.min_scalar_type(levels - 1)
    fixed = levels * 3 // 8, levels * 3 // 8 + round(levels * _PAIR_STEPS[1])

    def pattern(pair: tuple[int, int] | NDArray, shift_rad: float = 0.0) -> SlmPattern:
        low, high = (np.where(right, new, old) for new, old in zip(pair, fixed, strict=True))
        codes = np.where(np.cos(ramp + shift_rad * right) > 0, high, low)
        return SlmPattern(codes.astype(dtype), region, encoder.encoding.panel)

    shifts = np.arange(_SHIFTS) * 2 * np.pi / _SHIFTS
    known = [np.mean((np.cos(ramp + shift) > 0) * np.exp(-1j * ramp)) for shift in shifts]
    samples = max(samples // 2, _FEWEST_PAIRS)
    steps = (levels * rng.uniform(*_PAIR_STEPS, samples)).astype(int)
    lows = (np.linspace(0, 1, samples) * (levels - 1 - steps)).round().astype(int)
    pairs, order = np.stack([lows, lows + steps], axis=1), rng.permutation(samples)
    references = [pattern(fixed, shift) for shift in shifts] + [pattern((fixed[0], fixed[0]))] * 2
    auto_expose(
        bench, references[:_SHIFTS:2] + [pattern(pair) for pair in pairs[:: samples // 5]], fill=_FILL
    )
    known_frames = bench.measure(references)
    frames = bench.measure(pattern(pair, shift) for pair in pairs[order] for shift in (0, np.pi))
    # The strong zero order leaks in at the halves' edges. It is the same when the stripes are swapped.
    both = fields_of_frames(known_frames, np.array([*known, 0, 0]), frames)
    fields = (both[::2] - both[1::2])[np.argsort(order)]
    phase_rad, raw = fit_gamma_to_pairs(pairs, fields, levels)
    middles = pairs.sum(axis=1) // 2
    return phase_rad, np.sort(middles), raw[np.argsort(middles)]
