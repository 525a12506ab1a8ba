"""How long `hil --help` takes, and what the plugin adds to a pytest run that never asks for a bench."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path


def best_s(*commands, folder, repeats=15):
    """The commands take turns, so that changes in the machine's load affect each alike."""
    seconds = [[] for _ in commands]
    for _ in range(repeats):
        for command, taken in zip(commands, seconds, strict=True):
            started = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", *command.split()], cwd=folder, capture_output=True, check=True
            )
            taken.append(time.perf_counter() - started)
    return map(min, seconds)


with tempfile.TemporaryDirectory() as scratch:
    Path(scratch, "test_other.py").write_text("def test():\n    assert sum([1, 2]) == 3\n", encoding="utf-8")
    help_s, with_s, without_s = best_s("hil --help", "pytest", "pytest -p no:optics-hil", folder=scratch)
print(f"hil --help: {help_s:.3f} s\nthe plugin's cost: {(with_s - without_s) * 1e3:.0f} ms of {with_s:.2f} s")
