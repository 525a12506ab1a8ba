"""Write a small file of every stored format, with optics-hil 0.2.0. See README.md."""

import json
import lzma
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import hil
from hil.d2nn.training import train_d2nn
from hil.scenarios import find_scenario

HERE = Path(__file__).resolve().parent
# Each command, and the files that are kept of it.
COMMANDS = {
    "init d2nn-small d2nn.toml": ["d2nn.toml"],
    "calibrate --bench fibre.toml --out fibre-calibration": ["fibre-calibration/*.json"],
    "run tm --bench fibre.toml --out tm": ["tm/result.json", "tm/arrays.npz"],
    "train dense --bench fibre.toml --out reconstruct": [
        "reconstruct/*.safetensors",
        "reconstruct/result.json",
    ],
    "train projector --bench fibre.toml --out project": [
        "project/*.safetensors",
        "project/result.json",
    ],
    "twin --bench fibre.toml --out twin": ["twin/twin.toml", "twin/*.npz"],
    "sweep tm --bench fibre.toml --grid seed=1,2 --workers 1 --out sweep": [
        "sweep/sweep.json",
        "sweep/points/00000.json",
    ],
    "train d2nn --bench d2nn.toml --out masks": ["masks/masks.safetensors", "masks/result.json"],
    "calibrate --bench d2nn.toml --out d2nn-calibration": ["d2nn-calibration/*.json"],
}


def keep(path):
    (HERE / path).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(path, HERE / path)


def keep_record(path):
    """The header's JSON names the bench file's folder. Another name, padded with spaces, moves no byte."""
    folder = json.dumps(str(Path.cwd())).encode()
    content = path.read_bytes().replace(folder, b'"/lab"'.ljust(len(folder)))
    (HERE / f"{path}.xz").write_bytes(lzma.compress(content))


def train_until_interrupted(folder):
    def interrupt_at_the_first_checkpoint(*_):
        if (folder / "checkpoint.safetensors").exists():
            raise KeyboardInterrupt

    file = hil.load_bench("d2nn.toml")
    options = find_scenario("classify").options_for(file, {})
    folder.mkdir()
    with suppress(KeyboardInterrupt):
        train_d2nn(file, options, folder, progress=interrupt_at_the_first_checkpoint)


if __name__ == "__main__":
    assert version("optics-hil") == "0.2.0"
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        shutil.copy(HERE / "fibre.toml", ".")
        for command, patterns in COMMANDS.items():
            subprocess.run([sys.executable, "-m", "hil", *command.split()], check=True)
            for pattern in patterns:
                for path in Path().glob(pattern):
                    keep(path)
        keep_record(Path("tm/run.h5"))
        train_until_interrupted(Path("interrupted"))
        keep(Path("interrupted/checkpoint.safetensors"))
