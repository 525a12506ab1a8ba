"""One frame from a 512×512 SLM to a 512×512 camera in its far field, beside slmsuite.

Both sides quantise a new phase pattern, propagate in single precision, add read noise and digitise.
Ours also draws shot noise, runs its guards and hashes the frame.
"""

import numpy as np
from side_by_side import agree, compare, show, timed

SIDE, FRAMES = 512, 32
PITCH_M, WAVELENGTH_M, FOCAL_M = 8e-6, 532e-9, 0.1
MEAN_DN, READ_DN = 100.0, 1.0


def make_inputs():
    levels = np.random.default_rng(0).integers(256, size=(FRAMES, SIDE, SIDE))
    return {"phases": (levels * (2 * np.pi / 256)).astype(np.float32)}


def ours(phases):
    from pathlib import Path

    import hil
    from hil.benchfile.loading import bench_from_table

    gap = {"kind": "gap", "length_m": FOCAL_M}
    camera = {"shape": [SIDE, SIDE], "pitch_m": WAVELENGTH_M * FOCAL_M / (SIDE * PITCH_M)}
    table = {
        "format": 1,
        "wavelength_m": WAVELENGTH_M,
        "devices": {
            "laser": {"max_power_w": 1.0, "setup": {"power_w": 3e-8}},
            "slm": {"shape": [SIDE, SIDE], "pitch_m": PITCH_M},
            "camera": camera | {"emulator": {"offset_px": [0.5, 0.5]}},
        },
        "optics": {"before": gap, "lens": {"focal_length_m": FOCAL_M}, "after": gap},
    }
    with hil.open_bench(bench_from_table(table, Path(), "far field")) as bench:
        one_s, frames = timed(lambda: [bench.measure([bench.phase_pattern(phase)])[0] for phase in phases])
        many_s, _ = timed(lambda: bench.measure(map(bench.phase_pattern, phases)))
    return {"one_s": one_s / FRAMES, "many_s": many_s / FRAMES, "frame": frames[0]}


def peer(phases):
    from slmsuite.hardware.cameras.simulated import GaussianDetectorNoise, SimulatedCamera
    from slmsuite.hardware.slms.simulated import SimulatedSLM

    slm = SimulatedSLM((SIDE, SIDE), pitch_um=(8, 8), wav_um=0.532)
    camera = SimulatedCamera(slm, bitdepth=12, noise=GaussianDetectorNoise(read=READ_DN / 4096))
    camera.set_exposure(1.0)

    def frame(phase):
        slm.set_phase(phase, phase_correct=False)
        return camera.get_image()

    slm.set_phase(phases[0])
    camera.match_counts(np.full((SIDE, SIDE), MEAN_DN))
    seconds, frames = timed(lambda: [frame(phase) for phase in phases])
    return {"seconds": seconds / FRAMES, "frame": frames[0]}


if __name__ == "__main__":
    mine, theirs = compare(__doc__, make_inputs, ours, peer)
    # slmsuite's pixels are points. Ours are squares, which dim the far field's edges by sinc².
    envelope = np.sinc((np.arange(SIDE) - SIDE / 2) / SIDE) ** 2
    expected = theirs["frame"] * np.outer(envelope, envelope)
    agree("frames, 1 - correlation", 1 - np.corrcoef(mine["frame"].ravel(), expected.ravel())[0, 1], 0.01)
    show("A far-field frame, one at a time", "slmsuite", mine["one_s"], theirs["seconds"])
    show("A far-field frame, streamed", "slmsuite", mine["many_s"], theirs["seconds"])
