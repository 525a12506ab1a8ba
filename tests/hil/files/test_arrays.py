import pickle
import zipfile

import cv2
import h5py
import numpy as np
import pytest
import scipy.io
import tifffile

from hil.files.describe import describe
from hil.files.flatness import read_flatness
from hil.files.matrices import read_matrix, write_matrix
from hil_devices.errors import InputError

MATRIX = np.random.default_rng(0).normal(size=(30, 30, 2)) @ [1, 1j]
STACK = np.random.default_rng(0).integers(0, 4096, (6, 16, 20), dtype=np.uint16)


def save_v73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        stored = np.rec.fromarrays([MATRIX.T.real, MATRIX.T.imag], names="real,imag")
        file.create_dataset("run/T", data=stored).attrs["MATLAB_class"] = np.bytes_("double")
        file.create_dataset("note", data=np.uint16([[104], [105]])).attrs["MATLAB_class"] = np.bytes_("char")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def save_hdf5(path):
    with h5py.File(path, "w") as file:
        file["run/T"] = MATRIX


MATRIX_SAVERS = {
    "a.npy": lambda path: np.save(path, MATRIX),
    "a.npz": lambda path: np.savez_compressed(path, T=MATRIX),
    "v5.mat": lambda path: scipy.io.savemat(path, {"T": MATRIX, "note": "text"}),
    "struct.mat": lambda path: scipy.io.savemat(path, {"run": {"T": MATRIX}}, do_compression=True),
    "v73.mat": save_v73,
    "a.h5": save_hdf5,
}
SAVERS = MATRIX_SAVERS | {
    "a.tif": lambda path: [tifffile.imwrite(path, page, append=True) for page in STACK],
    "block.tif": lambda path: tifffile.imwrite(path, STACK),
    "imagej.tif": lambda path: tifffile.imwrite(path, STACK, imagej=True),
    "a.png": lambda path: cv2.imwrite(str(path), STACK[0]),
    "a.bmp": lambda path: cv2.imwrite(str(path), STACK[0].astype(np.uint8)),
}


@pytest.mark.parametrize("name", MATRIX_SAVERS)
def test_a_square_matrix_keeps_its_axes(tmp_path, name):
    SAVERS[name](tmp_path / name)
    np.testing.assert_array_equal(read_matrix(tmp_path / name), MATRIX)
    facts = describe(tmp_path / name)
    assert (facts["shape"], facts["dtype"]) == ([30, 30], "complex128")
    assert facts["sum"] == pytest.approx([MATRIX.sum().real, MATRIX.sum().imag])


@pytest.mark.parametrize("name", SAVERS)
def test_a_file_cut_anywhere_is_refused_by_name(tmp_path, name):
    SAVERS[name](path := tmp_path / name)
    whole = path.read_bytes()
    for share in (0.02, 0.1, 0.33, 0.5, 0.7, 0.9):
        path.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(InputError, match=f"{name}.*truncated"):
            describe(path)


@pytest.mark.parametrize("name", ["a.npz", "a.mat", "a.csv", "a.lut", "a.tif", "a-images-idx3-ubyte.gz"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0a\nsize 187709\n", "Git LFS"),
        (pickle.dumps([1, 2]), "pickle"),
    ],
    ids=["empty", "stub", "pickle"],
)
def test_what_is_not_data_is_refused_by_name(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} .*{cause}"):
        describe(tmp_path / name)


@pytest.mark.parametrize(("name", "mark"), [("a.npy", b"}"), ("a.h5", b"SNOD"), ("v73.mat", b"TREE")])
def test_a_damaged_header_is_refused_by_name(tmp_path, name, mark):
    SAVERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes().replace(mark, b" " * len(mark), 1))
    with pytest.raises(InputError, match=f"{name}.*damaged"):
        read_matrix(path)


def test_pickles_inside_other_formats_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}]))
    np.savez(tmp_path / "a.npz", T=np.array([{}]))
    with zipfile.ZipFile(tmp_path / "a.ckpt", "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))
    for name in ("a.npy", "a.npz", "a.ckpt"):
        with pytest.raises(InputError, match="pickled"):
            read_matrix(tmp_path / name)


def test_an_array_over_the_limit_is_refused_from_its_header(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("T", (10**6, 10**6), np.complex64, chunks=True)
    with pytest.raises(InputError, match="limit is 4 GiB"):
        read_matrix(tmp_path / "a.h5")


def test_several_matrices_need_a_key(tmp_path):
    np.savez(tmp_path / "a.npz", bob=MATRIX, eve=MATRIX.T, broken=MATRIX * np.nan)
    np.testing.assert_array_equal(read_matrix(tmp_path / "a.npz", "eve"), MATRIX.T)
    for key, message in [(None, "choose a key from bob, eve"), ("al", "no array named"), ("broken", "nan")]:
        with pytest.raises(InputError, match=message):
            read_matrix(tmp_path / "a.npz", key)


@pytest.mark.parametrize("name", ["out.npz", "out.mat"])
def test_export_reads_back_and_never_overwrites(tmp_path, name):
    write_matrix(tmp_path / name, MATRIX[:7], wavelength_m=532e-9)
    with pytest.raises(InputError, match="exists"):
        write_matrix(tmp_path / name, MATRIX)
    np.testing.assert_array_equal(read_matrix(tmp_path / name), MATRIX[:7])
    assert describe(tmp_path / name)["shape"] == [7, 30]


def test_left_aligned_pixels_are_noticed_and_sums_do_not_overflow(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK << 4)
    facts = describe(tmp_path / "a.tif")
    assert (facts["bits_used"], facts["unused_low_bits"]) == (12, 4)
    assert facts["sum"] == 16 * sum(STACK.ravel().tolist())


def test_flatness_from_a_bitmap_and_from_a_table_with_coordinates(tmp_path):
    cv2.imwrite(str(tmp_path / "a.bmp"), np.uint8([[0, 64, 128], [192, 0, 0]]))
    (tmp_path / "named.csv").write_text("Y/X,0,1,2\n0,0,256,512\n1,768,0,0\n")
    (tmp_path / "blank.csv").write_text(";0;1;2\n0;0;256;512\n1;768;0;0\n")
    for name in ("a.bmp", "named.csv", "blank.csv"):
        np.testing.assert_allclose(read_flatness(tmp_path / name) / np.pi, [[0, 0.5, 1], [1.5, 0, 0]])
        with pytest.raises(InputError, match=r"panel has \(3, 2\)"):
            read_flatness(tmp_path / name, (3, 2))
