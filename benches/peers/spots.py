"""A 10×10 array of spots on one emulated bench, made by us and by slmsuite, each with its own calibrations.

Both aim at the same camera pixels, and both are judged by the emulator's true light. Every exposure counts.
slmsuite works through `hil.slmsuite`, so it must be installed beside this package.
"""

import argparse
import logging
import os
import warnings
from dataclasses import dataclass

os.environ["TQDM_DISABLE"] = "1"  # slmsuite's progress bars

import numpy as np
import slmsuite
from slmsuite.hardware.cameraslms import FourierSLM
from slmsuite.holography.algorithms import SpotHologram

import hil
from hil.slmsuite import Camera, Slm
from hil_sim.emulation.oracle import true_power_w

OUR_ROUNDS = 6

# slmsuite's settings were chosen on `farfield-small`, at seeds below 1000.
PEER_ROUNDS = 20
FAST_ROUNDS, FAST_EXPONENT = 4, 1.3
SLOW_EXPONENT = 0.6  # passes less of the camera's noise on to the spots
PEER_CALIBRATIONS = {
    # Superpixels along the panel's shorter side, and levels of the pixel calibration.
    "slmsuite, fuller": (8, 8),
    "slmsuite, lean": (5, None),
}


@dataclass(frozen=True)
class Array:
    pixels: np.ndarray  # [spot, axis], whole pixels of the camera's full window
    pitch_px: int
    radius_px: float


def emulated_camera(bench):
    return hil.emulators_of(bench)[bench.camera.name]


def full_window(bench):
    return bench.file.devices[bench.camera.name].setup.search_window(bench.camera.spec)


