"""Users' files where a bench file takes them, and through `hil inspect`."""

import json

import cv2
import numpy as np
import pytest
import scipy.io
from typer.testing import CliRunner

import hil
from hil.cli import app


def inspect(*arguments):
    return CliRunner().invoke(app, ["inspect", *map(str, arguments)])


def test_a_grating_sweep_serves_as_the_gamma_table(tmp_path):
    phase = 6.9115 * (np.arange(256) / 256) ** 1.3
    np.savetxt(tmp_path / "sweep.csv", np.c_[np.arange(256), np.sin(phase / 2) ** 2], delimiter=";")
    with hil.open_bench(
        "fibre-small", overrides={"devices.slm.setup.gamma_table": tmp_path / "sweep.csv"}
    ) as bench:
        assert bench.run("tm").passed
        assert bench.gamma["slm"].phase_rad == pytest.approx(phase, abs=0.03)


def test_a_flatness_picture_cancels_the_aberration_that_it_describes(tmp_path):
    rows, columns = np.indices((192, 256))
    cv2.imwrite(str(path := tmp_path / "flat.bmp"), ((rows**2 + 3 * columns**2) // 40 % 256).astype(np.uint8))

    def frame(*keys):
        ideal = {"devices.slm.emulator": {}, **{f"devices.slm.{key}.flatness": path for key in keys}}
        with hil.open_bench("fibre-small", overrides=ideal) as bench:
            return bench.snap([bench.phase_pattern(np.zeros((192, 256)))]).pixels.ravel()

    flat = frame()
    assert np.corrcoef(flat, frame("emulator", "setup"))[0, 1] > 0.99
    assert np.corrcoef(flat, frame("emulator"))[0, 1] < 0.8


def test_a_power_log_drives_the_emulated_laser(tmp_path):
    (tmp_path / "log.csv").write_text(
        "Time (s);Power A (W);Power B (mW)\n0;1;1,1\n10;1;1,1\n11;1;0,9\n21;1;0,9\n"
    )
    laser = {"power_log": tmp_path / "log.csv", "power_log_key": "Power B (mW)"}
    with hil.open_bench("fibre-small", overrides={"devices.laser.emulator": laser}) as bench:
        bench.lighting.on()
        early_w = bench.meter.read_power()
        bench.clock.sleep(15)
        assert bench.meter.read_power() / early_w == pytest.approx(0.9 / 1.1, rel=0.01)


def test_a_matrix_file_is_the_medium(tmp_path):
    def brightest(output):
        matrix = np.zeros((144, 144), complex)
        matrix[output] = 1
        scipy.io.savemat(tmp_path / "tm.mat", {"T": matrix, "other": matrix.T})
        medium = {"matrix": str(tmp_path / "tm.mat"), "matrix_key": "T", "output_pitch_m": 1e-6}
        medium["matrix_scale"] = 0.2
        with hil.open_bench("fibre-small", overrides={"optics.fibre.emulator": medium}) as bench:
            frame = bench.snap([bench.phase_pattern(np.zeros((8, 8)))]).pixels[0] - bench.dark()
        return np.array(np.unravel_index(frame.argmax(), frame.shape))

    output_px = 1e-6 * hil.load_bench("fibre-small").parts["output_relay"].magnification / 5.86e-6
    assert brightest(12 * 8 + 3) - brightest(12 * 2 + 6) == pytest.approx(
        [6 * output_px, -3 * output_px], abs=1
    )


def test_inspect_asks_which_array_and_exports_it(tmp_path):
    np.savez(path := tmp_path / "tm.npz", bob=np.full((2, 3), 1 + 2j), eve=np.eye(2))
    assert (asked := inspect(path)).exit_code == 2 and "bob, eve" in asked.output
    facts = json.loads(inspect(path, "--key", "bob", "--json", "--export", tmp_path / "bob.mat").stdout)
    assert (facts["shape"], facts["dtype"], facts["sum"]) == ([2, 3], "complex128", [6, 12])
    assert scipy.io.loadmat(tmp_path / "bob.mat")["matrix"].sum() == 6 + 12j


def test_inspect_a_preset():
    facts = json.loads(inspect("fibre", "--json").stdout)
    assert facts["modes_per_polarisation"] == 1061
    assert json.loads(inspect("fibre", "--json", "--set", "optics.fibre.na=0.1").stdout) != facts
    assert "fibre-small" in inspect("fibre-smal").output


def test_an_emva_series_gives_the_gain(tmp_path):
    rng, lines = np.random.default_rng(0), ["v 3.0", "n 12 96 64"]
    for exposure, photons in enumerate([0, 500, 1000, 2000, 4000]):
        for head, electrons in ((f"b {exposure},0 {photons}", 0.6 * photons), (f"d {exposure},0", 0)):
            lines.append(head)
            for _ in range(2):
                counts = 40 + 0.5 * rng.normal(rng.poisson(electrons, (64, 96)), 6)
                cv2.imwrite(str(tmp_path / f"{len(lines)}.png"), counts.round().astype(np.uint16))
                lines.append(f"i .\\{len(lines)}.png")
    (descriptor := tmp_path / "EMVA1288_Data.txt").write_text("\n".join(lines))
    facts = json.loads(inspect(tmp_path, "--json").stdout)
    found = [facts[name] for name in ("gain_counts_per_e", "read_noise_e", "quantum_efficiency")]
    assert found == pytest.approx([0.5, 6, 0.6], rel=0.05)
    descriptor.write_text("\n".join(lines[:-1]))
    assert "truncated" in inspect(descriptor).output
