"""The DLPC900's image format: a 48-byte header, then enhanced run-length encoding (TI DLPU018J, 2.4)."""

import struct

import numpy as np
from numpy.typing import NDArray

ENHANCED_RLE = 2
END_OF_ROW = b"\x00\x00"
COPY_FROM_ABOVE = b"\x00\x01"
END_OF_IMAGE = b"\x00\x01\x00"

MIN_REPEAT = 4
"""The shortest run of equal pixels that is encoded as a repeat.

The format allows no length of 1, so a lone pixel beside a run takes one pixel from it. A run of four can give
one at each end and still be two long.
"""
HEADER_BYTES = 48  # the fields, then zeros


def encode_image(words: NDArray[np.unsignedinteger]) -> bytes:
    """Compress 24 planes, given as one word a pixel [row, column] with plane 0 in bit 0."""
    height, width = words.shape
    is_new = np.concatenate([[True], (words[1:] != words[:-1]).any(axis=1)])
    same_row = COPY_FROM_ABOVE + _length(width)
    rows = [_encode_row(row) if new else same_row for row, new in zip(words, is_new, strict=True)]
    data = END_OF_ROW.join(rows) + END_OF_ROW + END_OF_IMAGE
    data += bytes(-len(data) % 4)
    header = struct.pack("<4sHHI8s4xxBB", b"Spld", width, height, len(data), b"\xff" * 8, ENHANCED_RLE, 1)
    return header.ljust(HEADER_BYTES, b"\x00") + data


def _encode_row(row: NDArray[np.unsignedinteger]) -> bytes:
    pixels = row.astype(">u4").view(np.uint8).reshape(-1, 4)[:, 1:].tobytes()
    edges = np.concatenate([[0], np.flatnonzero(row[1:] != row[:-1]) + 1, [len(row)]])
    long_runs = np.flatnonzero(np.diff(edges) >= MIN_REPEAT)
    parts, done = [], 0

    def literal(stop: int) -> None:
        if stop > done:
            parts.append(b"\x00" + _length(stop - done) + pixels[3 * done : 3 * stop])

    for start, stop in zip(edges[long_runs].tolist(), edges[long_runs + 1].tolist(), strict=True):
        # Give up a pixel if just one would be left before this run, or after it at the row's end.
        start += start - done == 1
        stop -= len(row) - stop == 1
        literal(start)
        parts.append(_length(stop - start) + pixels[3 * start : 3 * start + 3])
        done = stop
    literal(len(row))
    return b"".join(parts)


def _length(count: int) -> bytes:
    """A count in one byte, or from 128 up in two: the low seven bits and a flag, then the rest."""
    return bytes([count] if count < 128 else [count & 0x7F | 0x80, count >> 7])
