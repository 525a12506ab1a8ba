"""A matrix from intensities, with one half of the inputs as the reference for the other.

The reference is itself speckle, so each output's phase is unknown until `align_rows` estimates it.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import eigsh

from models.bases import Basis
from models.matrix import Complex, Mask


def half_matrix(basis: Basis, beats: NDArray, means: NDArray) -> tuple[Complex, Complex]:
    """One half's columns, and the output with all inputs at rest, both up to one phase for each output.

    Any one reference is dark at some outputs, so the probes are measured against several. The first is
    the basis's own.

    Args:
        beats: E·conj(R) [reference, probe, output], the first harmonic of the intensity over the steps.
        means: |E|² + |R|², the mean intensity over the steps, in the same shape.
    """
    # At one output the references' beats are all multiples of E, in the ratio of the references.
    ratios = np.linalg.eigh(np.einsum("rpo,spo->ors", beats.conj(), beats))[1][..., -1].T
    joint, total = np.einsum("ro,rpo->po", ratios, beats), means.sum(axis=0)
    strength = np.sqrt(_reference_power(len(beats) * np.abs(joint) ** 2, total))
    matrix = basis.solve(joint / strength)
    return matrix, (ratios[0] * strength + matrix @ (basis.rest - basis.resting())).astype(np.complex64)


def _reference_power(products: NDArray, sums: NDArray) -> NDArray:
    """r, from the products e·r and the sums e + r [probe, output] with a varying e."""
    middle = sums.mean(axis=0) / 2
    reach = np.sqrt((middle**2 - products.mean(axis=0)).clip(0))
    # sums = products / r + r, so a straight line through the probes meets the axis at r. The root of the
    # mean equation is less noisy where the two roots lie apart.
    spread = products - products.mean(axis=0)
    slope = (spread * sums).sum(axis=0) / (spread**2).sum(axis=0).clip(1e-20)
    intercept = 2 * middle - slope * products.mean(axis=0)
    root = middle + np.where(intercept > middle, reach, -reach)
    return np.where(reach > middle / 2, root, intercept).clip(1e-3 * middle.mean())


def join_halves(
    halves: list[tuple[Complex, Complex]], rest: Complex, inputs: NDArray, intensities: NDArray
) -> tuple[Complex, Complex]:
    """The whole matrix and its offset. Frames of random `inputs` fix the phase between the two halves."""
    (first, at_rest), (second, _) = halves
    moved = (inputs - rest).astype(np.complex64)
    known, unturned = at_rest + moved @ first.T, moved @ second.T
    # What is left of the intensity is 2 Re(conj(known)·unturned·turn): least squares for the turn.
    beat = known.conj() * unturned
    left = intensities - np.abs(known) ** 2 - np.abs(unturned) ** 2
    power, square, overlap = (np.abs(beat) ** 2).sum(0), (beat**2).sum(0), (left * beat).sum(0)
    turn = power * overlap.conj() - square.conj() * overlap
    matrix = first + second * np.exp(1j * np.angle(turn)).astype(np.complex64)[:, None]
    return matrix, at_rest - matrix @ rest


def align_rows(matrix: Complex, outputs: Mask, stride: int) -> Complex:
    """The phase factor for each row that makes the output fields smooth.

    Outputs closer than a speckle grain see much the same field, whatever the input.
    """
    index = np.full(outputs.shape, -1)
    index[outputs] = np.arange(len(matrix))
    pairs = np.hstack([[grid[:-stride].ravel(), grid[stride:].ravel()] for grid in (index, index.T)])
    here, there = pairs[:, pairs.min(axis=0) >= 0]
    links = np.exp(1j * np.angle(np.einsum("ij,ij->i", matrix[here], matrix[there].conj())))
    graph = sparse.coo_array((links, (here, there)), shape=(len(matrix),) * 2).tocsc()
    graph += graph.conj().T
    laplacian = sparse.diags_array(abs(graph).sum(axis=0)) - graph
    _, smoothest = eigsh(laplacian.tocsc(), k=1, sigma=-1e-3, v0=np.ones(len(matrix), complex))
    return np.exp(-1j * np.angle(smoothest[:, 0])).astype(np.complex64)
