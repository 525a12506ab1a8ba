import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import hil


@pytest.mark.bench("bench.toml")
def test_feedback_focuses_through_the_glass(bench):
    result = bench.run("lab:feedback_focus")
    assert result.passed, result


def test_the_camera_driver_keeps_its_contract(monkeypatch):
    camera = SimpleNamespace(serial="0001", grab=lambda: np.full((32, 32), 100, np.uint16))
    monkeypatch.setitem(sys.modules, "acme_sdk", SimpleNamespace(Camera=lambda: camera))
    entry = hil.load_bench(Path(__file__).with_name("bench.toml")).devices["camera"]
    hil.check_conformance(hil.open_driver("camera", entry.spec, entry.driver, hil.WallClock()))
