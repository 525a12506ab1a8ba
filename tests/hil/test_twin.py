import shutil

import numpy as np
import pytest
from pytest import approx

import hil
from hil.procedures.link.link import calibrated_link
from hil.runs.twin.sensor import measure_sensor
from hil_models.metrics import pearson

# Unlike both the datasheet and the fit's starting values, so that nothing can be right by default.
TRUTH = {
    "devices.camera.emulator.gain_dn_per_e": 0.2,
    "devices.camera.emulator.read_noise_e": 11.0,
    "devices.camera.emulator.black_dn": 30.0,
    "devices.laser.emulator.noise": 0.01,
    "devices.slm.emulator.gamma": 1.5,
    "devices.slm.emulator.latency_s": 0.03,
    "devices.slm.emulator.settle_s": 0.05,
    "devices.slm.emulator.settle_ratio": 1.0,  # a twin settles alike both ways
}


@pytest.fixture(scope="module")
def twin(tmp_path_factory):
    """Moved after it was made, as it would be into a lab's repository."""
    root = tmp_path_factory.mktemp("twin")
    assert hil.make_twin("fibre-small", root / "made", overrides=TRUTH).passed
    return hil.load_bench(shutil.move(root / "made", root / "moved") / "twin.toml")


def test_the_twin_finds_the_hidden_truth(twin):
    camera, slm = twin.devices["camera"].truth, twin.devices["slm"].truth
    assert (camera.gain_dn_per_e, camera.read_noise_e, camera.black_dn) == approx((0.2, 11, 30), rel=0.03)
    assert (slm.latency_s, slm.settle_s) == approx((0.03, 0.05), rel=0.15)
    assert twin.devices["laser"].truth.noise == approx(0.01, rel=0.15)
    assert slm.phase_rad == approx(6.9115 * (np.arange(256) / 256) ** 1.5, abs=0.06)


def test_the_twin_predicts_frames_and_their_noise(twin):
    with hil.open_bench("fibre-small", overrides=TRUTH) as real, hil.open_bench(twin, seed=7) as fitted:
        link = calibrated_link(real)
        fitted.set_view(**vars(real.view()))
        fitted.settle_s.update(real.settle_s)
        steps = [pattern for pattern in link.patterns(link.random_phases(12, "unseen")) for _ in range(32)]
        seen, predicted = (bench.measure(steps)[:, link.core].reshape(12, 32, -1) for bench in (real, fitted))
    assert pearson(seen[:, 0], predicted[:, 0]).mean() >= 0.98
    assert predicted.var(axis=1).mean() == approx(seen.var(axis=1).mean(), rel=0.1)


def test_a_scenario_calibrates_and_passes_on_the_twin(twin):
    assert hil.run("focus", twin).passed


@pytest.mark.parametrize(("gain", "noise_e"), [(0.128, 7.0), (0.9, 2.5)])
def test_photon_transfer_recovers_an_emulated_camera(gain, noise_e):
    camera = {"gain_dn_per_e": gain, "read_noise_e": noise_e, "gain_nonuniformity": 0.01, "black_dn": 20.0}
    with hil.open_bench("fibre-small", overrides={"devices.camera.emulator": camera}) as bench:
        bench.set_view(region=hil.Region(32, 48, 64, 64))
        found = measure_sensor(bench, bench.phase_pattern(np.zeros((8, 8))))
    assert (found.gain_counts_per_e, found.read_noise_e) == approx((gain, noise_e), rel=0.03)


def test_a_bench_without_a_fibre_is_refused(tmp_path):
    with pytest.raises(hil.InputError, match="needs one fibre"):
        hil.make_twin("d2nn-small", tmp_path)
