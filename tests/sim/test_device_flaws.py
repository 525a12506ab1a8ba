"""The flaws of an SLM and of a camera, each against its closed form."""

import numpy as np
import pytest
from pytest import approx
from rigs import SIDE, WHOLE, rig, show, watts

from hil_sim.emulation.physics.crosstalk import crosstalk
from hil_sim.emulation.physics.liquid_crystal import response
from hil_sim.emulation.truth import SlmTruth


def test_a_falling_s_curve():
    phase = response(SlmTruth(stroke_rad=-8.0, s_curve=1.0), 8, 1e-6)
    assert phase == approx(-4 * (1 - np.cos(np.pi * np.arange(256) / 256)))


def test_no_low_order_polynomial_fits_the_ripple():
    surface = rig({"devices.slm.emulator.ripple_rad": 0.4}).devices["slm"].aberration_rad.ravel()
    terms = np.polynomial.legendre.legvander2d(*np.indices(WHOLE.shape).reshape(2, -1) / 32 - 1, (4, 4))
    left = surface - terms @ np.linalg.lstsq(terms, surface)[0]
    assert surface.std() == approx(0.4)
    assert left.std() == approx(0.4, rel=0.05)


def blurred_point(**truth):
    point = np.zeros((15, 15), np.float32)
    point[7, 7] = 1
    return crosstalk(SlmTruth(**truth))(point)


@pytest.mark.parametrize("width_px", [0.3, 1.0])
def test_shaped_crosstalk_has_its_width_and_its_shape(width_px):
    shape = {"crosstalk_exponent": 0.8, "crosstalk_aspect": 1.5, "crosstalk_skew": (0.0, 0.2)}
    kernel = blurred_point(crosstalk_px=width_px, **shape)
    spread = np.cov(np.indices(kernel.shape).reshape(2, -1), aweights=kernel.ravel(), bias=True)
    assert (kernel.sum(), np.trace(spread) / 2) == approx((1, width_px**2), rel=1e-4)
    fall = np.log(kernel[7, 7] / kernel[[7, 7, 7, 8], [8, 9, 6, 7]])  # right, two right, left, down
    assert fall[1:] / fall[0] == approx(np.array([2, 1.2 / 0.8, 1.2 / 1.5]) ** 0.8, rel=1e-3)


@pytest.mark.parametrize("axis", [0, 1])
def test_spread_widens_the_higher_stripe_at_both_edges(axis):
    stripe = np.moveaxis(np.tile(np.repeat(np.float32([0, 2, 0]), 8), (3, 1)), 1, axis)
    phase = crosstalk(SlmTruth(crosstalk_px=0.6, crosstalk_spread_px=0.3))(stripe)
    assert phase.sum(axis=axis) / 2 == approx(8.6)


@pytest.mark.parametrize(("ratio", "rise_s", "fall_s"), [(4.0, 0.2, 0.05), (0.5, 0.1, 0.2)])
def test_each_direction_settles_in_its_own_time(ratio, rise_s, fall_s):
    world = rig({"devices.slm.emulator": {"settle_s": 0.2, "settle_ratio": ratio}})
    slm, left = world.devices["slm"], np.indices(WHOLE.shape)[1] < SIDE // 2
    world.clock.sleep(1)
    # The third pattern comes before the second has settled, and sends every pixel back.
    for codes, wait_s in ((64 * left, 1), (64 * ~left, 0.02), (64 * left, 0.01)):
        show(world, codes)
        world.clock.sleep(wait_s)
    ((_, state),) = slm.states(world.clock.now(), world.clock.now() + 1e-9)
    share = slm.transmission(state).angle().numpy()[0, [0, -1]] / (np.pi / 2)
    rise, fall = 0.01 ** (0.01 / rise_s), 0.01 ** (0.01 / fall_s)  # what is left after 10 ms
    assert share == approx([1 - (1 - fall**2) * rise, (1 - rise**2) * fall], abs=1e-4)


def test_a_quarter_turn_of_the_camera_turns_the_image():
    def image(turn_rad):
        world = rig({"devices.camera.emulator.rotation_rad": turn_rad}, gap={"length_m": 0.01})
        show(world, np.random.default_rng(0).integers(256, size=WHOLE.shape))
        return watts(world)[0]

    assert image(np.pi / 2 + 0.05) == approx(np.rot90(image(0.05)), abs=1e-7)


def rolling_frames(flip, chunk):
    """An even image, on a panel that goes dark at a known time after each trigger."""
    camera = {"rolling_shutter": True, "flip": [flip, False], "shot_noise": False, "black_dn": 0}
    changes = {"devices.camera.emulator": camera | {"read_noise_e": 0, "line_time_s": 2e-4}}
    changes |= {"devices.slm.emulator.unmodulated": 0.5}  # so that a phase of π cancels the light
    world, frames = rig(changes, attenuator={"transmission": 1e-9}), []
    camera = world.devices["camera"]
    camera.set_exposure(0.0108)  # the crystal's six samples then fall on the rendered rows' delays
    camera.arm()
    for index in range(1, 5):
        show(world, np.zeros(WHOLE.shape))
        camera.trigger()
        world.clock.sleep(0.0108)
        show(world, np.full(WHOLE.shape, 128))
        if index % chunk == 0:
            frames += list(camera.read(chunk, 1).pixels)
        camera.wait(1)
    return np.array(frames)


@pytest.mark.parametrize("flip", [False, True])
def test_a_rolling_shutter_exposes_each_row_later(flip):
    frames = rolling_frames(flip, 4)
    rows = frames[0].mean(axis=1) / watts(rig())[0].mean(axis=1)  # an image's edges ring
    assert rows / rows[0] == approx(np.maximum(1 - np.arange(SIDE) * 2e-4 / 0.0108, 0), abs=2e-3)
    assert np.array_equal(frames, rolling_frames(flip, 1))
