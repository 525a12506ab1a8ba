import ast
from pathlib import Path

import pytest

import hil
from hil.benchfile import preset_names, preset_path, with_faults

MINIMAL = """
format = 1
wavelength_m = 532e-9

[devices.slm]
model = "upolabs-hdslm80r"
bits = 10
emulator = { gamma = 1.3 }

[optics.fibre]
core_diameter_m = 50e-6
na = 0.22
length_m = 0.75
"""


def test_a_short_file_gets_its_spec_path_and_name(tmp_path):
    (path := tmp_path / "lab.toml").write_text(MINIMAL)
    file = hil.load_bench(path)
    assert (file.name, file.path) == ("lab", ("slm", "fibre"))
    assert (file.devices["slm"].spec.bits, file.devices["slm"].spec.pitch_m) == (10, 8e-6)


@pytest.mark.parametrize("preset", preset_names())
def test_a_file_saved_on_windows_reads_like_the_preset(preset, tmp_path):
    text = preset_path(preset).read_text(encoding="utf-8")
    (path := tmp_path / "bench.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert hil.load_bench(path).table == hil.load_bench(preset).table


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("wavelenght_m=5e-7", "wavelenght_m: unknown key. Did you mean 'wavelength_m'"),
        (
            "devices.slm.emulator.gama=1",
            r"devices.slm.emulator.gama: unknown key.*'gamma'.*Allowed: .*settle_s",
        ),
        ("devices.slm.drivr=1", "devices.slm.drivr: unknown key. Did you mean 'driver'"),
        ("devices.slm.driver.scren=1", "devices.slm.driver.scren: unknown key. Did you mean 'screen'"),
        ("devices.slm.model=acme", "devices.slm.model 'acme' is unknown.*upolabs-hdslm80r"),
        ("devices.slm.shape=[100000, 10]", "devices.slm.shape.0: must be less than or equal to 16384"),
        ("optics.fibre.na=wide", "optics.fibre.na: must be a number, not 'wide'"),
        ("optics.fibre.na=true", "optics.fibre.na: must be a number"),
        ("optics.fibre.na=nan", "optics.fibre.na: must be a finite number"),
        ("optics.fibre.length_m=-1", "optics.fibre.length_m: must be greater than 0, not -1"),
        ("optics.fibre.core_diameter_m=50", "optics.fibre.core_diameter_m: .* up to 50,000 are allowed"),
        ("optics.fibre.emulator.matrix=absent.npy", "optics.fibre.emulator.matrix: there is no file"),
        ("optics.fibre.emulator.couplin=1", "Did you mean 'coupling'"),
        ("optics.prism.angle=1", "optics.prism: the kind 'prism' is unknown.*lens"),
        ("optics.lens.focal_length_m=1", "'lens' must stand once on the path"),
        ("optics.reference.shutter=lid", "optics.reference.shutter: the shutter 'lid' is unknown"),
        ("limits.tmm.x.min=1", "limits: the scenario 'tmm' is unknown. Did you mean 'tm'"),
        ("limits.tm.corelation.min=1", "limits.tm: the metric 'corelation' is unknown"),
        ("limits.tm.prediction_correlation.mn=1", "Did you mean 'min'"),
        ("scenarios.tm.basis=zernike", "scenarios.tm.basis: must be 'plane-wave', 'hadamard' or 'pixel'"),
        (
            "devices.camera.setup.window=[0, 0, 500, 500]",
            "devices.camera.setup.window: .* does not lie within",
        ),
        ("wavelength_m.x=1", "wavelength_m is a value, not a table"),
        ("format=2", "format: must be 1, not 2"),
        ("na", "--set takes KEY=VALUE"),
    ],
)
def test_a_mistake_names_its_key_and_what_is_allowed(override, message):
    with pytest.raises(hil.InputError, match=message):
        hil.load_bench("fibre-small", [override])


def test_faults_are_parsed_and_checked():
    file = hil.load_bench("fibre-small")
    (fault,) = with_faults(file, ["unplugged:meter@12"]).faults
    assert (fault.name, fault.device, fault.frame) == ("unplugged", "meter", 12)
    with pytest.raises(hil.InputError, match="unknown fault 'gremlin'; choose from stale-frame"):
        with_faults(file, ["gremlin"])
    with pytest.raises(hil.InputError, match="strikes a dmd; on this bench that is nothing"):
        hil.run("tm", with_faults(file, ["cut-period"]))


@pytest.mark.sim
def test_a_scenario_is_given_no_truth(bench):
    assert bench.file.devices["slm"].truth.gamma == 1 != hil.emulators_of(bench)["slm"].truth.gamma
    assert bench.file.parts["defocus"].as_built().length_m == bench.file.parts["defocus"].length_m


def test_no_scenario_or_calibration_reaches_into_an_emulator():
    packages = ("scenarios", "calibrate", "fibre", "guards", "checkups", "d2nn", "twin")
    for source in (path for name in packages for path in (Path(hil.__file__).parent / name).rglob("*.py")):
        nodes = ast.walk(ast.parse(source.read_text(encoding="utf-8")))
        used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        assert not used & {"world", "truth", "emulator", "aberration_rad"}, source
