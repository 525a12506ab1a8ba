import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hil
from hil import strategies
from hil_devices.codecs import TAU, grey_to_planes, plane_weights
from hil_devices.kinds.camera import CameraSpec
from hil_sim.emulation.fibre import fibre_matrix
from hil_sim.emulation.physics.mirrors import plane_times
from hil_sim.emulation.physics.sensor import Sensor
from hil_sim.emulation.truth import CameraTruth
from hil_sim.optics.exact import ExactMatrix
from hil_sim.optics.fibre import solve_modes
from hil_sim.optics.grid import Grid


@given(strategies.gamma_tables(), strategies.phases())
def test_the_quantiser_picks_the_nearest_level_and_wraps(table, phase):
    def distance(a, b):
        return np.abs(np.angle(np.exp(1j * (a - b))))

    nearest = distance(phase[..., None], table.phase_rad[table.phase_rad < TAU]).min(axis=-1)
    for turns in (0, 1, -2):
        assert (distance(table.decode(table.encode(phase + turns * TAU)), phase) <= nearest + 2e-4).all()


@given(st.data(), st.sampled_from([2, 8, 256]), st.sampled_from(["binary", "equal"]))
def test_plane_weights_sum_to_the_grey_level(data, levels, schedule):
    grey = data.draw(strategies.greys(levels))
    assert np.array_equal(
        np.tensordot(plane_weights(levels, schedule), grey_to_planes(grey, levels, schedule), 1), grey
    )


@given(st.lists(st.floats(1e-4, 1e-2), min_size=1, max_size=8), st.floats(0, 1), st.integers(1, 5))
def test_whole_periods_see_each_plane_for_its_time_from_any_start(durations_s, start_s, periods):
    seen_s = plane_times(durations_s, start_s, start_s + periods * sum(durations_s))
    assert np.allclose(seen_s, periods * np.array(durations_s), atol=1e-12)


@given(st.integers(8, 16), st.integers(0, 1000), st.floats(0, 1e5), st.floats(0, 1e5))
def test_more_light_never_reads_less_and_saturates_at_the_top(bits, seed, photons, more):
    spec = CameraSpec(shape=(8, 8), pitch_m=5e-6, bits=bits)
    sensor = Sensor.window(
        spec, CameraTruth(gain_nonuniformity=0.01), hil.Region(0, 0, 8, 8), 1, seed, "camera"
    )
    dim, bright, blinding = (
        sensor.expose(np.full((8, 8), level, np.float32), 1e-3, np.random.default_rng(seed))
        for level in (photons, photons + more + 50, 1e12)
    )
    assert (dim <= bright).all()
    assert (blinding == 2**bits - 1).all()


@given(strategies.fibres(), strategies.wavelengths(), st.sampled_from([160, 161]))
@settings(max_examples=10)
def test_modes_are_orthonormal(fibre, wavelength_m, side):
    modes = solve_modes(fibre.core_diameter_m, fibre.na, wavelength_m)
    profiles = modes.profiles(Grid((side, side), 4 * fibre.core_diameter_m / side)).reshape(len(modes), -1)
    assert np.isfinite(profiles).all()
    contained = profiles[modes.w > 1.5]  # the others reach past any window
    assert np.allclose(contained @ contained.T, np.eye(len(contained)), atol=5e-3)


@given(st.data(), strategies.fibres(), st.floats(0, 1), st.floats(0, TAU))
@settings(max_examples=10)
def test_a_fibre_is_linear_and_keeps_guided_power(data, fibre, crossed, global_phase):
    truth = fibre.emulator.model_copy(update={"coupling": 0.5, "cross_polarisation": crossed})
    medium = fibre_matrix(
        fibre.model_copy(update={"emulator": truth}), 800e-9, np.random.default_rng(0), "cpu"
    )
    a, b = (
        torch.as_tensor(data.draw(strategies.fields(medium.entrance.shape)), dtype=torch.complex64)
        for _ in "ab"
    )
    turn = complex(np.exp(1j * global_phase))
    out_a, out_b, out_sum = medium.transmit(torch.stack([a, b, turn * (a + b)]), [0.0] * 3, 2)
    assert torch.allclose(out_sum, turn * (out_a + out_b), atol=2e-5)
    assert out_a.abs().square().sum() <= 1
    (again,) = medium.transmit(out_a[:1], [0.0], 2)
    assert np.isclose(again.abs().square().sum(), out_a[0].abs().square().sum(), rtol=1e-4, atol=1e-9)


@given(strategies.fields((300, 20)), strategies.fields((9, 300)), st.integers(1, 9))
@settings(max_examples=10)
def test_the_exact_product_is_the_same_in_any_batch(matrix, rows, size):
    rows[4:, 5:] = rows[3, 5:]  # few inputs change, so the shortcut is taken too
    rows, product = torch.as_tensor(rows, dtype=torch.complex64), ExactMatrix(torch.as_tensor(matrix))
    whole = product(rows)
    assert torch.equal(torch.cat([product(part) for part in rows.split(size)]), whole)
    assert np.allclose(whole, rows.numpy() @ matrix, atol=1e-7)


@given(st.integers(1, 20), strategies.regions((192, 256)))
@settings(max_examples=6)
def test_frames_do_not_depend_on_the_chunk(chunk, region):
    def frames(chunk):
        with hil.open_bench("fibre-small", overrides={"acquisition.chunk": chunk}) as bench:
            codes = bench.rng("codes").integers(256, size=(20, *region.shape), dtype=np.uint8)
            return bench.snap((hil.SlmPattern(each, region) for each in codes), settle_s=0.02).pixels

    assert np.array_equal(frames(chunk), frames(256))
