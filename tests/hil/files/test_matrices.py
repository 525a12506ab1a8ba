"""Matrices as they are published: in stacks, in two polarisations, and as text."""

import numpy as np
import pytest
import scipy.io

import hil
from hil.files.describe import describe

RNG = np.random.default_rng(0)
STACK = RNG.normal(size=(3, 6, 6, 2)) @ [1, 1j]
MODES = np.linalg.qr(RNG.normal(size=(144, 6)))[0].T


@pytest.fixture
def frame(tmp_path):
    """What the camera sees through a fibre with this matrix between six modes."""
    np.savez(tmp_path / "modes.npz", modes_in=MODES, modes_out=MODES)

    def frame(matrix, **keys):
        np.save(tmp_path / "tm.npy", matrix)
        medium = {"matrix": str(tmp_path / "tm.npy"), "modes": str(tmp_path / "modes.npz"), **keys}
        with hil.open_bench("fibre-small", overrides={"optics.fibre.emulator": medium}) as bench:
            return bench.snap([bench.phase_pattern(np.zeros((8, 8)))]).pixels

    return frame


def test_a_bench_chooses_one_matrix_of_a_stack(frame):
    with pytest.raises(hil.InputError, match=r"3 matrices of 6×6.*matrix_index"):
        frame(STACK)
    np.testing.assert_array_equal(frame(STACK, matrix_index=1), frame(STACK[1]))
    assert (frame(STACK, matrix_index=2) != frame(STACK[1])).any()


def test_each_side_has_one_polarisation_or_two(frame):
    two_out = np.vstack(STACK[:2])
    np.testing.assert_array_equal(frame(two_out), frame(np.hstack([two_out, two_out[::-1]])))
    np.testing.assert_array_equal(frame(np.hstack(STACK[:2])), frame(STACK[0]))
    with pytest.raises(hil.InputError, match="does not join"):
        frame(np.vstack(STACK))


@pytest.mark.parametrize("stack", [STACK, STACK[:, :, :5]], ids=["square", "oblong"])
def test_numpy_stacks_along_the_first_axis_and_matlab_along_the_last(tmp_path, stack):
    np.save(tmp_path / "a.npy", stack)
    scipy.io.savemat(tmp_path / "a.mat", {"T": np.moveaxis(stack, 0, -1)})
    for path in (tmp_path / "a.npy", tmp_path / "a.mat"):
        np.testing.assert_array_equal(hil.read_matrix(path, index=2), stack[2])
        assert describe(path, index=2)["frobenius_norm"] == pytest.approx(np.linalg.norm(stack[2]))
        with pytest.raises(hil.InputError, match="index from 0 to 2"):
            hil.read_matrix(path, index=3)


def test_square_matrices_show_the_axis_whatever_the_format(tmp_path):
    np.save(tmp_path / "a.npy", np.moveaxis(STACK, 0, -1))
    scipy.io.savemat(tmp_path / "a.mat", {"T": STACK})
    for name in ("a.npy", "a.mat"):
        np.testing.assert_array_equal(hil.read_matrix(tmp_path / name, index=1), STACK[1])


TEXTS = {
    "python": "1+2j,3-4j\n-0.5+0j,0+1j\n",
    "numpy": " (1.0e+00+2.0e+00j)  (3.0e+00-4.0e+00j)\n (-5.0e-01+0.0e+00j)  (0.0e+00+1.0e+00j)\n",
    "matlab": "1+2i,3-4i\n-0.5,0+1i\n",
    "matlab's display": "1.0000 + 2.0000i\t3.0000 - 4.0000i\n-0.5000 + 0.0000i\t0.0000 + 1.0000i\n",
    "pandas": ",0,1\n0,(1+2j),(3-4j)\n1,(-0.5+0j),1j\n",
    "spreadsheet": "Fibre 2\n\n1+2i;3-4i\n-0,5;i\n",
}


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_a_complex_matrix_as_text(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    assert hil.read_matrix(tmp_path / "a.csv").tolist() == [[1 + 2j, 3 - 4j], [-0.5, 1j]]
    assert describe(tmp_path / "a.csv")["sum"] == [3.5, -1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1\n(1+2j),(3-4j)\n(-0.5+0j),1j\n", "first row counts 0, 1"),
        ("re,im\n1,2\n3,-4\n", "one whole complex number"),
        ("nan,2.5\n1.5,2.5\n0.5,1.5\n", "first row.*not a number"),
        ("1+2j,3-4j\n1+2j,3-4k\n", "line 2: '3-4k' is not a number"),
    ],
)
def test_a_doubtful_matrix_gets_a_message(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(hil.InputError, match=message):
        hil.read_matrix(tmp_path / "a.csv")
