import numpy as np
import pytest

from hil_models.shaping.encodings import (
    encode_amplitudes,
    encode_fields,
    lee_hologram,
    spread,
)
from hil_sim.emulation.physics.crosstalk import crosstalk
from hil_sim.emulation.physics.liquid_crystal import crosstalk_kernel
from hil_sim.emulation.truth import SlmTruth

MACRO_PX = 8
TAPS = crosstalk_kernel(0.4).tolist()
RNG = np.random.default_rng(0)
FIELDS = np.sqrt(RNG.random((2, 12, 12))) * np.exp(2j * np.pi * RNG.random((2, 12, 12)))


def reflected(phases, crosstalk_px=0.4):
    return np.exp(1j * np.stack([crosstalk(SlmTruth(crosstalk_px=crosstalk_px))(phase) for phase in phases]))


def error(light, fields):
    """The error's share of the power, within the band that the macro-pixels can address."""
    macro_px = light.shape[-1] // fields.shape[-1]
    frequencies = np.fft.fftfreq(light.shape[-1]) * macro_px
    band = np.hypot(frequencies[:, None], frequencies) <= 0.5
    got, wanted = (np.fft.fft2(field)[:, band] for field in (light, spread(fields, macro_px)))
    return (np.linalg.norm(got - wanted) / np.linalg.norm(wanted)) ** 2


def test_amplitudes_survive_crosstalk_only_if_it_is_known():
    amplitudes = np.abs(FIELDS) ** 4
    assert error(reflected(encode_amplitudes(amplitudes, MACRO_PX, TAPS)), -amplitudes) < 2e-3
    assert error(reflected(encode_amplitudes(amplitudes, MACRO_PX, [1])), -amplitudes) > 0.1


def test_complex_fields_survive_crosstalk_only_if_it_is_known():
    assert error(reflected(encode_fields(0.8 * FIELDS, MACRO_PX, [TAPS] * 2)), 0.8 * FIELDS) < 2e-3
    assert error(reflected(encode_fields(0.8 * FIELDS, MACRO_PX, [[1]] * 2)), 0.8 * FIELDS) > 0.05


@pytest.mark.parametrize("macro_px", [5, 6, 7])
def test_stripes_need_not_fit_the_macro_pixels(macro_px):
    amplitudes = np.abs(FIELDS)
    assert error(reflected(encode_amplitudes(amplitudes, macro_px, TAPS)), -amplitudes) < 0.01


def test_a_lee_hologram_sends_the_field_over_pi_into_its_order():
    carrier = (3 / 8, 17 / 64)
    mirrors = lee_hologram(FIELDS, MACRO_PX, carrier)
    axis = np.arange(mirrors.shape[-1])
    tilt = np.exp(-2j * np.pi * np.add.outer(carrier[0] * axis, carrier[1] * axis))
    assert error(mirrors * tilt, FIELDS / np.pi) < 0.015
    assert not lee_hologram(0 * FIELDS, MACRO_PX, carrier).any()
