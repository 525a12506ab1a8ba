import numpy as np
import pytest
import tifffile

from hil_models.calibration.gamma_fit import fit_gamma
from hil_models.matrix.holography import Sideband, find_carrier
from hil_models.metrics import complex_correlation, pearson


def test_a_known_field_comes_back_from_its_hologram():
    rows, columns = np.indices((96, 81))
    field = np.exp(-((rows - 40) ** 2 + (columns - 45) ** 2) / 100 + 0.1j * rows)
    carrier = (0.31, -0.27)
    hologram = np.abs(field + 3 * np.exp(-2j * np.pi * (carrier[0] * rows + carrier[1] * columns)))[None] ** 2
    assert np.abs(find_carrier(hologram, 0.08)) == pytest.approx(np.abs(carrier), abs=0.06)
    sideband = Sideband(field.shape, carrier, 0.08)
    (found,) = sideband.fields(sideband.coefficients(hologram), carrier, np.ones(field.shape, bool))
    assert np.abs(found - 3 * field.ravel()).max() < 0.01


def test_the_real_holograms_carrier_is_found(real_data):
    carrier = np.array(
        find_carrier(tifffile.imread(real_data / "hologram" / "paramecium_oa_oof_background.tif")[None])
    )
    assert carrier * np.sign(carrier[1]) == pytest.approx([-0.2539, 0.3359], abs=1e-3)


def test_a_steep_gamma_curve_is_recovered_and_noise_is_refused():
    rng, codes = np.random.default_rng(0), np.arange(256)
    phase = 3 * np.pi * (codes / 255) ** 3
    a, b = rng.standard_normal((2, 500)) + 1j * rng.standard_normal((2, 500))
    frames = np.abs(a * np.exp(1j * phase)[:, None] + b) ** 2 + 0.05 * rng.standard_normal((256, 500))
    assert np.abs(fit_gamma(codes, frames, 256)[0] - phase).max() < 0.02
    with pytest.raises(ValueError, match="polarisation"):
        fit_gamma(codes, rng.standard_normal((256, 500)), 256)


def test_correlations_match_their_definitions():
    first, second = np.random.default_rng(0).random((2, 3, 5, 7))
    expected = [np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in zip(first, second, strict=True)]
    assert pearson(first, second) == pytest.approx(expected)
    assert complex_correlation(np.array([1, 1j]), np.array([2j, 0])) == pytest.approx(np.sqrt(0.5))
