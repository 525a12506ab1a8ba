"""Check the propagators and exported masks against a plain zero-padded Rayleigh–Sommerfeld convolution.

The convolution shares no optics code with the project. It samples every plane at the SLMs' pitch, takes each
sample as a point source, and reads the masks from the exported PNG files.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import torch
from scipy import fft

import hil
from hil.calibrate.d2nn.design import untrained
from hil.procedures.d2nn.training import load_examples, load_masks
from hil.scenarios import find_scenario
from hil_sim.optics.angular_spectrum import AngularSpectrum
from hil_sim.optics.grid import Grid
from hil_sim.optics.propagation import transfer
from hil_sim.optics.rays import gap


def convolution(inputs: int, outputs: int, pitch_m: float, wavelength_m: float, distance_m: float):
    """Fields on a square of `inputs` samples to those on a concentric square of `outputs`."""
    offsets = (np.arange(inputs + outputs - 1) - (inputs + outputs - 2) / 2) * pitch_m
    r, k = np.sqrt(offsets[:, None] ** 2 + offsets**2 + distance_m**2), 2 * np.pi / wavelength_m
    kernel = (
        distance_m / (2 * np.pi * r**2) * (1 / r - 1j * k) * np.exp(1j * k * (r - distance_m)) * pitch_m**2
    )
    padded = [fft.next_fast_len(len(offsets))] * 2
    spectrum, valid = fft.fft2(kernel, padded).astype(np.complex64), slice(inputs - 1, inputs - 1 + outputs)
    return lambda fields: fft.ifft2(fft.fft2(fields, padded) * spectrum, overwrite_x=True)[..., valid, valid]


def overlaps(edges_m: np.ndarray, count: int, pitch_m: float) -> np.ndarray:
    """[interval, sample]: the share of each sample of a centred row that lies between neighbouring edges."""
    starts = (np.arange(count) - count / 2) * pitch_m
    inside = np.minimum(edges_m[1:, None], starts + pitch_m) - np.maximum(edges_m[:-1, None], starts)
    return (inside.clip(0) / pitch_m).astype(np.float32)


def check_propagators() -> None:
    print("relative field error on a random phase mask")
    for side in (200, 300, 500):
        grid = Grid((side, side), 8e-6)
        field = torch.exp(2j * torch.pi * torch.rand(grid.shape))
        for distance_m in (0.1656, 0.2499, 0.1545):
            expected = convolution(side, side, grid.pitch_m, 515e-9, distance_m)(field.numpy())
            ours = AngularSpectrum(grid, 515e-9, distance_m), transfer(grid, grid, 515e-9, gap(distance_m))
            exact, fresnel = (
                np.linalg.norm(step(field).numpy() - expected) / np.linalg.norm(expected) for step in ours
            )
            print(f"{side} px, {distance_m} m: angular spectrum {exact:.1e}, Fresnel {fresnel:.1e}")


def check_masks(folder: Path, file, count: int) -> None:
    options = find_scenario("classify").options_for(file)
    _, (images, labels), classes, _ = load_examples(options)
    network = load_masks(folder / "masks.safetensors", untrained(file, options, classes))
    optics, encoding, readout = network.optics, network.encoding, network.readout
    images, labels, pitch_m = images[:count], labels[:count], optics.layers[0].pitch_m

    masks = []
    for name in file.names("slm"):
        panel = cv2.imread(str(folder / f"{name}.png"), cv2.IMREAD_UNCHANGED)
        codes = panel[hil.Region.centred(optics.layers[0].shape, panel.shape).slices]
        masks.append(np.exp(2j * np.pi * codes / 256).astype(np.complex64))
    ends = []
    for grid in (optics.dmd, optics.camera):
        side = grid.shape[0]
        samples = 2 * int(np.ceil(side * grid.pitch_m / pitch_m / 2))
        ends.append(overlaps((np.arange(side + 1) - side / 2) * grid.pitch_m, samples, pitch_m))
    mirrors, pixels = ends
    sides = [mirrors.shape[1], *(len(mask) for mask in masks), pixels.shape[1]]
    hops = [
        convolution(*sides[i : i + 2], pitch_m, optics.wavelength_m, z) for i, z in enumerate(optics.gaps_m)
    ]

    energies = []
    for image in images:
        fields = hops[0](mirrors.T @ encoding.planes(image[None], optics.dmd.shape)[0] @ mirrors)
        for mask, hop in zip(masks, hops[1:], strict=True):
            fields = hop(fields * mask)
        energies.append(
            readout.energies(pixels @ np.tensordot(encoding.weights(), np.abs(fields) ** 2, 1) @ pixels.T)
        )
    direct, fast = readout.predict(np.array(energies)), readout.predict(network.energies(images))
    print(f"{len(images)} test images: the same prediction on {100 * np.mean(direct == fast):.1f}%")
    print(f"accuracy: convolution {np.mean(direct == labels):.1%}, fast path {np.mean(fast == labels):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "masks", nargs="?", type=Path, help="a folder from `hil train d2nn`; without it, the propagators"
    )
    parser.add_argument("--bench", default="d2nn")
    parser.add_argument("--data")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--images", type=int, default=1000)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    if arguments.masks is None:
        check_propagators()
    else:
        file = hil.load_bench(
            hil.load_bench(arguments.bench, arguments.set), {"scenarios.classify.data": arguments.data}
        )
        with fft.set_workers(torch.get_num_threads()):
            check_masks(arguments.masks, file, arguments.images)


if __name__ == "__main__":
    main()
