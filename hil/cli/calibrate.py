"""`hil calibrate`."""

from hil.cli import common
from hil.cli.run import run


def calibrate(
    bench: common.BenchOption,
    target: common.TargetOption = "sim",
    seed: common.SeedOption = 0,
    overrides: common.SetOption = None,
    out: common.OutOption = None,
    device: common.DeviceOption = "cpu",
    allow_emission: common.EmissionOption = False,
) -> None:
    """Calibrate a bench from camera frames, and save calibration.json."""
    run("calibrate", bench, target, seed, overrides, out=out, device=device, allow_emission=allow_emission)
