"""A record of format 1 must stay readable. Running this file makes a new one."""

import json
from pathlib import Path

import h5py
import numpy as np

import hil
from hil.benchfile.loading import bench_from_table
from hil.runs.comparison import report

FIXTURE = Path(__file__).with_name("format-1.h5")
BENCH = {
    "format": 1,
    "wavelength_m": 532e-9,
    "devices": {
        "laser": {"max_power_w": 1e-3},
        "slm": {"shape": [16, 16], "pitch_m": 8e-6},
        "camera": {"shape": [12, 16], "pitch_m": 8e-6},
    },
    "optics": {"attenuator": {"transmission": 1e-6}, "gap": {"length_m": 2e-3}},
}


@hil.scenario()
def fixed_probes(bench, options):
    """Uses the contracts alone, so that no change to the acquisition loop outdates the record."""
    camera = bench.camera
    bench.laser.set_power(1e-4)
    bench.laser.set_emission(True)
    camera.set_window(hil.Region(0, 0, 12, 16))
    camera.set_exposure(1e-3)
    camera.arm()
    for period in range(2, 6):
        stripes = np.indices((16, 16))[1] % period * (256 // period)
        bench.slm.show(stripes.astype(np.uint8), hil.Region(0, 0, 16, 16))
        bench.clock.sleep(0.05)
        camera.trigger()
        camera.wait(1.0)
    frames = camera.read(4, 1.0)
    return hil.Outcome(
        {"total": int(frames.pixels.sum())}, [hil.Images("Probes", [("last", frames.pixels[-1])])]
    )


def test_it_replays_to_the_metric_that_plain_h5py_gives(replay):
    with h5py.File(FIXTURE) as file:
        assert file.attrs["optics_hil_record"] == 1
        pixels = file["frames/camera/12x16/pixels"][:]
        commands = [json.loads(line) for line in file["commands"][:].tobytes().splitlines()]
        recorded = json.loads(file["result/summary"][()])["metrics"]
    assert pixels.shape == (4, 12, 16) and pixels.std() > 20
    assert ["camera", "set_exposure", {"exposure_s": 0.001}, 0.001] in commands
    assert replay("format-1.h5", fixed_probes).metrics == recorded == {"total": pixels.sum()}


def test_its_report_can_be_rebuilt(tmp_path):
    page, _ = report(FIXTURE, out=tmp_path / "report.html")
    assert "Probes" in page.read_text(encoding="utf-8")


if __name__ == "__main__":
    print(hil.run(fixed_probes, bench_from_table(BENCH, Path(), "fixed-probes"), out="format-1"))
