"""Which files a path stands for, since a data set is often several."""

import re
from pathlib import Path

_IDX = re.compile(r".*[-.]idx\d-ubyte(\.gz)?")


def companions(path: Path) -> list[Path]:
    """A folder's files but for hidden ones; an IDX file and those beside it; or any other file alone."""
    if path.is_dir():
        files = (file for file in path.rglob("*") if file.is_file())
        return sorted(
            file
            for file in files
            if not any(part.startswith((".", "__")) for part in file.relative_to(path).parts)
        )
    if _IDX.fullmatch(path.name):
        return [
            path,
            *sorted(file for file in path.parent.iterdir() if _IDX.fullmatch(file.name) and file != path),
        ]
    return [path]
