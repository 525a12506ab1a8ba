"""Turn whatever `--data` names into images, with training and test images kept apart."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from hil_devices.errors import InputError
from hil_models.datasets.glyphs import CHARACTERS, draw_glyphs
from hil_models.datasets.idx import read_idx
from hil_models.datasets.scaling import as_greys, full_scale
from hil_models.picture_files import PICTURE_SUFFIXES, read_picture, read_pictures
from hil_models.reading import check_size, npz_names, read_npy, read_npz, reading

Split = Literal["train", "test", "all"]
ImagesAndLabels = tuple[NDArray, NDArray | None]

BUILT_IN_COUNTS = {"train": 8000, "test": 2000}
TEST_SHARE = 0.2

_IDX_IMAGES = re.compile(r"(?P<set>.*?)(?P<split>train|test|t10k)?-?images[-.]idx3-ubyte(\.gz)?")
_NPZ_NAMES = [("x_{}", "y_{}"), ("X_{}", "y_{}"), ("{}_images", "{}_labels")]


@dataclass(frozen=True)
class ImageSet:
    images: NDArray[np.uint8]
    """[image, row, column], upright."""
    labels: NDArray[np.int64] | None
    source: str
    """Where the images came from, for a report."""
    synthetic: bool

    def __len__(self) -> int:
        return len(self.images)


def load_images(
    path: Path | str | None, split: Split, *, digits_only: bool = False, side: int | None = None
) -> ImageSet:
    """Read an IDX folder or file, an NPZ or NPY file, a picture, or folders of pictures.

    A source with no split of its own gives a fixed fifth as "test" and the rest as "train". "all" is for
    work that trains nothing: the whole of such a source, or else the test images.

    Args:
        path: None gives the built-in 28×28 set, labelled 0 to 9 for digits and 10 to 35 for capitals.
        digits_only: Leave the capitals out of the built-in set.
        side: Resize every image to this many pixels square.
    """
    if split not in ("train", "test", "all"):
        raise InputError(f"the split must be train, test or all, not {split!r}")
    if path is None:
        classes = 10 if digits_only else len(CHARACTERS)
        images, labels = draw_glyphs(BUILT_IN_COUNTS[_stored(split)], classes, seed=int(split == "train"))
        source = "built-in synthetic digits" + ("" if digits_only else " and letters")
        return ImageSet(_resized(source, images, side), labels, source, synthetic=True)
    path = Path(path)
    stack, marks = _read(path, split, side)
    if not len(stack):
        raise InputError(f"{path} holds too few images to give any to {split} on")
    parts = [stack]
    if stack.dtype != np.uint8:  # the scale must be found, and both splits must get the same one
        with suppress(InputError):  # a source may lack the other split
            parts.append(_read(path, "test" if split == "train" else "train", side)[0])
    greys = as_greys(stack, full_scale(path, [part for part in parts if len(part)]))
    return ImageSet(_resized(path, greys, side), marks, str(path), synthetic=False)


def _read(path: Path, split: Split, side: int | None) -> ImagesAndLabels:
    suffix = path.suffix.lower()
    if path.is_dir():
        idx_files = [
            file for file in sorted(path.iterdir()) if _IDX_IMAGES.fullmatch(file.name) and _shown(file)
        ]
        return _from_idx(path, idx_files, split) if idx_files else _from_folders(path, split, side)
    if suffix in PICTURE_SUFFIXES:
        return _part(path, read_pictures(path), None, split)
    if suffix == ".npz":
        return _from_npz(path, split)
    if suffix == ".npy":
        with reading(path, "an NPY file"), path.open("rb") as file:
            return _part(path, read_npy(path, file), None, split)
    name = _IDX_IMAGES.fullmatch(path.name)
    if name and name["split"] and path.exists():
        siblings = [file for file in sorted(path.parent.iterdir()) if _idx_set(file) == name["set"]]
        return _from_idx(path.parent, [path, *siblings], split)
    return _part(path, *_idx_pair(path), split)


def _stored(split: Split) -> str:
    """The name under which a source stores `split`: "all" reads the test images."""
    return "train" if split == "train" else "test"


def _shown(file: Path) -> bool:
    """Whether a file is the user's own, and not a hidden one such as .DS_Store or __MACOSX."""
    return not file.name.startswith((".", "__"))


def _idx_set(file: Path) -> str | None:
    name = _IDX_IMAGES.fullmatch(file.name)
    return name["set"] if name else None


def _from_idx(folder: Path, files: list[Path], split: Split) -> ImagesAndLabels:
    if len({_idx_set(file) for file in files}) > 1:
        names = ", ".join(file.name for file in files)
        raise InputError(f"{folder} holds several sets, so name one images file: {names}")
    words = [name["split"] for file in files if (name := _IDX_IMAGES.fullmatch(file.name))]
    if not any(words):
        return _part(files[0], *_idx_pair(files[0]), split)
    for file, word in zip(files, words, strict=True):
        if word and (word == "train") == (split == "train") and file.is_file():
            return _idx_pair(file)
    raise InputError(f"{folder} has no IDX file of {_stored(split)} images, only {files[0].name}")


