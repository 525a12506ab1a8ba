"""Fetch the public image sets, checked against their published checksums."""

from dataclasses import dataclass
from pathlib import Path

import pooch

from hil_devices.errors import InputError


@dataclass(frozen=True)
class Source:
    url: str
    checksums: dict[str, str]
    credit: str
    members: tuple[str, ...] = ()
    """The files to take out, if the download is a ZIP archive."""


SOURCES = {
    "mnist": Source(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        {
            "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
            "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
            "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
        },
        "MNIST, by LeCun, Cortes and Burges",
    ),
    "fashion-mnist": Source(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        {
            "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
        },
        "Fashion-MNIST, by Xiao, Rasul and Vollgraf (2017)",
    ),
    "emnist-letters": Source(
        "https://biometrics.nist.gov/cs_links/EMNIST/",
        {"gzip.zip": "sha256:fb9bb67e33772a9cc0b895e4ecf36d2cf35be8b709693c3564cea2a019fcda8e"},
        "EMNIST, by Cohen, Afshar, Tapson and van Schaik (2017), from NIST Special Database 19",
        members=tuple(
            f"gzip/emnist-letters-{split}-{content}-ubyte.gz"
            for split in ("train", "test")
            for content in ("images-idx3", "labels-idx1")
        ),
    ),
}


def fetch(name: str, root: Path, mirror: str | None = None) -> Path:
    """Download what `root`/`name` lacks, and return the folder to give to `load_images`."""
    if name not in SOURCES:
        raise InputError(f"there is no data set named {name!r}: choose from {', '.join(SOURCES)}")
    source, folder = SOURCES[name], root / name
    unzip = pooch.Unzip(list(source.members), extract_dir=".") if source.members else None
    for file, checksum in source.checksums.items():
        algorithm, digest = checksum.split(":")
        # pooch would replace a file that differs, and it may be the user's own.
        if (folder / file).is_file() and pooch.file_hash(str(folder / file), algorithm) != digest:
            raise InputError(f"{folder / file} does not match the published checksum: move it away first")
        url = f"{(mirror or source.url).rstrip('/')}/{file}"
        try:
            pooch.retrieve(url, checksum, fname=file, path=folder, processor=unzip)
        except (OSError, ValueError) as error:
            raise InputError(f"could not fetch {url}: {error}") from error
    return (folder / source.members[0]).parent if source.members else folder
