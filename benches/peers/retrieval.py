"""Reference-free retrieval beside dense Gerchberg–Saxton, on the same probes, frames and BLAS.

The peer is plain Gerchberg–Saxton in complex64 with two matrix products a step. It is given its
pseudo-inverse for nothing, is timed from the better of two starts, and stops the moment that it reaches the
goal. Ours has no such oracle and runs until it has converged.
"""

import argparse
import math
import time

import numpy as np
import torch

from hil_models.matrix.retrieval.first_guess import spectral_start
from hil_models.matrix.retrieval.probes import DenseProbes, FourierProbes
from hil_models.matrix.retrieval.rows import impose, retrieve

GOAL = 0.99
NOISE = 0.05


def row_correlation(found: torch.Tensor, truth: torch.Tensor) -> float:
    overlap = (found * truth.conj()).sum(1).abs()
    return float((overlap / found.norm(dim=1) / truth.norm(dim=1)).mean())


def gerchberg_saxton(
    probes: DenseProbes, amplitudes: torch.Tensor, truth: torch.Tensor, spectral: bool, give_up_s: float
) -> tuple[float, float]:
    """Seconds to the goal, without those spent on checking, and the correlation reached."""
    started = time.perf_counter()
    current = torch.randn(len(truth), probes.unknowns, dtype=torch.complex64)
    if spectral:
        current = spectral_start(probes, amplitudes, current)
    seconds = time.perf_counter() - started
    while (reached := row_correlation(probes.rows(current), truth)) < GOAL:
        if seconds > give_up_s:
            return math.inf, reached
        started = time.perf_counter()
        current = probes.adjoint(impose(probes.forward(current), amplitudes))
        seconds += time.perf_counter() - started
    return seconds, reached


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=int, default=1024)
    parser.add_argument("--pixels", type=int, default=4096)
    parser.add_argument("--peer-pixels", type=int, help="time the peer on fewer pixels, and scale its time")
    arguments = parser.parse_args()
    torch.manual_seed(0)

    # One of the inputs is the constant one, so that both sides solve for exactly `--inputs` unknowns.
    probes = FourierProbes(arguments.inputs - 1, sampling=9)
    fields = np.c_[np.exp(1j * probes.phases(np.arange(probes.count))), np.ones(probes.count, np.float32)]
    truth = torch.randn(arguments.pixels, arguments.inputs, dtype=torch.complex64) / arguments.inputs**0.5
    outputs = torch.from_numpy(fields) @ truth.T
    frames = (outputs + NOISE * torch.randn_like(outputs)).abs().square()
    print(f"{arguments.inputs} inputs, {arguments.pixels} pixels, {probes.count} frames")

    started = time.perf_counter()
    matrix = retrieve(probes, frames.numpy()).matrix
    ours_s = time.perf_counter() - started
    ours = row_correlation(torch.from_numpy(matrix), truth)
    print(f"ours: {ours_s:.2f} s, row correlation {ours:.4f}")
    if ours < GOAL:
        raise SystemExit("ours fell short of the goal, so the times cannot be compared")

    rows = arguments.peer_pixels or arguments.pixels
    dense, amplitudes = DenseProbes(fields), (frames / frames.mean(0))[:, :rows].T.sqrt().contiguous()
    best_s = math.inf
    for spectral in (True, False):
        seconds, reached = gerchberg_saxton(dense, amplitudes, truth[:rows], spectral, best_s)
        best_s = min(best_s, seconds)
        took = f"{seconds * arguments.pixels / rows:.2f} s" if reached >= GOAL else "slower, so stopped"
        print(f"dense, {'spectral' if spectral else 'random'} start: {took}, row correlation {reached:.4f}")
    print(f"ratio: {best_s * arguments.pixels / rows / ours_s:.1f}")


if __name__ == "__main__":
    main()
