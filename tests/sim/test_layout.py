import pytest

from hil_devices.kinds.shipped import MODELS
from hil_sim.layout.parts import Attenuator, Splitter
from hil_sim.layout.routes import Layout


def test_a_splitters_branch_gets_the_power_that_the_path_does_not():
    specs = {
        "laser": MODELS["cobolt-04-01"],
        "meter": MODELS["thorlabs-pm100d"],
        "camera": MODELS["basler-aca1920-40um"],
    }
    parts = {"filter": Attenuator(transmission=0.5), "tap": Splitter(transmission=0.9, branch=("meter",))}
    layout = Layout(532e-9, specs, parts, ("laser", "filter", "tap", "camera"))
    assert layout.transmission("camera") == pytest.approx(0.45)
    assert layout.transmission("meter") == pytest.approx(0.05)
