"""Focusing through the emulated `scatter` preset, against the theory of a random medium."""

import argparse

import numpy as np

import hil
from hil.procedures.link.measure import kept_matrix
from hil_sim.emulation.oracle import true_matrix
from hil_sim.emulation.physics.liquid_crystal import amplitudes

STRAIGHT_DMD = {"devices.slm": {"model": "ti-dlp6500", "pitch_m": 8e-6, "emulator": {"contrast": 1000.0}}}


def effective_inputs(matrix):
    """Unevenly lit inputs focus as fewer even ones would."""
    sizes = np.linalg.norm(matrix, axis=0)
    return sizes.sum() ** 2 / (sizes**2).sum()


def by_phase(bench):
    """π/4·(N − 1) + 1, from the true matrix, and the share of the light that the inputs steer."""
    link, slm = kept_matrix(bench)[0], hil.emulators_of(bench)["slm"]
    truth = true_matrix(slm, "camera", link.region, link.inputs, link.outputs, bench.clock.now())
    modulated, plain = amplitudes(slm.truth.unmodulated, 1.0)
    inputs = effective_inputs(truth)
    return inputs, (np.pi / 4 * (inputs - 1) + 1), modulated**2 / (modulated**2 + plain**2)


def by_binary_amplitude(bench):
    """1 + (N/2 − 1)/π, and its correction for the steady half of the field, which no mirror steers.

    The formula takes that half to be as bright as the varying half. A medium takes flat light more readily.
    """
    tm = kept_matrix(bench)[1]
    inputs, varying = effective_inputs(tm.matrix), np.linalg.norm(tm.matrix / 2) ** 2
    steady = np.linalg.norm(tm.matrix.sum(axis=1) / 2 + tm.offset) ** 2
    return inputs, 1 + (inputs / 2 - 1) / np.pi, 2 * varying / (varying + steady)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bench", default="scatter")
    parser.add_argument("--seed", type=int, default=1000)
    arguments = parser.parse_args()
    print(
        "| Panel | Inputs | Effective | Prediction | Enhancement | Formula | Corrected |\n" + "|---" * 7 + "|"
    )
    for panel, overrides, theory_of in (("SLM", {}, by_phase), ("DMD", STRAIGHT_DMD, by_binary_amplitude)):
        with hil.open_bench(arguments.bench, overrides=overrides, seed=arguments.seed) as bench:
            tm, enhancement = bench.run("tm").metrics, bench.run("focus", points=32).metrics["enhancement"]
            inputs, theory, steered = theory_of(bench)
        print(
            f"| {panel} | {tm['inputs']:.0f} | {inputs:.0f} | {tm['prediction_correlation']:.3f} "
            f"| {enhancement:.0f} | {theory:.0f} | {theory * steered:.0f} |",
            flush=True,
        )
