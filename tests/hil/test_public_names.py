"""What `import hil` offers. `.ci/test_installed.py` gives it to the type checkers."""

import subprocess
import sys
from pathlib import Path

import pytest

import hil


def test_extensions_have_their_names():
    contracts = ["Device", "PhaseModulator", "Dmd", "Sequencer", "Camera", "Laser", "PowerMeter", "Shutter"]
    specs = ["SlmSpec", "DmdSpec", "CameraSpec", "LaserSpec", "MeterSpec", "ShutterSpec"]
    for name in [
        *contracts,
        *specs,
        "Scenario",
        "BenchFile",
        "Grid",
        "View",
        "SafetyError",
        "DeviceTimeoutError",
    ]:
        assert getattr(hil, name).__name__ == name


def test_no_public_name_is_also_a_module():
    """Importing the module would put it in the name's place."""
    assert not set(hil.__all__) & {path.stem for path in Path(hil.__file__).parent.iterdir()}


@pytest.mark.parametrize(
    "arguments",
    [["-c", "import hil; dir(hil)"], ["-m", "hil", "--help"], ["-c", "import hil.plugin"]],
    ids=" ".join,
)
def test_starting_imports_neither_numpy_nor_torch(arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    log = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert imported & {"hil", "numpy", "torch"} == {"hil"}
