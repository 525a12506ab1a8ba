"""A laser that is switched by hand, with real drivers for the rest."""

import pytest

import hil

pytestmark = pytest.mark.wire

LAB = """
format = 1
wavelength_m = 532e-9
devices.laser = { by_hand = true, setup = { power_w = 1e-3 } }
devices.meter = { model = "thorlabs-pm100d" }
"""
WARNING = "THE LASER IS STILL ON"


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "source.toml").write_text(LAB, encoding="utf-8")
    return path


def test_with_no_shutter_a_real_run_ends_with_a_warning(source, loopback, capsys):
    assert hil.run("health", source, "wire").metrics["meter_sees_light"] == 1
    assert WARNING not in capsys.readouterr().err
    lab = loopback(source)
    result = hil.run("health", lab.path, "hardware", allow_emission=True)
    assert result.metrics["meter_sees_light"] == 1 and WARNING in result.outcome.notes[-1]
    assert WARNING in capsys.readouterr().err


def test_its_shutter_opens_only_with_permission(source, loopback, capsys):
    source.write_text(LAB + 'devices.shutter = { model = "shutter" }', encoding="utf-8")
    lab = loopback(source)
    with hil.open_bench(lab.path, "hardware") as bench:
        for request in (bench.lighting.on, lambda: bench.devices["shutter"].set_open(True)):
            with pytest.raises(hil.SafetyError, match="--allow-emission"):
                request()
        assert not lab.shutter.is_open
    assert WARNING not in capsys.readouterr().err
