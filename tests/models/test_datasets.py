import gzip
import hashlib
import io
import struct
import threading
import zipfile
import zlib
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest
import tifffile

from hil_devices.errors import InputError
from hil_models.datasets import download, load_images, read_idx

IMAGES = np.random.default_rng(0).integers(0, 256, (20, 5, 7), dtype=np.uint8)
LABELS = np.arange(20, dtype=np.uint8) % 4


def idx(array, type_code=8):
    return struct.pack(f">HBB{array.ndim}I", 0, type_code, array.ndim, *array.shape) + array.tobytes()


def write_idx_set(folder, prefix="", test="t10k"):
    for word, part in (("train", slice(15)), (test, slice(15, None))):
        (folder / f"{prefix}{word}-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(IMAGES[part])))
        (folder / f"{prefix}{word}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx(LABELS[part])))


def distinct(images):
    return {image.tobytes() for image in images}


def test_built_in_set_repeats_and_keeps_its_splits_apart():
    train, test = load_images(None, "train"), load_images(None, "test")
    assert train.synthetic and train.images.shape == (8000, 28, 28)
    assert len(distinct(train.images) | distinct(test.images)) == len(train) + len(test)
    np.testing.assert_array_equal(test.images, load_images(None, "test").images)


def test_built_in_digits_can_be_learned_but_not_from_one_example():
    train, test = (load_images(None, split, digits_only=True) for split in ("train", "test"))

    def accuracy(templates):
        distances = ((test.images[:300, None] - np.array(templates, float)) ** 2).sum((2, 3))
        return np.mean(distances.argmin(1) == test.labels[:300])

    assert accuracy([train.images[train.labels == digit].mean(0) for digit in range(10)]) > 0.85
    assert accuracy([train.images[train.labels == digit][0] for digit in range(10)]) < 0.85


def test_idx_is_big_endian(tmp_path):
    (tmp_path / "a").write_bytes(b"\0\0\x0b\x01\0\0\0\x02\x01\x02\xff\xfe")
    assert read_idx(tmp_path / "a").tolist() == [258, -2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (idx(IMAGES)[:-1], "truncated"),
        (idx(IMAGES)[:6], "truncated"),
        (gzip.compress(idx(IMAGES))[:-20], "truncated"),
        (idx(IMAGES) + b"\0", "more data"),
        (b"<html>", "not an IDX file"),
        (b"\0\0\x08\x03" + b"\xff" * 12, "the limit is 4 GiB"),
    ],
    ids=["short", "header", "gzip", "long", "page", "huge"],
)
def test_bad_idx_is_refused_by_name(tmp_path, content, message):
    (tmp_path / "digits.idx").write_bytes(content)
    with pytest.raises(InputError, match=f"digits.idx.*{message}"):
        load_images(tmp_path / "digits.idx", "test")


def test_labels_of_another_set_are_refused(tmp_path):
    write_idx_set(tmp_path)
    (tmp_path / "t10k-labels-idx1-ubyte.gz").write_bytes(idx(LABELS))
    with pytest.raises(InputError, match=r"t10k-labels.*t10k-images.*do not match"):
        load_images(tmp_path, "test")


def test_emnist_is_turned_upright_and_one_file_picks_its_set(tmp_path):
    write_idx_set(tmp_path, "emnist-letters-", "test")
    write_idx_set(tmp_path, "emnist-digits-", "test")
    with pytest.raises(InputError, match="several sets"):
        load_images(tmp_path, "test")
    train = load_images(tmp_path / "emnist-letters-test-images-idx3-ubyte.gz", "train")
    np.testing.assert_array_equal(train.images, IMAGES[:15].transpose(0, 2, 1))


def test_npz_with_its_own_split_and_fractions(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=IMAGES[:15] / 255, x_test=IMAGES[15:] / 255, y_test=LABELS[15:])
    test = load_images(tmp_path / "a.npz", "test")
    np.testing.assert_array_equal(test.images, IMAGES[15:])
    np.testing.assert_array_equal(test.labels, LABELS[15:])


def test_class_folders_are_split_without_overlap(tmp_path):
    for index, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        (tmp_path / str(label * 5)).mkdir(exist_ok=True)
        cv2.imwrite(str(tmp_path / str(label * 5) / f"{index}.png"), image)
    (tmp_path / "0" / "._0.png").write_bytes(b"resource fork")
    train, test = load_images(tmp_path, "train"), load_images(tmp_path, "test")
    assert (len(train), len(test)) == (16, 4)
    assert distinct(train.images) | distinct(test.images) == distinct(IMAGES)
    label_of = {image.tobytes(): 5 * label for image, label in zip(IMAGES, LABELS, strict=True)}
    assert [label_of[image.tobytes()] for image in train.images] == train.labels.tolist()


def test_pictures_of_two_sizes_need_a_side(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), IMAGES[0])
    cv2.imwrite(str(tmp_path / "b.png"), IMAGES[0].T)
    assert load_images(tmp_path, "all", side=4).images.shape == (2, 4, 4)
    with pytest.raises(InputError, match=r"b\.png.*one size"):
        load_images(tmp_path, "all")
    with pytest.raises(InputError, match="too few images"):
        load_images(tmp_path / "a.png", "train")


