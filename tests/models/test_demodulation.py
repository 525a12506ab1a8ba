import numpy as np
import pytest
from pytest import approx

import hil
from hil_models.metrics import complex_correlation

ROWS, COLUMNS = np.indices((128, 161))
BUMP = np.exp(1.5j * np.exp(-((ROWS - 50) ** 2 + (COLUMNS - 90) ** 2) / 200))
INSIDE = np.s_[..., 16:-16, 16:-16]
CARRIER = (-0.2713, 0.3127)


def hologram(field, carrier=CARRIER, amplitude=3.0):
    return np.abs(field + amplitude * np.exp(-2j * np.pi * (carrier[0] * ROWS + carrier[1] * COLUMNS))) ** 2


def speckles(count, bandwidth):
    real, imaginary = np.random.default_rng(0).standard_normal((2, count, *ROWS.shape))
    kept = np.hypot(np.fft.fftfreq(128)[:, None], np.fft.fftfreq(161)) < bandwidth
    fields = np.fft.ifft2((real + 1j * imaginary) * kept)
    return fields / fields.std()


def test_one_sideband_gives_the_field_and_the_other_its_conjugate():
    found, other = hil.demodulate(hologram(BUMP)), hil.demodulate(hologram(BUMP), sideband=-1)
    assert found.carrier == approx(CARRIER, abs=2e-3) and other.carrier == tuple(-np.array(found.carrier))
    assert np.abs(other.fields - found.fields.conj()).max() < 1e-4
    assert np.abs(hil.demodulate(hologram(BUMP), CARRIER).fields - 3 * BUMP)[INSIDE].max() < 0.2


@pytest.mark.parametrize("carrier", [(0.25, 0.25), (0.3, -0.004), (-0.46, 0.2)])
def test_speckle_that_is_wider_than_a_third_of_the_carrier_is_kept_whole(carrier):
    fields = speckles(8, 0.13)
    counts = np.random.default_rng(1).poisson(100 * hologram(fields, carrier)).astype(np.uint16)
    found = hil.demodulate(counts)
    assert found.carrier == approx(carrier, abs=2e-3) and 0.13 < found.bandwidth < 0.18
    assert found.fields.shape == fields.shape
    assert complex_correlation(found.fields[INSIDE].ravel(), fields[INSIDE].ravel()) > 0.96


def test_a_background_or_a_reference_takes_the_beam_out():
    beam = 3 * np.exp(-((ROWS - 64) ** 2 + (COLUMNS - 80) ** 2) / 100**2)
    curved = beam * np.exp(1j * (ROWS - 64) ** 2 / 1000)
    relative = hil.demodulate(hologram(BUMP, amplitude=curved), background=hologram(1, amplitude=curved))
    assert np.abs(relative.fields - BUMP)[INSIDE].max() < 0.03
    scaled = hil.demodulate(hologram(BUMP, amplitude=beam), CARRIER, reference=beam**2)
    assert np.abs(scaled.fields - BUMP)[INSIDE].max() < 0.06  # ringing from the edges


def test_a_real_hologram_shows_its_paramecium(real_data):
    sample, background = (
        hil.read_array(real_data / "hologram" / f"paramecium_oa_oof{end}.tif") for end in ("", "_background")
    )
    found = hil.demodulate(sample, background=background)
    assert found.carrier == approx((-0.2539, 0.3359), abs=3e-3)  # its curved wavefront spreads it this far
    body, water = found.fields[600:720, 530:600], found.fields[700:950, 900:1200]
    assert np.median(np.abs(body)) < 0.7 and np.median(np.abs(water)) == approx(1, abs=0.2)
    assert np.median(np.abs(np.angle(water[:, 10:] / water[:, :-10]))) < 0.5  # noise alone gives π/2


FRINGES = hologram(BUMP)


@pytest.mark.parametrize(
    ("holograms", "options", "words"),
    [
        ("a.tif", {}, "hil.read_array"),
        (BUMP, {}, "real intensities"),
        ([FRINGES, FRINGES[1:]], {}, "differ in size"),
        (np.dstack([FRINGES] * 3), {}, "made grey"),
        (np.broadcast_to(FRINGES, (20_000, 128, 161)), {}, "over the limit"),
        (FRINGES * np.nan, {}, "NaN"),
        (np.abs(speckles(1, 0.1)) ** 2, {}, "no fringes"),
        (FRINGES, {"carrier": (35, 50)}, "cycles a pixel"),
        (FRINGES, {"carrier": (0.5, 0)}, "fall on each other"),
        (FRINGES, {"carrier": CARRIER, "sideband": -1}, "without a carrier"),
        (FRINGES, {"bandwidth": 0.4}, "under 0.29"),
        (FRINGES, {"background": FRINGES.T}, "one frame of the holograms' shape"),
        (FRINGES, {"reference": 0 * FRINGES}, "no light"),
        (FRINGES, {"reference": FRINGES, "background": FRINGES}, "not both"),
    ],
)
def test_bad_input_is_named(holograms, options, words):
    with pytest.raises(hil.InputError, match=words):
        hil.demodulate(holograms, **options)