def _idx_pair(path: Path) -> ImagesAndLabels:
    images = _as_stack(path, read_idx(path))
    if "emnist" in path.name.lower():
        # EMNIST stores its images column by column.
        images = images.transpose(0, 2, 1)
    stem = re.sub(r"images([-.])idx3", r"labels\1idx1", path.name).removesuffix(".gz")
    for file in (path.with_name(stem), path.with_name(f"{stem}.gz")):
        if "labels" in stem and file.is_file():
            return images, _as_labels(f"{file} and {path.name}", read_idx(file), len(images))
    return images, None


def _from_npz(path: Path, split: Split) -> ImagesAndLabels:
    names = npz_names(path)

    def pair(images_name: str, labels_name: str) -> ImagesAndLabels:
        images = _as_stack(path, read_npz(path, images_name))
        if labels_name not in names:
            return images, None
        return images, _as_labels(f"{path}: {labels_name}", read_npz(path, labels_name), len(images))

    for images_name, labels_name in _NPZ_NAMES:
        if images_name.format(_stored(split)) in names:
            return pair(images_name.format(_stored(split)), labels_name.format(_stored(split)))
    for images_name, labels_name in [("images", "labels"), ("x", "y"), ("X", "y")]:
        if images_name in names:
            return _part(path, *pair(images_name, labels_name), split)
    if len(names) == 1:
        return _part(path, *pair(names[0], ""), split)
    raise InputError(
        f"{path} holds {', '.join(names) or 'no array'}: name the arrays images and labels, "
        "or x_train, y_train, x_test and y_test"
    )


def _from_folders(root: Path, split: Split, side: int | None) -> ImagesAndLabels:
    """Pictures in `root`, or in one folder a class; either may lie under train/ and test/."""
    halves = {child.name.lower(): child for child in root.iterdir() if child.name.lower() in BUILT_IN_COUNTS}
    if halves and _stored(split) not in halves:
        raise InputError(f"{root} has no {_stored(split)} folder")
    folder = halves.get(_stored(split), root)
    files = sorted(
        (file for file in folder.rglob("*") if file.suffix.lower() in PICTURE_SUFFIXES),
        key=lambda file: file.parts,
    )
    files = [file for file in files if all(_shown(Path(part)) for part in file.relative_to(folder).parts)]
    if not files:
        raise InputError(
            f"{folder} holds no IDX images and no pictures ({', '.join(sorted(PICTURE_SUFFIXES))})"
        )
    labels = _folder_labels(folder, files, list(halves.values()) or [root])
    first = _resized(folder, read_picture(files[0])[None], side)[0]
    check_size(folder, (len(files), *first.shape), first.dtype)
    images = np.empty((len(files), *first.shape), first.dtype)
    for index, file in enumerate(files):
        picture = _resized(file, read_picture(file)[None], side)[0]
        if (picture.shape, picture.dtype) != (first.shape, first.dtype):
            raise InputError(
                f"{file} is {picture.shape} {picture.dtype} but {files[0].name} is {first.shape} "
                f"{first.dtype}: give the pictures one size and depth"
            )
        images[index] = picture
    return (images, labels) if halves else _part(root, images, labels, split)


def _folder_labels(folder: Path, files: list[Path], halves: list[Path]) -> NDArray | None:
    """Folders named by numbers give those numbers; other names are numbered in alphabetical order."""
    loose = [file for file in files if file.parent == folder]
    if len(loose) == len(files):
        return None
    if loose:
        raise InputError(f"{loose[0]} lies outside the class folders, so it has no label")
    names = sorted(
        {each.name for half in halves for each in half.iterdir() if each.is_dir() and _shown(each)}
    )
    numbered = all(name.isdecimal() for name in names)
    label_of = {name: int(name) if numbered else index for index, name in enumerate(names)}
    return np.array([label_of[file.relative_to(folder).parts[0]] for file in files], np.int64)


def _part(path: Path, images: NDArray, labels: NDArray | None, split: Split) -> ImagesAndLabels:
    """The `split` of a source that has none of its own, the same on every run."""
    images = _as_stack(path, images)
    if split == "all":
        return images, labels
    order = np.random.default_rng(0).permutation(len(images))
    test_count = max(1, round(TEST_SHARE * len(images)))
    chosen = order[:test_count] if split == "test" else order[test_count:]
    return images[chosen], None if labels is None else labels[chosen]


def _as_stack(path: Path, array: NDArray) -> NDArray:
    if array.ndim == 4 and 1 in (array.shape[1], array.shape[3]):
        array = array[..., 0] if array.shape[3] == 1 else array[:, 0]
    if array.ndim != 3 or array.dtype.kind not in "buif" or not array.size:
        raise InputError(
            f"{path} holds a {array.dtype} array of shape {array.shape}, not grey images [image, row, column]"
        )
    return array


def _as_labels(where: str, labels: NDArray, count: int) -> NDArray[np.int64]:
    if labels.shape not in ((count,), (count, 1)):
        raise InputError(f"{where} do not match: labels of shape {labels.shape} for {count} images")
    if labels.dtype.kind not in "buif" or not (labels >= 0).all() or (labels % 1).any():
        raise InputError(f"{where}: labels must be whole numbers from 0")
    return labels.reshape(count).astype(np.int64)


def _resized(source: Path | str, images: NDArray, side: int | None) -> NDArray:
    if side is None or images.shape[1:] == (side, side):
        return images
    check_size(source, (len(images), side, side), images.dtype)
    return np.stack([cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA) for image in images])
