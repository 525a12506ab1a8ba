"""An EMVA 1288 image series: a descriptor that lists pairs of bright and dark frames."""

import re
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from hil.files.tables import read_text
from hil_devices.errors import InputError
from hil_models.calibration.photon_transfer import ExposurePoint, pair_statistics
from hil_models.picture_files import read_levels

DESCRIPTOR = "EMVA1288_Data.txt"


@dataclass(frozen=True)
class EmvaSeries:
    bits: int
    shape: tuple[int, int]
    steps: list[ExposurePoint]


@dataclass
class _Block:
    line: int
    exposure: float
    photons: float | None
    """None in the dark."""
    images: list[Path] = field(default_factory=list)


def is_descriptor(text: str) -> bool:
    return re.search(r"^\s*n(\s+\d+){3}\s*$", text, re.MULTILINE) is not None


def read_emva(path: Path | str) -> EmvaSeries:
    """Reduce each pair of frames to its statistics. The long stacks for spatial noise are left out."""
    path = Path(path) / DESCRIPTOR if Path(path).is_dir() else Path(path)
    bits, shape, blocks = _parse(path)

    def statistics(block: _Block) -> tuple[float, float]:
        frames = [read_levels(image) for image in block.images]
        for image, frame in zip(block.images, frames, strict=True):
            if frame.shape != shape:
                raise InputError(f"{image} has shape {frame.shape}, but {path.name} declares {shape}")
        return pair_statistics(*frames)

    for block in blocks:
        if len(block.images) < 2:
            raise InputError(f"{path} is truncated: line {block.line} is not followed by a pair of images")
    pairs = sorted((block for block in blocks if len(block.images) == 2), key=lambda block: block.exposure)
    darks = {block.exposure: statistics(block) for block in pairs if block.photons is None}
    steps = []
    for block in pairs:
        if block.photons is not None:
            if block.exposure not in darks:
                raise InputError(
                    f"{path}, line {block.line}: no dark pair has the exposure {block.exposure:g}"
                )
            steps.append(ExposurePoint(*statistics(block), *darks[block.exposure], block.photons))
    return EmvaSeries(bits, shape, steps)


def _parse(path: Path) -> tuple[int, tuple[int, int], list[_Block]]:
    bits, width, height = 0, 0, 0
    blocks: list[_Block] = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        try:
            match line.replace(",", ".").split():
                case ["n", *figures]:
                    bits, width, height = map(int, figures)
                case ["b", exposure, photons]:
                    blocks.append(_Block(number, float(exposure), float(photons)))
                case ["d", exposure]:
                    blocks.append(_Block(number, float(exposure), None))
                case ["i", _, *_] if blocks:
                    blocks[-1].images.append(
                        path.parent / PureWindowsPath(line.strip()[1:].strip()).as_posix()
                    )
                case ["b" | "d" | "i", *_]:
                    raise ValueError
        except ValueError:
            raise InputError(f"{path}, line {number}: cannot read {line.strip()!r}") from None
    if not bits:
        raise InputError(f"{path} is not an EMVA 1288 descriptor: it has no line `n BITS WIDTH HEIGHT`")
    return bits, (height, width), blocks
