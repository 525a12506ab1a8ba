import numpy as np
import pytest
import torch

from hil_devices.errors import InputError
from hil_models.matrix.phase_stepping import align_rows
from hil_models.matrix.retrieval.first_guess import first_guess
from hil_models.matrix.retrieval.probes import FourierProbes
from hil_models.matrix.retrieval.refresh import refresh_matrix
from hil_models.matrix.retrieval.row_phases import SecondPlane, fit_row_phases
from hil_models.matrix.retrieval.rows import retrieve, retrieve_matrix
from hil_sim.optics.fibre import solve_modes
from hil_sim.optics.grid import Grid
from hil_sim.optics.propagation import transfer
from hil_sim.optics.rays import gap

WAVELENGTH_M = 532e-9
SAMPLES = Grid((22, 22), 1e-6)
MODES = solve_modes(16e-6, 0.22, WAVELENGTH_M)
INPUTS = 130


def noise(seed, *shape):
    return np.random.default_rng(seed).standard_normal((*shape, 2)).view(complex)[..., 0]


def correlation(one, other, axis=None):
    overlap = np.abs(np.sum(one * other.conj(), axis))
    return overlap / np.linalg.norm(one, axis=axis) / np.linalg.norm(other, axis=axis)


def fields_of(probes, indices=None):
    phases = probes.phases(np.arange(probes.count) if indices is None else indices)
    return np.c_[np.exp(1j * phases), np.ones(len(phases))]


def fibre(grid=SAMPLES, drift_rad=0.0):
    """[output, input], with more inputs than modes."""
    mixing = np.linalg.qr(noise(1, INPUTS + 1, len(MODES)))[0].T
    turn = np.linalg.qr(noise(2, len(MODES), len(MODES)))[0]
    drift = np.exp(1j * drift_rad * noise(3, len(MODES)).real)
    return MODES.profiles(grid).reshape(len(MODES), -1).T @ (turn * drift) @ mixing


@pytest.mark.parametrize("inputs", [47, 52])
def test_the_ffts_equal_the_product_with_the_probes_shown(inputs):
    probes = FourierProbes(inputs)
    rows = torch.tensor(noise(0, 3, inputs + 1), dtype=torch.complex64)
    fields = probes.forward(probes.coordinates(rows))
    assert probes.count <= 8 * inputs
    np.testing.assert_allclose(fields, rows.numpy() @ fields_of(probes).T, atol=1e-3)
    np.testing.assert_allclose(probes.rows(probes.adjoint(fields)), rows, atol=1e-4)


def test_rows_come_back_with_their_scale_and_dark_ones_as_zero():
    probes = FourierProbes(100)
    truth = noise(0, 40, 101) * np.geomspace(1e-3, 1e3, 40)[:, None]
    frames = np.c_[np.abs(fields_of(probes) @ truth.T) ** 2, np.zeros(probes.count)]
    matrix = retrieve(probes, frames).matrix
    assert correlation(matrix[:-1], truth, 1).min() > 0.9999
    np.testing.assert_allclose(np.abs(matrix[:-1]).sum(1), np.abs(truth).sum(1), rtol=1e-2)
    assert not matrix[-1].any()


def test_three_frames_an_input_retrieve_most_rows():
    probes, truth = FourierProbes(99, sampling=4), noise(0, 200, 100)
    assert probes.count == 300
    found = retrieve(probes, np.abs(fields_of(probes) @ truth.T) ** 2)
    assert np.mean(correlation(found.matrix, truth, 1) > 0.999) > 0.9


def test_the_first_guess_is_nearly_right_in_a_dozen_steps(monkeypatch):
    monkeypatch.setattr("hil_models.matrix.retrieval.first_guess.MAX_STEPS", 12)
    probes, truth = FourierProbes(255, sampling=9), noise(0, 32, 256)
    amplitudes = torch.tensor(np.abs(truth @ fields_of(probes).T), dtype=torch.float32)
    amplitudes /= amplitudes.square().mean(1, keepdim=True).sqrt()
    guess = first_guess(probes, amplitudes, torch.tensor(noise(1, 32, 256) / 2**0.5, dtype=torch.complex64))
    assert correlation(probes.rows(guess).numpy(), truth, 1).mean() > 0.999


def test_a_medium_that_hardly_mixes_is_retrieved():
    probes, truth = np.exp(1j * np.angle(noise(0, 256, 32))), np.eye(32) + 1e-4 * noise(1, 32, 32)
    found = retrieve_matrix(probes[::-1], np.abs(probes[::-1] @ truth.T) ** 2)
    assert np.mean(correlation(found.matrix, truth, 1) > 0.99) > 0.75


