from contextlib import nullcontext

import numpy as np
import pytest

import hil
from hil.benchfile.loading import bench_from_table, load_bench
from hil.runs import emulation
from hil.runs.opening import open_bench
from hil_devices.errors import SafetyError

GLASS = {"kind": "diffuser", "shape": [8, 8], "pitch_m": 8e-6}


def test_the_ceiling_protects_the_most_brightly_lit_sample(tmp_path):
    table = {
        "format": 1,
        "wavelength_m": 532e-9,
        "devices": {"laser": {"max_power_w": 0.1}},
        "optics": {"bright": GLASS, "attenuator": {"transmission": 0.01}, "dim": GLASS},
        "safety": {"max_power_w": 1e-3},
    }
    with open_bench(bench_from_table(table, tmp_path, "two samples")) as bench:
        assert bench.laser.set_power(1e-3) == 1e-3
        with pytest.raises(SafetyError, match=r"would put 0\.002 W on the sample"):
            bench.laser.set_power(2e-3)


def test_a_screen_before_the_camera_does_not_raise_the_ceiling():
    path = list(load_bench("d2nn-small").path)
    screened = {"optics.glass": GLASS, "optics.path": [*path[:-1], "glass", path[-1]]}
    with (
        open_bench("d2nn-small", overrides=screened) as bench,
        pytest.raises(SafetyError, match="on the sample"),
    ):
        bench.laser.set_power(0.1)


def test_a_named_sample_alone_sets_the_ceiling():
    path = list(load_bench("fibre-small").path)
    path.remove("attenuator")
    path.insert(path.index("fibre"), "attenuator")
    with (
        open_bench("fibre-small", overrides={"optics.path": path}) as bench,
        pytest.raises(SafetyError, match=r"would put 0\.05 W"),
    ):
        bench.laser.set_power(0.05)
    with open_bench("fibre-small", overrides={"optics.path": path, "safety.sample": "fibre"}) as bench:
        assert bench.laser.set_power(0.05) == 0.05


@pytest.fixture
def built_with(monkeypatch):
    """Has the emulators differ from the bench file by some keys."""
    build = emulation.build_world
    return lambda keys: monkeypatch.setattr(
        emulation, "build_world", lambda file, *rest: build(load_bench(file, keys), *rest)
    )


def most_emitted_w(bench):
    return max(
        power_w for *_, power_w in hil.emulators_of(bench)["laser"]._output_w.spans(0, bench.clock.now())
    )


def by_hand(bench, *powers_w):
    bench.laser.set_power(powers_w[0])
    bench.laser.set_emission(True)
    bench.laser.set_power(powers_w[-1])


@pytest.mark.parametrize(
    "light",
    [
        lambda bench: bench.run("tm"),
        lambda bench: bench.measure([()]),
        lambda bench: by_hand(bench, 0.05),
        lambda bench: by_hand(bench, 1e-3, 0.05),
        lambda bench: by_hand(bench, 2e-3),
    ],
    ids=["a scenario", "a frame", "by hand", "turned up", "only a little over"],
)
def test_a_missing_attenuator_is_found_before_the_power_goes_up(built_with, light):
    built_with({"optics.attenuator.transmission": 1.0})
    with open_bench("fibre-small") as bench:
        for _ in range(2):
            with pytest.raises(SafetyError, match=r"meter reads .* An attenuator is missing"):
                light(bench)
            assert not hil.emulators_of(bench)["laser"].emitting and most_emitted_w(bench) == 1e-3


@pytest.mark.parametrize("preset", ["fibre-small", "fibre-dmd"])
def test_health_finds_a_missing_attenuator_at_low_power(built_with, preset):
    built_with({"optics.attenuator.transmission": 1.0, "optics.fibre.na": 0.1})
    with open_bench(preset) as bench:
        assert bench.run("health").metrics["meter_sees_light"] == 0
        assert most_emitted_w(bench) == 1e-3


def test_the_check_leaves_the_bench_as_the_user_set_it():
    with open_bench("fibre-small") as bench:
        bench.show(pattern := bench.phase_pattern(np.ones((8, 8))))
        bench.meter.set_range(5e-4)
        by_hand(bench, 0.05)
        assert hil.emulators_of(bench)["meter"].readings and hil.emulators_of(bench)["meter"].range_w == 5e-4
        assert np.array_equal(hil.emulators_of(bench)["slm"].received[0], pattern.codes)
        assert (
            hil.emulators_of(bench)["laser"].emitting and hil.emulators_of(bench)["laser"].setpoint_w == 0.05
        )


@pytest.mark.parametrize("transmission", [0.02, 1.0])
def test_a_shutter_that_the_user_closed_puts_the_check_off(built_with, transmission):
    built_with({"optics.attenuator.transmission": transmission})
    with open_bench("fibre-small") as bench:
        shutter = bench.devices["shutter"]
        shutter.set_open(False)
        by_hand(bench, 0.05)
        assert hil.emulators_of(bench)["laser"].emitting and not hil.emulators_of(bench)["meter"].readings
        with pytest.raises(SafetyError) if transmission == 1 else nullcontext():
            shutter.set_open(True)
        assert hil.emulators_of(bench)["meter"].readings and bench.laser.read_power() == pytest.approx(
            0.05 * (transmission < 1), rel=0.04
        )


def test_a_noisy_meter_raises_no_false_alarm():
    for seed in range(10):
        with open_bench(
            "fibre-small", seed=seed, overrides={"devices.meter.emulator.noise_w": 1e-4}
        ) as bench:
            bench.lighting.on()
            assert hil.emulators_of(bench)["laser"].setpoint_w == 0.05
