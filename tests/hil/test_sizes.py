"""An absurd number is refused by name, before anything large is allocated."""

import re

import pytest
from pydantic import BaseModel

import hil
from hil.runs.emulation import build_world
from hil_devices.clock import VirtualClock


def numeric_keys(key, table):
    """Each key of a table that holds a number or a pair of them, with whether it is a pair."""
    for name, rule in type(table).model_json_schema()["properties"].items():
        if isinstance(value := getattr(table, name), BaseModel):
            yield from numeric_keys(f"{key}.{name}", value)
            continue
        rule = rule.get("anyOf", [rule])[0]
        kind = rule.get("prefixItems", [rule])[0].get("type")
        if kind in ("number", "integer") and name != "window":
            yield f"{key}.{name}", 1e300 if kind == "number" else 10**30, "prefixItems" in rule


@pytest.mark.parametrize("preset", ["fibre-small", "d2nn-small"])
def test_every_number_has_bounds(preset):
    file = hil.load_bench(preset)
    tables = {"safety": file.safety, "acquisition": file.acquisition, "calibration": file.calibration}
    tables |= {f"optics.{name}": part for name, part in file.parts.items()}
    for name, entry in file.devices.items():
        key = f"devices.{name}"
        tables |= {key: entry.spec, f"{key}.setup": entry.setup, f"{key}.emulator": entry.truth}
    keys = [found for key, table in tables.items() for found in numeric_keys(key, table)]
    assert len(keys) > 80
    for key, huge, is_pair in keys:
        for value in (huge, -huge):
            with pytest.raises(hil.InputError, match=re.escape(key.rpartition(".")[2])):
                hil.load_bench(file, {key: [value, value] if is_pair else value})


@pytest.mark.parametrize(
    ("preset", "override", "message"),
    [
        ("d2nn-small", "devices.slm1.pitch_m=8", r"slm1\.pitch_m: .* 0\.001, not 8\. It is in metres"),
        ("d2nn-small", "devices.camera.pitch_m=2.4e-3", r"camera\.pitch_m"),
        ("d2nn-small", "devices.slm1.emulator.settle_s=25", r"settle_s: .* It is in seconds"),
        ("d2nn-small", "devices.slm1.shape=[16384, 16384]", r"slm1\.shape: .* up to 33,554,432"),
        ("d2nn-small", "optics.gap1.length_m=33", r"gap1\.length_m: .* It is in metres"),
        ("fibre-small", "optics.fibre.na=1e-9", r"fibre\.na: .* 0\.001"),
        ("fibre-small", "optics.fibre.na=0.002", "V number of 0.18"),
        ("fibre-small", "optics.fibre.core_diameter_m=1e300", "core_diameter_m: .* up to 50,000"),
        ("fibre-small", "optics.input_relay.magnification=1e-300", "magnification"),
        ("fibre-small", "optics.analyser={kind='lens', focal_length_m=1e-300}", "focal_length_m"),
    ],
)
def test_an_absurd_number_is_refused_as_the_file_is_read(preset, override, message):
    with pytest.raises(hil.InputError, match=message):
        hil.load_bench(preset, override)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["devices.slm1.pitch_m=8e-4"], r"from 'dmd' to 'slm1', .* the limit is 16,384"),
        (["devices.slm1.shape=[5000, 5000]", "devices.slm1.emulator.lit_px=[5000, 5000]"], "16,777,216"),
        (["optics.filter={kind='diffuser', shape=[16384, 16384], pitch_m=8e-6}"], r"filter\.shape"),
        (["devices.camera.shape=[16384, 16384]"], "67,108,864 sensor pixels"),
    ],
)
def test_what_the_emulator_cannot_hold_is_refused_by_name(overrides, message):
    with (
        pytest.raises(hil.InputError, match=message),
        hil.open_bench("d2nn-small", overrides=overrides) as bench,
    ):
        bench.snap([()])


def test_a_4k_panel_and_a_20_megapixel_camera_are_within_the_limits():
    large = {"devices.slm1.shape": [2464, 4160], "devices.camera.shape": [3648, 5472]}
    world = build_world(hil.load_bench("d2nn-small", large), VirtualClock())
    assert world.devices["camera"].set_window(hil.Region(0, 0, 912, 1368), 4).shape == (912, 1368)
