"""A photodiode is acquired, guarded, recorded and resumed by the code that serves cameras."""

import math
from pathlib import Path

import h5py
import numpy as np
import pytest
from pytest import approx

import hil
from hil.benchfile.loading import bench_from_table

WHOLE, PLANE_S = hil.Region(0, 0, 16, 16), 1e-3
BENCH = bench_from_table(
    {
        "format": 1,
        "wavelength_m": 532e-9,
        "devices": {
            "laser": {"max_power_w": 1e-3, "warm_up_s": 0.0},
            "dmd": {"shape": [16, 16], "pitch_m": 8e-6},
            "photodiode": {
                "setup": {"exposure_s": PLANE_S, "triggered_by": "dmd"},
                "emulator": {"noise_v": 0.01, "offset_v": 0.05},
            },
        },
    },
    Path(),
    "bucket",
)
LIT_COUNTS = 1e-3 * 0.3 * 1e4 / 10 * 2**15  # watts × A/W × V/A, over the range, times half the counts


def rows_on(count):
    return hil.DmdPattern((np.indices((1, 16, 16))[1] < count), [PLANE_S], WHOLE)


@pytest.mark.sim
@pytest.mark.wire
def test_it_reads_the_light_as_a_dmd_paces_it(bench_target, skip_if_unavailable):
    with skip_if_unavailable(), hil.open_bench(BENCH, bench_target) as bench:
        paced = bench.measure([rows_on(count) for count in range(17)])
        assert hil.emulators_of(bench)["photodiode"].external
        alone = bench.measure(rows_on(8))
    assert paced.shape == (17,) and paced == approx(LIT_COUNTS * np.arange(17) / 16, abs=0.03 * LIT_COUNTS)
    assert alone == approx([LIT_COUNTS / 2], rel=0.01)


def test_with_nothing_to_block_the_light_its_offset_stays_in():
    by_hand = {"devices.laser": {"by_hand": True, "setup": {"power_w": 1e-3}}}
    with hil.open_bench(BENCH, overrides=by_hand) as bench:
        assert bench.measure(rows_on(8)) == approx([LIT_COUNTS / 2 + 0.05 / 10 * 2**15], rel=0.01)


@pytest.mark.parametrize("bandwidth_hz", [200.0, 1000.0])
def test_a_slow_amplifier_follows_a_step_as_the_closed_form_says(bandwidth_hz):
    lag = 1 / (2 * math.pi * bandwidth_hz) / PLANE_S
    slow = {"devices.photodiode.emulator.bandwidth_hz": bandwidth_hz, "acquisition.guards": False}
    with hil.open_bench(BENCH, overrides=slow) as bench:
        rising = bench.measure([rows_on(0)] * 8 + [rows_on(16)])[-1]
    assert rising == approx(LIT_COUNTS * (1 - lag * (1 - math.exp(-1 / lag))), rel=0.04)


def test_its_noise_falls_as_the_root_of_the_samples():
    with hil.open_bench(BENCH, overrides={"devices.photodiode.emulator.noise_v": 0.1}) as bench:
        readings = bench.measure([rows_on(8)] * 600)
    assert readings.std() == approx(0.1 / math.sqrt(250) / 10 * 2**15, rel=0.1)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"devices.photodiode.gain_v_per_a": 1e6}, "saturated"),
        ({"devices.photodiode.gain_v_per_a": 1}, "dark frames"),
        ({"faults": [{"name": "unplugged", "frame": 6}]}, "not connected"),
    ],
)
def test_it_is_guarded(keys, words):
    with (
        pytest.raises(hil.BenchError, match=f"photodiode: .*{words}"),
        hil.open_bench(BENCH, overrides=keys) as bench,
    ):
        bench.measure([rows_on(8)] * 20)


@pytest.mark.parametrize("fault", ["dropped-frame", "dimmed-frames", "late-reply"])
def test_a_transient_fault_is_retried(fault):
    with hil.open_bench(BENCH, overrides={"faults": [{"name": fault, "frame": 10}]}) as bench:
        assert bench.measure([rows_on(8)] * 20) == approx([LIT_COUNTS / 2] * 20, rel=0.01)
        assert len(bench.acquirer.retries) == 1


def test_its_sentinel_sees_the_bench_change():
    with hil.open_bench(BENCH) as bench:
        bench.sentinel.watch(rows_on(8))
        hil.emulators_of(bench)["dmd"].strike("rescaled-pattern")
        with pytest.raises(hil.BenchError, match="photodiode: the sentinel frame changed"):
            bench.measure([rows_on(4)] * 300)


@hil.scenario()
def trace(bench, options):
    bench.sentinel.watch(rows_on(8))
    readings = bench.measure([rows_on(count % 17) for count in range(600)], label="trace")
    return hil.Outcome({"total": readings.sum()})


def test_it_is_recorded_replayed_and_resumed(tmp_path):
    def stop(label, done, total):
        if done > 300:
            raise KeyboardInterrupt

    whole = hil.run(trace, BENCH, out=tmp_path / "whole")
    with h5py.File(tmp_path / "whole" / "run.h5") as record:
        assert record["frames/photodiode/1/pixels"].shape == (whole.frames,)
    assert hil.replay(tmp_path / "whole", trace).metrics == whole.metrics
    with pytest.raises(KeyboardInterrupt):
        hil.run(trace, BENCH, out=tmp_path / "cut", progress=stop)
    assert hil.resume(tmp_path / "cut", trace).frames_sha256 == whole.frames_sha256


def test_health_checks_it():
    assert hil.run("health", BENCH).metrics["photodiode_sees_light"] == 1
    assert not hil.run("health", BENCH, overrides={"devices.photodiode.gain_v_per_a": 1})
