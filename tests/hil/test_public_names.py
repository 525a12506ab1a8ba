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


FIRST_USES = """
import sys
import hil

for name in hil.__all__:
    for module in [module for module in sys.modules if module.startswith(("hil.", "hil_"))]:
        del sys.modules[module]
    try:
        getattr(hil, name)
    except ImportError as error:
        print(name, error)
"""


def test_any_name_can_be_the_first_that_is_used():
    """An import circle fails only when it is entered at certain places."""
    ended = subprocess.run([sys.executable, "-c", FIRST_USES], capture_output=True, encoding="utf-8")
    assert (ended.returncode, ended.stdout) == (0, ""), ended.stderr
