"""A record of format 2 must go on replaying, whatever becomes of calibration. Running this file makes one."""

import tomllib
from pathlib import Path

import h5py
import numpy as np

import hil
from hil.benchfile.loading import bench_from_table
from hil.runs.replay import changed_metrics

FIXTURE = Path(__file__).with_name("format-2.h5")
BENCH = Path(__file__).parents[2] / "released" / "fibre.toml"


@hil.scenario()
def ramps(bench, options):
    stroke_rad = bench.calibration.require(hil.Gamma, "slm").table.phase_rad[-1]
    patterns = [bench.phase_pattern(np.indices((24, 24))[0] * step) for step in (0.0, 0.05, 0.1)]
    return hil.Outcome({"stroke_rad": stroke_rad, "peak": bench.measure(patterns).max()})


def test_it_replays_when_calibration_takes_other_frames(monkeypatch):
    with h5py.File(FIXTURE) as file:
        assert file.attrs["optics_hil_record"] == 2
    monkeypatch.setattr("hil.calibrate.link.survey._CORE_SPECKLES", 5)
    result = hil.replay(FIXTURE, ramps)
    assert "taken from the record" in " ".join(result.outcome.notes)
    assert not changed_metrics(result, FIXTURE) and 6.8 < result.metrics["stroke_rad"] < 7


if __name__ == "__main__":
    table = tomllib.loads(BENCH.read_text(encoding="utf-8"))
    print(hil.run(ramps, bench_from_table(table, Path(), "ramps"), out="format-2"))