@pytest.mark.parametrize("ink", [255, 0], ids=["white", "black"])
def test_a_letter_on_a_transparent_ground_is_the_letter(tmp_path, ink):
    letter = cv2.putText(np.zeros((32, 32), np.uint8), "F", (4, 28), cv2.FONT_HERSHEY_SIMPLEX, 1, 255, 2)
    cv2.imwrite(str(tmp_path / "a.png"), np.dstack([np.full((32, 32, 3), ink, np.uint8), letter]))
    np.testing.assert_array_equal(load_images(tmp_path / "a.png", "all").images[0], letter)


@pytest.mark.parametrize(("scale", "stray"), [(1, 1.01), (1, 40), (1, -0.02), (255, 256.5), (4, 4)])
def test_one_stray_pixel_does_not_set_the_scale(tmp_path, scale, stray):
    images = (IMAGES * (scale / 255.001)).ravel()
    images[0] = stray
    np.save(tmp_path / "a.npy", images.reshape(IMAGES.shape))
    np.testing.assert_allclose(
        load_images(tmp_path / "a.npy", "all").images.ravel()[1:], IMAGES.ravel()[1:], atol=1
    )


def test_masks_of_0_and_1_reach_full_scale(tmp_path):
    np.save(tmp_path / "a.npy", IMAGES // 128)
    np.testing.assert_array_equal(load_images(tmp_path / "a.npy", "all").images, IMAGES // 128 * 255)


def test_both_splits_share_one_scale(tmp_path):
    deep = IMAGES.astype(np.uint16) * 16
    np.savez(tmp_path / "a.npz", x_train=deep, x_test=deep // 4)
    np.testing.assert_allclose(load_images(tmp_path / "a.npz", "test").images, IMAGES / 4, atol=1)


def test_every_page_of_a_tiff_is_an_image(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", IMAGES)
    np.testing.assert_array_equal(load_images(tmp_path / "a.tif", "all").images, IMAGES)


@pytest.mark.parametrize("side", [13_000, 30_000])
def test_a_picture_over_the_limit_is_refused_from_its_header(tmp_path, side):
    png = bytearray(cv2.imencode(".png", IMAGES[0])[1])
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "a.png").write_bytes(png)
    with pytest.raises(InputError, match="limit for a picture is 160,000,000 pixels"):
        load_images(tmp_path / "a.png", "all")


def test_real_sets(real_data):
    assert load_images(real_data / "mnist", "test").labels[:4].tolist() == [7, 2, 1, 0]
    letters = load_images(real_data / "emnist-letters", "test")
    ink_by_row = letters.images[letters.labels == 20].sum((0, 2))
    assert len(letters) == 1569 and ink_by_row.argmax() < 14  # an upright T has its bar on top


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A loopback server of small stand-ins, whose checksums replace the published ones."""
    served = tmp_path / "served"
    served.mkdir()
    write_idx_set(served)
    write_idx_set(served, "emnist-letters-", "test")
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as zipped:
        for file in served.glob("emnist*"):
            zipped.write(file, f"gzip/{file.name}")
    (served / "gzip.zip").write_bytes(archive.getvalue())
    for name, source in download.SOURCES.items():
        checksums = {
            file: f"md5:{hashlib.md5((served / file).read_bytes()).hexdigest()}" for file in source.checksums
        }
        monkeypatch.setitem(download.SOURCES, name, replace(source, checksums=checksums))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("name", download.SOURCES)
def test_a_fetched_set_loads(tmp_path, mirror, name):
    folder = download.fetch(name, tmp_path / "data", mirror)
    assert load_images(folder, "train").labels.tolist() == LABELS[:15].tolist()


def test_a_wrong_download_is_refused_and_not_kept(tmp_path, mirror):
    (tmp_path / "served" / "train-images-idx3-ubyte.gz").write_bytes(b"something else")
    with pytest.raises(InputError, match=r"train-images.*hash"):
        download.fetch("mnist", tmp_path / "data", mirror)
    assert not list((tmp_path / "data" / "mnist").iterdir())


def test_fetching_never_replaces_a_file(tmp_path, mirror):
    (tmp_path / "mnist").mkdir()
    (mine := tmp_path / "mnist" / "train-images-idx3-ubyte.gz").write_bytes(b"mine")
    with pytest.raises(InputError, match="move it away"):
        download.fetch("mnist", tmp_path, mirror)
    assert mine.read_bytes() == b"mine"
