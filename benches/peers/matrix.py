"""An emulated matrix measurement beside openwfs: 1,024 inputs, 4 phase steps, a 64×64 camera of 12 bits.

Both sides quantise the phase, draw shot and read noise, and digitise. openwfs gets the matrix in single
precision and its faster threading setting. Ours sums exactly, runs its guards and hashes every frame.
"""

import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from side_by_side import agree, compare, show, timed

INPUTS, PIXELS, STEPS, FEEDBACK_FRAMES = (32, 32), (64, 64), 4, 512
WELL_E, READ_E, MEAN_E = 32000.0, 7.0, 2000.0
ANGLES = 2 * np.pi * np.arange(STEPS) / STEPS


def make_inputs():
    real, imaginary = np.random.default_rng(0).standard_normal((2, *PIXELS, *INPUTS), np.float32)
    return {"matrix": (real + 1j * imaginary) * np.float32(np.sqrt(MEAN_E / 2 / np.prod(INPUTS)))}


def stepwise():
    """The patterns of openwfs's StepwiseSequential."""
    for index in np.ndindex(INPUTS):
        for angle in ANGLES:
            phase = np.zeros(INPUTS, np.float32)
            phase[index] = angle
            yield phase


def scrambled():
    """Patterns in which every input changes, which no shortcut helps."""
    rng = np.random.default_rng(1)
    return (rng.uniform(0, 2 * np.pi, INPUTS) for _ in range(np.prod(INPUTS) * STEPS))


def climb(frame_of, changed):
    """Feedback: change `changed` random inputs, and keep the change if one pixel got brighter."""
    rng, phase, best = np.random.default_rng(2), np.zeros(INPUTS), -np.inf
    for _ in range(FEEDBACK_FRAMES):
        trial = phase.copy()
        trial.flat[rng.integers(trial.size, size=changed)] = rng.uniform(0, 2 * np.pi, changed)
        if (seen := frame_of(trial)[32, 32]) > best:
            phase, best = trial, seen


def one_at_a_time(frame_of):
    """The stepwise measurement, with each frame read before the next pattern is shown."""
    for phase in islice(stepwise(), FEEDBACK_FRAMES):
        frame_of(phase)


def feedback_times(frame_of):
    """Seconds a frame."""
    loops = {f"climb_{n}_s": partial(climb, frame_of, n) for n in (16, 1024)}
    loops["single_s"] = partial(one_at_a_time, frame_of)
    return {key: timed(loop)[0] / FEEDBACK_FRAMES for key, loop in loops.items()}


def ours(matrix):
    import hil
    from hil.benchfile.loading import bench_from_table

    pitch_m = 8e-6
    truth = {"matrix": "matrix.npy", "input_pitch_m": pitch_m, "output_pitch_m": pitch_m}
    table = {
        "format": 1,
        "wavelength_m": 532e-9,
        "devices": {
            "laser": {"max_power_w": 1.0, "setup": {"power_w": 1.9e-9}},
            "slm": {"shape": INPUTS, "pitch_m": pitch_m, "emulator": {"lit_px": INPUTS}},
            "camera": {"shape": PIXELS, "pitch_m": pitch_m, "well_e": WELL_E, "read_noise_e": READ_E},
        },
        "optics": {"fibre": {"core_diameter_m": 256e-6, "na": 0.02, "length_m": 1.0, "emulator": truth}},
    }
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "matrix.npy"), matrix.reshape(np.prod(PIXELS), -1))
        with hil.open_bench(bench_from_table(table, Path(folder), "matrix")) as bench:
            harmonic = np.stack([np.cos(ANGLES), -np.sin(ANGLES)]).astype(np.float32)

            def measure():
                blocks = bench.acquire(map(bench.phase_pattern, stepwise()))
                parts = np.concatenate(
                    [harmonic @ b.pixels.reshape(-1, STEPS, b.pixels[0].size) for b in blocks]
                )
                return parts[:, 0] + 1j * parts[:, 1]

            def frame_of(phase):
                return bench.measure([bench.phase_pattern(phase)])[0]

            matrix_s, measured = timed(measure)
            return {
                "matrix_s": matrix_s,
                "measured": measured,
                "frame": frame_of(next(scrambled())),
                "scrambled_s": timed(lambda: bench.measure(map(bench.phase_pattern, scrambled())), 1)[0],
                **feedback_times(frame_of),
            }


def peer(matrix):
    from openwfs.algorithms import StepwiseSequential
    from openwfs.simulation import SLM, Camera, SimulatedWFS

    def attempt(threads):
        # Its default phases are doubles, which would make it convert the matrix for every frame.
        slm = SLM(INPUTS, phase_response=np.arange(256, dtype=np.float32) * np.float32(2 * np.pi / 256))
        medium = SimulatedWFS(t=matrix, slm=slm, multi_threaded=threads)
        # Its converter counts one electron a count, so it is given a full well of counts.
        noise = {"shot_noise": True, "gaussian_noise_std": READ_E, "multi_threaded": threads}
        camera = Camera(medium, analog_max=WELL_E, digital_max=int(WELL_E), **noise)

        def frame_of(phase):
            medium.slm.set_phases(phase)
            return camera.read()

        algorithm = StepwiseSequential(camera, medium.slm, STEPS, *INPUTS)
        matrix_s, result = timed(algorithm.execute, 1)
        return {
            "matrix_s": matrix_s,
            "measured": result.t.reshape(np.prod(PIXELS), -1).T,
            "frame": frame_of(next(scrambled())),
            "scrambled_s": timed(lambda: [frame_of(phase) for phase in scrambled()], 1)[0],
            **feedback_times(frame_of),
        }

    first, second = attempt(False), attempt(True)
    return {key: min(value, second[key]) if key.endswith("_s") else value for key, value in first.items()}


if __name__ == "__main__":
    mine, theirs = compare(__doc__, make_inputs, ours, peer)
    agree(
        "frames, 1 - correlation",
        1 - np.corrcoef(mine["frame"].ravel(), theirs["frame"].ravel())[0, 1],
        0.005,
    )
    a, b = mine["measured"], theirs["measured"]
    # One input in 1,024 is a weak signal: shot noise alone keeps two measurements about 0.1 apart.
    agree("matrices, 1 - correlation", 1 - abs(np.vdot(a, b)) / np.linalg.norm(a) / np.linalg.norm(b), 0.2)
    for work, key in {
        "Matrix measurement, stepwise": "matrix_s",
        "4,096 frames, every input changing": "scrambled_s",
        "One frame at a time, stepwise": "single_s",
        "Feedback, 16 inputs changing": "climb_16_s",
        "Feedback, most inputs changing": "climb_1024_s",
    }.items():
        show(work, "openwfs", mine[key], theirs[key])
    for dtype in (np.complex64, np.complex128):
        matrix = make_inputs()["matrix"].reshape(np.prod(PIXELS), -1).astype(dtype)
        product_s, _ = timed(partial(np.matmul, matrix, matrix[0]), 200)
        print(f"One frame's bare product in {matrix.dtype}: {product_s:.3g} s")
