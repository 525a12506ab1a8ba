"""A matrix that one process saves and another uses."""

import subprocess
import sys

import numpy as np
import pytest
from pytest import approx

import hil

FIVE_LINES = """
import hil
matrix = hil.MeasuredMatrix.load("{folder}")
with hil.open_bench("fibre-small") as bench:
    frame = matrix.photograph(bench, matrix.focus((51, 95)))
print(*divmod(int(frame.argmax()), frame.shape[1]), frame.max() / frame[41:71, 77:107].mean())
"""


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    return hil.run("tm", "fibre-small", out=tmp_path_factory.mktemp("tm"), record=False)


@pytest.fixture(scope="module")
def matrix(measured):
    return hil.MeasuredMatrix.load(measured.folder)


def test_another_process_focuses_between_the_outputs(measured):
    script = FIVE_LINES.format(folder=measured.folder.as_posix())
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    row, column, contrast = map(float, printed.split())
    assert (row, column) == (51, 95) and 35 < contrast < 70


def test_several_points_get_their_powers_and_a_picture_its_shape(bench, matrix):
    points = np.add(matrix.centre_px, [(-8, -6), (7, -5), (1, 9)])
    peaks = matrix.photograph(bench, matrix.focus(points, [1, 1, 2]))[*points.T]
    assert peaks / peaks[0] == approx([1, 1, 2], rel=0.1)

    bar = np.zeros((5, 5))
    bar[:, 3:] = 1
    frame, (row, column) = matrix.photograph(bench, matrix.picture(bar)), matrix.centre_px
    left, right = (frame[row - 10 : row + 10, column + at : column + at + 8].mean() for at in (-12, 5))
    assert 5 < right / left < 1000


def test_it_saves_whole_and_predicts_any_pattern(bench, matrix, tmp_path):
    matrix.save(tmp_path / "fibre.npz")
    again, phases = (
        hil.MeasuredMatrix.load(tmp_path / "fibre.npz"),
        np.arange(matrix.transmission.inputs.sum()) ** 2,
    )
    assert again.description == matrix.description
    frame = again.photograph(bench, again.pattern(phases))[bench.view().region.slices]
    assert 0.99 < np.corrcoef(frame[again.transmission.outputs], again.predict(phases))[0, 1] < 1
    with pytest.raises(hil.InputError, match="never overwritten"):
        matrix.save(tmp_path / "fibre.npz")


@pytest.mark.parametrize(
    ("hours", "note", "share_of_frames"),
    [(0, "used as it is", 0.15), (1, "once it was refreshed", 0.6), (10, "measured anew", 1.3)],
)
def test_focus_tests_a_stored_matrix_and_refreshes_it(measured, hours, note, share_of_frames):
    with hil.open_bench("fibre-small") as bench:
        bench.clock.sleep(3600 * hours)
        result = bench.run("focus", matrix=measured.folder / "arrays.npz", points=2)
        assert result.passed and note in result.outcome.notes[0]
        assert result.frames - 440 < share_of_frames * measured.frames  # scoring the foci takes up to 440
        assert bench.run("project", count=2).frames < 40


def test_it_follows_a_change_of_brightness(matrix):
    with hil.open_bench("fibre-small", overrides={"optics.filter.transmission": 5e-5}) as bench:
        checked = matrix.checked(bench)
        assert "used as it is" in bench.notes[0]
    assert checked.description.outputs.exposure_s == approx(
        matrix.description.outputs.exposure_s / 5, rel=0.4
    )


def test_what_it_cannot_do_is_named(matrix, measured, tmp_path):
    with pytest.raises(hil.InputError, match=r"\(3, 4\) is outside the light"):
        matrix.focus((3, 4))
    with pytest.raises(hil.InputError, match="2 positive numbers"):
        matrix.focus([matrix.centre_px] * 2, [1, 0])
    with pytest.raises(hil.InputError, match="focus takes one"):
        matrix.focus([(55, 91), (56,)])
    for key, value in (
        ("wavelength_m", 6e-7),
        ("devices.slm.shape", [256, 320]),
        ("devices.camera.setup.binning", 2),
    ):
        with pytest.raises(hil.InputError, match=f"another bench: .*{key.split('.')[-1]}"):
            hil.run("focus", "fibre-small", overrides={key: value}, matrix=measured.folder)
    for name, arrays, cause in (
        ("bare", {"matrix": matrix.transmission.matrix}, "does not say which patterns"),
        ("short", matrix.arrays() | {"offset": np.zeros(3)}, "is damaged: it lacks"),
        ("cut", matrix.arrays() | {"description": matrix.arrays()["description"][:99]}, "is damaged"),
    ):
        np.savez(tmp_path / name, **arrays)
        with pytest.raises(hil.InputError, match=cause):
            hil.MeasuredMatrix.load(tmp_path / f"{name}.npz")
