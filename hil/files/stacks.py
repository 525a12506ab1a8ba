"""TIFF stacks, and the real depth of their pixels."""

import re
from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray

from hil_devices.errors import InputError
from hil_models.reading import check_size

_MICRO_MANAGER_TAG = 51123


def read_pages(path: Path) -> NDArray:
    """Every page as [page, row, column], or [row, column] if there is one."""
    with tifffile.TiffFile(path) as tiff:
        first = tiff.pages.first
        count = len(tiff.pages)
        _check_whole(path, tiff)
        if count == 1 and tiff.is_imagej:  # past 4 GB, ImageJ describes only its first page
            check_size(path, tiff.series[0].shape, tiff.series[0].dtype)
            return tiff.asarray()
        check_size(path, (count, *first.shape), np.dtype(first.dtype))
        stack = np.empty((count, *first.shape), first.dtype)
        for index, page in enumerate(tiff.pages):
            if (page.shape, page.dtype) != (first.shape, first.dtype):
                raise InputError(f"{path}: page {index + 1} differs in size or depth from the first")
            stack[index] = page.asarray()
    return stack if count > 1 else stack[0]


def _check_whole(path: Path, tiff: tifffile.TiffFile) -> None:
    """The last page points nowhere. In a cut file it points past the end, which tifffile only logs."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
        raise InputError(f"{path} is truncated after page {len(tiff.pages)}")


def declared_bits(path: Path) -> int | None:
    """The camera's depth, from Micro-Manager's or OME's metadata."""
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        metadata = page.tags.valueof(_MICRO_MANAGER_TAG)
        if isinstance(metadata, dict):
            for key in ("BitDepth", f"{metadata.get('Core-Camera')}-BitDepth"):
                if key in metadata:
                    return int(metadata[key])
        significant = re.search(r'SignificantBits="(\d+)"', page.description)
        return int(significant[1]) if significant else None


def used_bits(pixels: NDArray[np.integer]) -> tuple[int, int]:
    """How many bits the pixels use, and how many always-zero bits lie below them (left alignment)."""
    mask = int(np.bitwise_or.reduce(pixels, axis=None))
    shift = (mask & -mask).bit_length() - 1 if mask else 0
    return mask.bit_length() - shift, shift
