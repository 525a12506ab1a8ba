"""Picture files: as the greys that a viewer shows, or as the numbers that a measurement stored."""

import math
import warnings
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image

from hil_devices.errors import InputError
from hil_models.reading import check_size, reading

MAX_PICTURE_PIXELS = 160_000_000
PICTURE_SUFFIXES = {".png", ".bmp", ".jpg", ".jpeg", ".pgm", ".tif", ".tiff"}
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_DARK_INK = 0.25  # of full scale


class _Header(NamedTuple):
    pages: int
    may_be_transparent: bool


def read_pictures(path: Path) -> NDArray:
    """Every page as greys [page, row, column], at the saved depth. What is transparent is dark."""
    with reading(path, "a picture") as start:
        header = _header(path, start)
        if header.pages > 1:
            pages = cv2.imdecodemulti(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH)[1]
            if len(pages) != header.pages or len({(page.shape, page.dtype) for page in pages}) > 1:
                raise InputError(f"{path}: its pages differ in size or depth, or some are damaged")
            return np.stack(pages)
        if header.may_be_transparent and _has_cut_outs(stored := _decode(path, cv2.IMREAD_UNCHANGED)):
            return _on_black(stored)[None]
        return _decode(path, cv2.IMREAD_ANYDEPTH)[None]


def read_picture(path: Path) -> NDArray:
    """The only page of a picture, as greys [row, column]."""
    pages = read_pictures(path)
    if len(pages) > 1:
        raise InputError(f"{path} holds {len(pages)} pages, where one picture is needed")
    return pages[0]


def read_levels(path: Path) -> NDArray:
    """A picture whose pixels are measurements [row, column].

    Colour is refused, because turning it into grey would invent values that were never measured.
    """
    with reading(path, "a picture") as start:
        _header(path, start)
        stored = _decode(path, cv2.IMREAD_UNCHANGED)
    if stored.ndim == 2:
        return stored
    if (stored[..., :3] != stored[..., :1]).any():
        raise InputError(
            f"{path} has unequal red, green and blue channels, and does not say how they make one number: "
            "save it as a grey picture or an array"
        )
    if _has_cut_outs(stored):
        raise InputError(f"{path} has transparent pixels, which hold no value: save it as a grey picture")
    return stored[..., 0]


def _header(path: Path, start: bytes) -> _Header:
    """Check the size without decoding: a few kilobytes can unpack to gigabytes."""
    limit = f"the limit for a picture is {MAX_PICTURE_PIXELS:,} pixels"
    if start.startswith(TIFF_STARTS):
        with tifffile.TiffFile(path) as tiff:
            sizes = [page.aspage().imagelength * page.aspage().imagewidth for page in tiff.pages]
            check_size(path, [sum(sizes)], np.dtype(tiff.pages.first.dtype))
            pixels, header = max(sizes), _Header(len(sizes), bool(tiff.pages.first.extrasamples))
    else:
        quietly = warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)
        try:
            with quietly, Image.open(path) as image:
                pixels, header = math.prod(image.size), _Header(1, image.has_transparency_data)
        except Image.DecompressionBombError:
            raise InputError(f"{path} declares too many pixels; {limit}") from None
    if pixels > MAX_PICTURE_PIXELS:
        raise InputError(f"{path} declares {pixels:,} pixels; {limit}")
    return header


def _decode(path: Path, flags: int) -> NDArray:
    # From bytes, because imread cannot open a non-ASCII path on Windows.
    picture = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    if picture is None:
        raise ValueError("it could not be decoded")
    return picture


def _has_cut_outs(stored: NDArray) -> bool:
    return stored.shape[2:] == (4,) and bool(np.ptp(stored[..., 3]))


def _on_black(stored: NDArray) -> NDArray:
    """A picture with transparency [row, column, BGRA] as greys on a black ground.

    Dark ink would vanish on black, so for such a drawing the opacity itself is taken as the picture.
    """
    grey, opacity = cv2.cvtColor(stored, cv2.COLOR_BGRA2GRAY), stored[..., 3]
    full_scale = 1 if stored.dtype.kind == "f" else np.iinfo(stored.dtype).max
    shown = cv2.multiply(grey, opacity, scale=1 / full_scale)
    return opacity if shown.max() < _DARK_INK * opacity.max() else shown
