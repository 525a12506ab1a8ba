"""The shipped scenarios on physics that we did not write: openwfs's SLM, scattering medium and camera."""

import os
from pathlib import Path

import numpy as np
import pytest

import hil

if not os.environ.get("CI"):
    pytest.importorskip("openwfs")

BENCH = Path(__file__).with_name("openwfs_lab.toml")


@pytest.mark.parametrize("name", ["laser", "slm", "camera"])
def test_the_drivers_keep_their_contracts(name):
    entry = hil.load_bench(BENCH).devices[name]
    hil.check_conformance(hil.open_driver(name, entry.spec, entry.driver, hil.WallClock()))


def test_frames_are_speckle_that_follows_the_pattern():
    first, second = np.random.default_rng(0).uniform(0, 2 * np.pi, (2, 32, 32))
    with hil.open_bench(BENCH, target="hardware", allow_emission=True) as bench:
        frames = bench.measure([bench.phase_pattern(phase) for phase in (first, first, second)])
    correlations = np.corrcoef(frames.reshape(3, -1))[0]
    assert 0.98 < correlations[1] < 1  # shot noise
    assert abs(correlations[2]) < 0.3
    assert 250 < frames.mean() < 350


def test_tm_and_focus_reach_the_theory_of_a_random_medium():
    with hil.open_bench(BENCH, target="hardware", allow_emission=True) as bench:
        tm, focus = bench.run("tm"), bench.run("focus")
    assert tm.passed, tm
    assert focus.passed, focus
    theory = np.pi / 4 * (tm.metrics["inputs"] - 1) + 1
    assert tm.metrics["inputs"] >= 64
    assert 0.85 * theory < focus.metrics["enhancement"] < 1.15 * theory
