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
    """One half's columns, and the output with all inputs at rest, both against the reference's phase.

    Args:
        beats: E·conj(R) [probe, output], the first harmonic of the intensity over the steps.
        means: |E|² + |R|² [probe, output], the mean intensity over the steps.
    """
    # means = |beats|² / |R|² + |R|², so a straight line through the probes meets the axis at |R|².
    beat_power = np.abs(beats) ** 2
    spread = beat_power - beat_power.mean(axis=0)
    slope = (spread * means).sum(axis=0) / (spread**2).sum(axis=0).clip(1e-20)
    intercept = means.mean(axis=0) - slope * beat_power.mean(axis=0)
    # Of the two roots of that equation's mean, the line picks one; the root itself is less noisy.
    middle = means.mean(axis=0) / 2
    reach = np.sqrt((middle**2 - beat_power.mean(axis=0)).clip(0))
    root = middle + np.where(intercept > middle, reach, -reach)
    reference = np.sqrt(np.where(reach > middle / 2, root, intercept).clip(1e-3 * middle.mean()))
    matrix = basis.solve(beats / reference)
    return matrix, (reference + matrix @ (basis.rest - basis.resting())).astype(np.complex64)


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
