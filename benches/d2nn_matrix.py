"""The diffraction matrix and its symmetries with 0, 1 and 2 random masks, as in Fig. 2 of Zheng et al.

An asymmetry is the distance between the matrix and its mirror image, over its norm: 0 if it is symmetric, and
about 1.4 if the two are unrelated.
"""

import argparse
import math

import torch
from matplotlib.figure import Figure

from hil_sim.optics.grid import Grid
from hil_sim.optics.propagation import transfer
from hil_sim.optics.rays import gap

WAVELENGTH_M, GRID = 515e-9, Grid((16, 16), 8e-6, pixelated=True)
FRESNEL_NUMBERS = (1e-5, 1e-3, 3e-2, 10.0)


def diffraction_matrix(layers: int, fresnel_number: float) -> torch.Tensor:
    """[output pixel, input pixel], with every gap at `fresnel_number`."""
    hop = transfer(
        GRID, GRID, WAVELENGTH_M, gap(GRID.pitch_m**2 / WAVELENGTH_M / fresnel_number), tolerance=1e-4
    )
    fields = hop(torch.eye(math.prod(GRID.shape), dtype=torch.complex64).unflatten(1, GRID.shape))
    for _ in range(layers):
        fields = hop(fields * torch.exp(2j * torch.pi * torch.rand(GRID.shape)))
    return fields.flatten(1).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", help="save the matrices' amplitudes in this picture")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    figure = Figure((11, 8), layout="constrained")
    print("layers  F       asymmetry: diagonal  other diagonal  effective rank")
    for layers, row in enumerate(figure.subplots(3, len(FRESNEL_NUMBERS))):
        for fresnel_number, axes in zip(FRESNEL_NUMBERS, row, strict=True):
            matrix = diffraction_matrix(layers, fresnel_number)
            first, second = (
                (matrix - image).norm() / matrix.norm() for image in (matrix.T, matrix.flip(0, 1).T)
            )
            powers = torch.linalg.svdvals(matrix).double() ** 2
            rank = powers.sum() ** 2 / powers.square().sum()
            print(f"{layers:6}  {fresnel_number:<7g} {first:19.3f} {second:15.3f} {rank:15.1f}")
            axes.imshow(matrix.abs(), vmin=0)
            axes.set(title=f"masks: {layers}, F = {fresnel_number:g}", xticks=[], yticks=[])
    if arguments.plot:
        figure.savefig(arguments.plot)


if __name__ == "__main__":
    main()
