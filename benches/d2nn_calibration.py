"""Calibrate random emulated d2nn benches, and compare the results with their hidden truth.

Offsets are counted from the axis through the middle of the DMD's window. A backplane that is tilted over the
mask bends that axis, and no frame can tell this from an offset of the planes that follow. So offsets are
compared both with where the bent axis meets each device, and with the mounts alone.
"""

import argparse

import numpy as np

import hil
from hil.calibrate.d2nn.survey import DiffractiveSurvey

SLMS = ("slm1", "slm2")


def random_truth(rng: np.random.Generator) -> dict:
    keys = {f"optics.gap{index}.emulator.length_error_m": rng.uniform(-7e-3, 7e-3) for index in (1, 2, 3)}
    for name, reach_px in (("dmd", 4), ("slm1", 6), ("slm2", 6), ("camera", 24)):
        keys[f"devices.{name}.emulator.offset_px"] = rng.uniform(-reach_px, reach_px, 2).tolist()
        keys[f"devices.{name}.emulator.rotation_rad"] = rng.uniform(-0.008, 0.008)
    for name in SLMS:
        keys[f"devices.{name}.emulator.gamma"] = rng.uniform(1.2, 1.4)
        keys[f"devices.{name}.emulator.stroke_rad"] = rng.uniform(2.1, 2.3) * np.pi
        keys[f"devices.{name}.emulator.unmodulated"] = rng.uniform(0.02, 0.04)
    return keys


def tilt(slm, region: hil.Region) -> np.ndarray:
    """The mean slope of an emulated SLM's backplane over `region`, in radians a metre."""
    window = hil.Region(region.top - slm.lit.top, region.left - slm.lit.left, *region.shape)
    phase = slm.aberration_rad[window.slices]
    positions_m = np.arange(region.height) * slm.spec.pitch_m
    return np.array([np.polyfit(positions_m, phase.mean(axis), 1)[0] for axis in (1, 0)])


def errors(seed: int) -> list[float]:
    file = hil.load_bench("d2nn", random_truth(np.random.default_rng(seed)))
    gaps_m = [file.parts[f"gap{index}"].as_built().length_m for index in (1, 2, 3)]
    with hil.open_bench(file, seed=seed) as bench:
        found = DiffractiveSurvey(bench).calibrated()
    start_m = -np.array(file.devices["dmd"].truth.offset_px) * file.devices["dmd"].spec.pitch_m
    position_m, slope, bent, straight, gammas = start_m, np.zeros(2), [], [], []
    for mount, grid, length_m in zip(found.rig.aligned, found.optics.aligned, gaps_m, strict=True):
        device = hil.emulators_of(bench)[mount.name]
        position_m = position_m + slope * length_m
        mounted_m = np.array(device.truth.offset_px) * device.spec.pitch_m
        for kind, axis_m in ((bent, position_m), (straight, start_m)):
            kind.append(found.offsets_px()[mount.name] - (mounted_m + axis_m) / grid.pitch_m)
        if mount.name in SLMS:
            slope = slope + tilt(device, mount.region) * file.wavelength_m / (2 * np.pi)
            gammas.append(np.std(bench.gamma[mount.name].phase_rad - device.response))
    lenses, fitted = (
        1e3 * np.subtract(lengths_m, gaps_m) for lengths_m in (found.lens_gaps_m, found.optics.gaps_m)
    )
    return [np.abs(values).max() for values in (lenses, fitted, bent, straight, gammas)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--benches", type=int, default=5)
    columns = ("lens gaps, mm", "fitted gaps, mm", "offsets, px", "mounts alone, px", "gamma, rad rms")
    print("worst error:" + "".join(f"{column:>18}" for column in columns))
    for seed in range(parser.parse_args().benches):
        print(f"bench {seed:<6}" + "".join(f"{value:18.3f}" for value in errors(seed)), flush=True)


if __name__ == "__main__":
    main()