def test_rows_are_the_same_at_any_thread_count():
    probes = FourierProbes(100)
    frames = np.abs(fields_of(probes) @ noise(0, 101, 3 * probes.block_rows)) ** 2
    before, found = torch.get_num_threads(), []
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            found.append(retrieve(probes, frames).matrix)
    finally:
        torch.set_num_threads(before)
    np.testing.assert_array_equal(*found)


def test_restarts_rescue_stalled_rows(monkeypatch):
    probes, truth = noise(0, 128, 32), noise(1, 400, 32)

    def failures():
        found = retrieve_matrix(probes, np.abs(probes @ truth.T) ** 2)
        return np.sum(correlation(found.matrix, truth, 1) < 0.99)

    rescued = failures()
    monkeypatch.setattr("hil_models.matrix.retrieval.rows.RESTARTS", 0)
    assert rescued < failures() / 3


def test_binary_probes_and_integer_frames_predict_new_frames():
    masks = np.random.default_rng(0).random((500, 6, 6)) > 0.5
    frames = np.rint(20 * np.abs(masks.reshape(500, -1) @ noise(1, 36, 25)) ** 2).astype(np.uint16)
    matrix = retrieve_matrix(masks[:400], frames[:400].reshape(400, 5, 5)).matrix
    predicted = np.abs(masks[400:].reshape(100, -1) @ matrix.T) ** 2
    assert np.corrcoef(predicted.ravel(), frames[400:].ravel())[0, 1] > 0.995


def test_frames_of_other_probes_show_in_the_misfit():
    probes = noise(0, 256, 32)
    frames = np.abs(probes @ noise(1, 32, 8)) ** 2
    assert retrieve_matrix(probes, frames).misfit.max() < 0.02
    assert retrieve_matrix(probes, np.roll(frames, 1, 0)).misfit.min() > 0.2


@pytest.mark.parametrize(
    ("probes", "frames", "message"),
    [
        (np.ones((40, 5)), np.ones((39, 3)), "40 probes and 39 frames"),
        (np.ones((19, 5)), np.ones((19, 3)), "at least 20 probes"),
        (np.ones((40, 5)), np.full((40, 3), np.nan), "frames hold NaN"),
        (np.ones((40, 5)), np.zeros((40, 3)), "all zero"),
        (np.ones((40, 5)), np.ones((40, 3), complex), "frames are complex"),
        (np.ones(40), np.ones((40, 3)), "probes must be numbers"),
    ],
)
def test_bad_arrays_are_refused(probes, frames, message):
    with pytest.raises(InputError, match=message):
        retrieve_matrix(probes, frames)


def test_a_flipped_and_misplaced_second_plane_finds_a_curved_wavefront():
    def curved(grid):
        return np.exp(1j * (grid.radius().reshape(-1, 1) / 8e-6) ** 2 * 2) * fibre(grid)

    fine, camera = Grid((56, 56), 0.4e-6), Grid((72, 72), 0.4e-6, (0.9e-6, -1.3e-6), 0.02)
    probes = noise(4, 32, INPUTS + 1)
    near = torch.tensor(probes @ curved(fine).T, dtype=torch.complex64).reshape(-1, *fine.shape)
    frames = transfer(fine, camera, WAVELENGTH_M, gap(17e-6))(near).abs().square().flip(1).numpy()
    truth = curved(SAMPLES)
    rows = truth * np.exp(1j * np.angle(noise(5, len(truth), 1)))

    lit = SAMPLES.radius() < 9.5e-6
    rows[lit.ravel()] *= align_rows(rows[lit.ravel()], lit, 1)[:, None]
    fields = (probes @ rows.T).reshape(-1, *SAMPLES.shape)
    fit = fit_row_phases(fields, 1e-6, WAVELENGTH_M, SecondPlane(frames, 0.4e-6, 20e-6))
    assert correlation(rows, truth) < 0.9
    assert correlation(rows * fit.factors.reshape(-1, 1), truth) > 0.995
    assert fit.defocus_m == pytest.approx(17e-6, rel=0.02)


def test_two_frames_an_input_follow_a_drift():
    old, new = fibre(), fibre(drift_rad=0.5)
    probes = FourierProbes(INPUTS, sampling=3)
    shown = np.random.default_rng(0).permutation(probes.count)[: FourierProbes(INPUTS).count // 4]
    refreshed = refresh_matrix(old, fields_of(probes, shown), np.abs(fields_of(probes, shown) @ new.T) ** 2)
    assert correlation(old, new) < 0.91
    assert correlation(refreshed, new) > 0.99
