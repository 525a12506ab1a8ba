import numpy as np
import pytest
from scipy import stats

from hil_devices.contracts import Region
from hil_devices.kinds.camera import CameraSpec
from hil_sim.emulation.physics.sensor import Sensor, digitise, draw_electrons
from hil_sim.emulation.truth import CameraTruth

DRAWS = 1_000_000


def test_the_converter_matches_vectors_worked_by_hand():
    electrons = np.array([-100, -64, 0, 3.9, 4, 12, 32688, 32692, 1e6], np.float32)
    assert digitise(electrons, 0.125, 8, 12).tolist() == [0, 0, 8, 8, 9, 10, 4094, 4095, 4095]


@pytest.mark.parametrize(
    ("mean", "read_noise"),
    [(0.05, 0), (1, 0), (1, 0.3), (1, 1), (1, 7), (20, 3), (39.1, 1), (30, 7), (5000, 7)],
)
def test_noise_has_the_exact_mean_variance_and_tails(mean, read_noise):
    drawn = draw_electrons(np.full(DRAWS, mean, np.float32), read_noise, np.random.default_rng(0)).astype(
        float
    )
    variance = mean + read_noise**2
    assert drawn.mean() == pytest.approx(mean, abs=4 * np.sqrt(variance / DRAWS))
    assert drawn.var() == pytest.approx(variance, rel=4 * np.sqrt((2 + 1 / variance) / DRAWS))
    counts = np.arange(int(mean + 10 * np.sqrt(mean) + 10))
    for sigmas in (-3.5, -2.1, 0.1, 2.1, 3.5):
        level = mean + sigmas * np.sqrt(variance)
        exact = stats.poisson.pmf(counts, mean) @ stats.norm.cdf(level, counts, max(read_noise, 1e-9))
        assert np.mean(drawn < level) == pytest.approx(
            exact, abs=4 * np.sqrt(exact * (1 - exact) / DRAWS) + 1e-9
        )


def test_a_pixel_keeps_its_character_in_any_window_and_binning_sums():
    spec = CameraSpec(shape=(40, 60), pitch_m=5e-6)
    truth = CameraTruth(gain_nonuniformity=0.01, dark_nonuniformity_e=3.0, hot_pixels=0.05)
    whole, part, binned = (
        Sensor.window(spec, truth, Region(*region), binning, 0, "camera")
        for region, binning in (((0, 0, 40, 60), 1), ((6, 10, 8, 12), 1), ((3, 5, 4, 6), 2))
    )
    assert np.array_equal(part.efficiency, whole.efficiency[6:14, 10:22])
    assert np.allclose(
        binned.dark_offset_e, part.dark_offset_e.reshape(4, 2, 6, 2).sum(axis=(1, 3)), atol=1e-5
    )
    assert whole.efficiency.std() / whole.efficiency.mean() == pytest.approx(0.01, rel=0.1)
    assert np.mean(whole.dark_current_e_per_s > 0) == pytest.approx(0.05, rel=0.3)
