"""Direct device calls, in-place edits and `time.sleep`, mixed with the bench's own calls."""

import subprocess
import sys
import threading
import time
from itertools import islice
from time import sleep as wait

import numpy as np
import pytest
from pytest import approx

import hil

pytestmark = pytest.mark.sim


def alike(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1] > 0.98


@pytest.fixture
def speckles(bench):
    """Three patterns, and their frames."""
    patterns = [bench.phase_pattern(each, zoom=8) for each in bench.rng("test").uniform(0, 7, (3, 20, 20))]
    frames = bench.measure(patterns)
    assert not alike(*frames[:2])
    return patterns, frames


def test_a_pattern_edited_in_place_is_sent_again(bench, speckles):
    (first, second, _), frames = speckles
    bench.measure(first)
    first.codes[:] = second.codes
    assert alike(bench.measure(first), frames[1])


def test_a_pattern_replaced_by_hand_is_sent_again(bench, speckles):
    (first, second, _), frames = speckles
    bench.measure(first)
    bench.slm.show(second.codes, second.region)
    assert alike(bench.measure([()]), frames[1])
    assert alike(bench.measure(first), frames[0])


def test_a_retry_shows_what_a_reused_buffer_held_at_the_time(bench, speckles):
    patterns, frames = speckles
    buffer = hil.SlmPattern(patterns[0].codes.copy(), patterns[0].region)

    def steps():
        for pattern in patterns:
            buffer.codes[:] = pattern.codes
            yield buffer

    hil.emulators_of(bench)["camera"].strike("dropped-frame")
    assert all(map(alike, bench.measure(steps()), frames)) and bench.acquirer.retries


def test_a_list_is_fixed_when_it_is_handed_to_a_stream(bench, speckles):
    (first, second, _), frames = speckles
    stream = bench.acquire([first])
    first.codes[:] = second.codes
    assert alike(next(stream).pixels, frames[0])


def test_a_generator_may_not_change_a_device(bench, speckles):
    def steps():
        for power_w in (0.01, 0.02):
            bench.laser.set_power(power_w)
            yield speckles[0][0]

    assert len(bench.measure(islice(steps(), 1))) == 1  # setting up before the first step is safe
    with pytest.raises(hil.InputError, match="generator of steps changed a device"):
        bench.measure(steps())


@pytest.mark.bench(overrides={"devices.camera.emulator.dark_current_e_per_s": 2e4})
def test_a_camera_set_by_hand_has_its_own_view_and_dark_frame(bench):
    before = bench.dark().mean() - 8
    bench.camera.set_exposure(0.02)
    assert bench.view().exposure_s == 0.02
    assert bench.dark().mean() - 8 == approx(4 * before, rel=0.02)
    bench.camera.set_window(hil.Region(0, 0, 20, 30), 2)
    assert bench.dark().shape == (20, 30) and bench.view().binning == 2


def test_a_laser_restarted_by_hand_is_waited_for(bench, speckles):
    patterns, frames = speckles
    bench.laser.set_emission(False)
    bench.laser.set_emission(True)
    bench.settle_s["slm"] = 0.06
    assert bench.measure(patterns[0]).sum() == approx(frames[0].sum(), rel=0.08)


def test_a_reading_with_the_laser_left_off_is_refused(bench):
    bench.show(bench.phase_pattern(np.zeros((8, 8))))
    bench.camera.arm()
    for read in (bench.meter.read_power, bench.camera.trigger):
        with pytest.raises(hil.InputError, match="the laser is off"):
            read()
    bench.lighting.on()
    lit_w = bench.meter.read_power()
    bench.dark()
    assert 1e-4 < lit_w < 5e-4 and bench.meter.read_power() == approx(lit_w, rel=0.05)
    bench.lighting.darken()
    assert abs(bench.meter.read_power()) < 1e-7


def test_a_meter_reads_at_the_bench_wavelength_unless_told_otherwise(bench):
    bench.laser.set_power(1e-3)
    bench.lighting.on()
    bench.show(bench.phase_pattern(np.zeros((8, 8))))
    untold_w = bench.meter.read_power()
    bench.meter.set_wavelength(532e-9)
    assert untold_w == approx(bench.meter.read_power(), rel=0.05)


@pytest.mark.parametrize("greys", [np.zeros((4, 4), np.uint8), np.eye(4, dtype=bool), np.full((4, 4), 128)])
def test_grey_levels_are_not_taken_for_radians(bench, greys):
    with pytest.raises(hil.InputError, match="SlmPattern"):
        bench.phase_pattern(greys)
    assert bench.phase_pattern([[0, 3]]).codes.tolist() == [[0, 122]]


def by_hand(pause):
    with hil.open_bench("fibre-small") as bench:
        bench.measure([()])
        bench.camera.arm()
        for phase in bench.rng("test").uniform(0, 7, (3, 20, 20)):
            pattern = bench.phase_pattern(phase, zoom=8)
            bench.slm.show(pattern.codes, pattern.region)
            pause(bench)
            bench.camera.trigger()
            bench.camera.wait(1)
        return bench.camera.read(3, 1).pixels


@pytest.mark.parametrize("pause", [lambda _: time.sleep(0.06), lambda _: wait(0.06)], ids=["module", "alias"])
def test_a_sleep_gives_the_very_frames_that_the_bench_clock_does(pause):
    real_sleep, on_the_clock = time.sleep, by_hand(lambda bench: bench.clock.sleep(0.06))
    assert np.array_equal(by_hand(pause), on_the_clock)
    assert not alike(by_hand(lambda _: None), on_the_clock)
    assert time.sleep is real_sleep and wait is real_sleep


def test_only_the_thread_that_drives_the_bench_moves_its_clock(bench):
    def in_a_thread(job):
        before_s, thread = bench.clock.now(), threading.Thread(target=job)
        thread.start()
        thread.join()
        return bench.clock.now() - before_s

    assert in_a_thread(lambda: time.sleep(0.02)) == 0
    subprocess.Popen([sys.executable, "-c", ""]).wait(timeout=60)  # polls with time.sleep
    assert bench.clock.now() == 0
    assert in_a_thread(lambda: (bench.camera.arm(), time.sleep(0.02))) == 0.02