def true_light_w(bench):
    window = bench.set_view(region=full_window(bench)).region
    light = true_power_w(emulated_camera(bench))
    return light.reshape(window.height, len(light) // window.height, window.width, -1).sum(axis=(1, 3))


def judge(bench, array):
    """The spots' true powers [aperture, spot]: in discs, as we sum them, and in squares, as slmsuite does."""
    offsets = np.indices((2 * array.pitch_px + 1,) * 2).reshape(2, -1) - array.pitch_px
    around = true_light_w(bench)[array.pixels[:, :1] + offsets[0], array.pixels[:, 1:] + offsets[1]]
    disc = (array.radius_px + 0.5 - np.hypot(*offsets)).clip(0, 1)
    square = np.abs(offsets).max(axis=0) <= array.pitch_px // 3
    return np.stack([around @ disc, around @ square])


def scores(bench, frames, powers):
    """The frames, and [round, aperture] the spread and the share of a flat panel's light."""
    bench.show(bench.phase_pattern(np.zeros(bench.slm.spec.shape)))
    return frames, powers.std(axis=-1) / powers.mean(axis=-1), powers.sum(axis=-1) / true_light_w(bench).sum()


def array_pixels(bench, zero_px):
    """Our default array, moved to whole pixels so that slmsuite's squares are centred on the spots too.

    Crosstalk is lopsided, so odd seeds put it on the other side of the zero order.
    """
    places = hil.spot_array(bench) * (-1) ** bench.seed
    pitch_px = int(np.abs(places[1] - places[0]).max())
    steps = np.indices((10, 10)).reshape(2, -1).T * pitch_px
    middle = zero_px + places.mean(axis=0) + np.sign(places.mean(axis=0).round()) / 2  # never round inwards
    return (middle - steps.mean(axis=0)).round().astype(int) + steps, pitch_px


def ours(bench):
    camera = emulated_camera(bench)
    zero_px = np.array(bench.calibration.require(hil.FarFieldMap, camera.name).zero_px)
    pixels, pitch_px = array_pixels(bench, zero_px)
    calibration_frames = camera.exposures
    powers = []
    for rounds in (0, 2, OUR_ROUNDS):  # each starts afresh, so only the last one's frames count
        before = camera.exposures
        made = hil.make_spots(bench, pixels - zero_px, feedback=rounds)
        array = Array(pixels - full_window(bench)[:2], pitch_px, made.aperture_px)
        bench.show(made.pattern)
        powers.append(judge(bench, array))
    return array, scores(bench, calibration_frames + camera.exposures - before, np.array(powers))


def calibrate_peer(pair, superpixels, gamma_levels):
    camera = pair.cam
    grid = {"array_shape": 7, "array_pitch": 12, "autoexpose": True}
    pair.fourier_calibrate(**grid)
    grid_exposure_s = camera.get_exposure()
    if gamma_levels:
        sweep = {"levels": gamma_levels, "periods": [8], "orders": 1, "directions": "x"}
        pair.pixel_calibrate(**sweep, autoexpose=True, test_index=0)  # a flat panel is the brightest
        pair.pixel_calibrate(**sweep)
        pair.pixel_calibration_process()
    # The superpixels interfere well away from the zero order, and the rest of the light is sent elsewhere.
    size_px, frame_px = min(pair.slm.shape) // superpixels, np.array(camera.shape[::-1])
    margin_px = np.ceil(0.75 * (pair.wavefront_calibration_superpixel_window(size_px).max() + 1))
    point = pair.zeroth_order_ij.ravel() + np.array([-0.27, 0.24]) * frame_px
    point = point.round().clip(margin_px, frame_px - margin_px).astype(int)
    scan = {
        "calibration_points": point,
        "superpixel_size": size_px,
        "field_point": (0, 0.25),
        "field_point_units": "freq",
        "plot": -1,
    }
    camera.set_exposure(grid_exposure_s)
    pair.wavefront_calibrate_superpixel(**scan, test_index=0)  # leaves a bright pair of them up
    camera.autoexpose(set_fraction=0.7, window=(point[0] - 10, 20, point[1] - 10, 20))
    pair.wavefront_calibrate_superpixel(**scan)
    pair.wavefront_calibration_superpixel_process(r2_threshold=0.5)
    camera.set_exposure(grid_exposure_s)
    pair.fourier_calibrate(**grid)  # again, now that the spots are sharp


def peer(bench, array, calibration):
    np.random.seed(bench.seed)  # noqa: NPY002  # slmsuite draws its starting phases from this generator
    pair = FourierSLM(Camera(bench), Slm(bench))
    calibrate_peer(pair, *calibration)
    shape = SpotHologram.get_padded_shape(pair.slm, padding_order=2)
    hologram = SpotHologram(shape, array.pixels.T[::-1].astype(float), basis="ij", cameraslm=pair)
    hologram.optimize("WGS-Kim", maxiter=30, feedback="computational_spot", verbose=False)
    pair.slm.set_phase(hologram)
    (top, left), (height, width) = array.pixels.min(axis=0), np.ptp(array.pixels, axis=0) + 1
    pair.cam.autoexpose(set_fraction=0.6, window=(left, width, top, height))
    powers = []

    def before_round(hologram):
        hologram.flags["feedback_exponent"] = FAST_EXPONENT if len(powers) < FAST_ROUNDS else SLOW_EXPONENT
        powers.append(judge(bench, array))

    # In one call, because each call ends by renewing the far-field phases that WGS-Kim holds fixed.
    hologram.optimize("WGS-Kim", PEER_ROUNDS, False, before_round, feedback="experimental_spot")
    powers.append(judge(bench, array))
    return scores(bench, emulated_camera(bench).exposures, np.array(powers)[[0, 2, -1]])


def show(label, frames, spreads, efficiencies):
    columns = [spreads[:, 0], spreads[:, 1], efficiencies[:, 0]]
    cells = [" ".join(f"{100 * value:5.2f}" for value in column) for column in columns]
    print(f"{label:32} {frames:6.0f} | {' | '.join(cells)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", nargs="?", default="farfield-small", help="a preset or a bench file")
    parser.add_argument("--seeds", type=int, default=6, help="how many, from 1000")
    options = parser.parse_args()
    logging.getLogger("slmsuite").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", "The wavefront calibration is newer")  # the Fourier one is then redone
    print(f"{options.bench}, emulated, beside slmsuite {slmsuite.__version__}")
    print("Per cent, after 0, 2 and all rounds of feedback")
    print(f"{'':32} frames | spread in discs   | spread in squares | efficiency in discs")
    results = {name: [] for name in ("ours", *PEER_CALIBRATIONS)}
    for seed in range(1000, 1000 + options.seeds):
        for name, rows in results.items():
            with hil.open_bench(options.bench, seed=seed) as bench:
                if name == "ours":
                    array, row = ours(bench)
                else:
                    row = peer(bench, array, PEER_CALIBRATIONS[name])
            rows.append(row)
            show(f"{name}, {seed}", *row)
    for name, rows in results.items():
        show(f"{name}, median", *(np.median(column, axis=0) for column in zip(*rows, strict=True)))


if __name__ == "__main__":
    main()
