"""A matrix from intensities, with one half of the inputs as the reference for the other.

This is phase-shifting interferometry with a co-propagating reference. Below, E is the field that a probe
gives at an output, and R is the reference's.

The reference is itself speckle, so each output's phase is unknown until `align_rows` estimates it.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import eigsh

from hil_models.matrix.bases import Basis
from hil_models.matrix.transmission import Complex, Selection

_CORRECTION_ROUNDS = 3  # for a basis whose probes change the reference
_EIGENVALUE_SHIFT = -1e-3  # just below a Laplacian's least eigenvalue, so the shifted matrix has an inverse


def half_matrix(bases: Sequence[Basis], beats: NDArray, means: NDArray) -> Complex:
    """One half's columns, up to one phase for each output.

    Any one reference is dark at some outputs, so the same probes are measured against several.

    Args:
        bases: For each reference, the probes with that reference's resting phases.
        beats: E·conj(R) [reference, probe, output], the first harmonic of the intensity over the steps.
        means: |E|² + |R|², the mean intensity over the steps, in the same shape.
    """
    addressed = (bases[0].probes != 0).astype(np.float32)
    varying = addressed - addressed.mean(axis=0)
    corrected = beats
    for _ in range(_CORRECTION_ROUNDS if varying.any() else 1):
        # At one output the references' beats are all multiples of E, in the ratio of the references.
        ratios = np.linalg.eigh(np.einsum("rpo,spo->ors", corrected.conj(), corrected))[1][..., -1].T
        joint = np.einsum("ro,rpo->po", ratios, corrected)
        fields = joint / np.sqrt(_reference_power(len(beats) * np.abs(joint) ** 2, means.sum(axis=0)))
        # A probe cannot be brighter than its frames. Where every reference is dark, the rounds would diverge.
        fields *= np.sqrt(np.minimum(means.min(axis=0).clip(0) / (np.abs(fields) ** 2).clip(1e-20), 1))
        matrix = bases[0].solve(fields)
        if varying.any():  # a single pixel, while it is stepped, is missing from the reference
            corrected = beats + fields * np.stack([(varying * each.rest) @ matrix.T for each in bases]).conj()
    return matrix


def _reference_power(products: NDArray, sums: NDArray) -> NDArray:
    """The reference's power r [output], from the products e·r and the sums e + r [probe, output].

    The probe's power e differs from probe to probe, and r does not.
    """
    middle = sums.mean(axis=0) / 2
    reach = np.sqrt((middle**2 - products.mean(axis=0)).clip(0))
    # The mean product and sum give a quadratic whose roots, middle ± reach, are r and the mean of e. To tell
    # which is r: sums = products / r + r, so a straight line through the probes meets the axis at r. Where
    # the roots lie well apart the root is the less noisy estimate, and elsewhere the intercept is.
    spread = products - products.mean(axis=0)
    slope = (spread * sums).sum(axis=0) / (spread**2).sum(axis=0).clip(1e-20)
    intercept = 2 * middle - slope * products.mean(axis=0)
    root = middle + np.where(intercept > middle, reach, -reach)
    return np.where(reach > middle / 2, root, intercept).clip(1e-3 * middle.mean())


def join_halves(
    first: Complex, second: Complex, inputs: NDArray, intensities: NDArray
) -> tuple[Complex, Complex]:
    """The whole matrix and its offset, from the intensities [pattern, output] of some random `inputs`.

    `first` and `second` are [output, input]. They were measured against different references, so at each
    output they differ by an unknown phase factor, `turn`, which linear least squares finds.
    """
    a, b = ((inputs @ half.T).T for half in (first, second))
    # |a + turn·b + offset|² is linear in turn, conj(offset) and turn·conj(offset).
    terms = np.stack([a.conj() * b, a, b], axis=-1)
    design = np.concatenate([2 * terms.real, -2 * terms.imag, np.ones((*a.shape, 1))], axis=-1)
    left = intensities.T - np.abs(a) ** 2 - np.abs(b) ** 2
    fitted = (np.linalg.pinv(design) @ left[..., None])[..., 0]
    turn, from_first, from_second = (fitted[:, :3] + 1j * fitted[:, 3:6]).T
    turn = np.exp(1j * np.angle(turn))
    offset = (from_first + from_second / turn).conj() / 2
    return (first + second * turn[:, None]).astype(np.complex64), offset.astype(np.complex64)


def align_rows(matrix: Complex, outputs: Selection, stride: int) -> Complex:
    """The phase factor for each row that makes the output fields smooth.

    Outputs closer than a speckle grain see much the same field, whatever the input.

    So each pair of outputs `stride` pixels apart gives an estimate of their phase difference. The phases that
    agree best with all pairs are those of the lowest eigenvector of the graph's connection Laplacian (angular
    synchronisation). `matrix` is [output, input], and the result is [output].
    """
    index = np.full(outputs.shape, -1)
    index[outputs] = np.arange(len(matrix))
    pairs = np.hstack([[grid[:-stride].ravel(), grid[stride:].ravel()] for grid in (index, index.T)])
    here, there = pairs[:, pairs.min(axis=0) >= 0]
    links = np.exp(1j * np.angle(np.einsum("ij,ij->i", matrix[here], matrix[there].conj())))
    graph = sparse.coo_array((links, (here, there)), shape=(len(matrix),) * 2).tocsc()
    graph += graph.conj().T
    laplacian = sparse.diags_array(abs(graph).sum(axis=0)) - graph
    _, smoothest = eigsh(laplacian.tocsc(), k=1, sigma=_EIGENVALUE_SHIFT, v0=np.ones(len(matrix), complex))
    return np.exp(-1j * np.angle(smoothest[:, 0])).astype(np.complex64)
