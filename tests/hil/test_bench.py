from contextlib import nullcontext

import numpy as np
import pytest

import hil

pytestmark = pytest.mark.sim


def test_a_power_set_by_hand_is_kept(bench):
    bench.laser.set_power(1e-3)
    bench.snap([()])
    assert bench.laser.read_power() == pytest.approx(1e-3, rel=0.05)


def test_a_shutter_opened_by_hand_is_closed_for_the_dark_frame(bench):
    bench.snap([()])
    bench.lighting.darken()
    bench.devices["shutter"].set_open(True)
    assert bench.dark().mean() == pytest.approx(8, abs=0.2)


def test_a_shutter_on_a_branch_does_not_count_as_darkness():
    path = [name for name in hil.load_bench("fibre-small").path if name != "shutter"]
    moved = {"optics.path": path, "optics.meter_tap.branch": ["shutter", "meter"]}
    with hil.open_bench("fibre-small", overrides=moved) as bench:
        bench.snap([()])
        assert bench.dark().mean() == pytest.approx(8, abs=0.2)


@pytest.mark.bench(overrides={"devices.laser.emulator.warm_up_s": 1e4})
def test_a_laser_that_never_warms_up_is_turned_off(bench):
    with pytest.raises(hil.BenchError, match="warm-up"):
        bench.snap([()])
    assert bench.laser.read_power() == 0


def test_natural_shorthands_work_and_mistakes_are_named(bench):
    assert bench.set_view(binning=2).region == (0, 0, 64, 80)
    bench.set_view(region=(0, 0, 64, 70), exposure_s=1e-4)
    assert bench.measure(bench.phase_pattern(np.zeros((4, 4)), (0, 0, 4, 4))).shape == (1, 64, 70)
    with pytest.raises(hil.InputError, match="phase_pattern"):
        bench.measure([np.zeros((4, 4))])
    with pytest.raises(hil.InputError, match="is real"):
        bench.phase_pattern(np.ones((4, 4), complex))
    with pytest.raises(hil.InputError, match="must return"):
        bench.run(hil.scenario()(lambda bench, options: {}))


@pytest.mark.bench("d2nn-small")
@pytest.mark.parametrize(
    "_", [pytest.param(None, marks=pytest.mark.fault(n), id=n) for n in ("cut-period", "swapped-planes")]
)
def test_wrong_greys_are_caught(bench, _):
    bench.show([bench.phase_pattern(np.zeros((8, 8)), slm=name) for name in bench.names("slm")])
    planes = np.zeros((3, 60, 60), bool)
    for index, plane in enumerate(planes):
        plane[20 * index : 20 * index + 20] = True
    bench.set_view(exposure_s=1.4e-3)
    with pytest.raises(hil.BenchError, match="dmd: wrong greys"):
        bench.sentinel.watch(
            hil.DmdPattern(planes, [2e-4, 4e-4, 8e-4], hil.Region.centred((60, 60), bench.dmd.spec.shape))
        )


@pytest.mark.parametrize(("share", "is_lit"), [(0.95, True), (0.8, False)])
def test_a_laser_that_stays_a_little_low_counts_as_warm(share, is_lit):
    with hil.open_bench("fibre-small") as bench:
        laser = hil.emulators_of(bench)["laser"]
        read = laser.read_power
        laser.read_power = lambda: share * read()
        with nullcontext() if is_lit else pytest.raises(hil.BenchError, match="after its warm-up time"):
            bench.lighting.on()
        assert bench.lighting.is_warm == is_lit
