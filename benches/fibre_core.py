"""Calibration, the holographic matrix, focusing and projection on the emulated `fibre` preset."""

import argparse
from pathlib import Path

import numpy as np

import hil
from hil.procedures.link.measure import current_matrix, matrix_fact
from hil_models.metrics import complex_correlation
from hil_sim.emulation.oracle import true_matrix


def figures(seed, letters, digits):
    with hil.open_bench("fibre", seed=seed) as bench:
        prediction = bench.run("tm").metrics["prediction_correlation"]
        link, tm = current_matrix(bench)
        truth = true_matrix(
            hil.emulators_of(bench)["slm"],
            "camera",
            link.region,
            link.inputs,
            link.outputs,
            matrix_fact(bench).measured_s,
        )
        return {
            "Gamma table against truth, rad rms": np.mean(
                (bench.gamma["slm"].phase_rad - hil.emulators_of(bench)["slm"].response) ** 2
            )
            ** 0.5,
            "Matrix against truth, complex correlation": complex_correlation(tm.matrix, truth),
            "`prediction_correlation`": prediction,
            "`power_ratio`": bench.run("focus").metrics["power_ratio"],
            "`power_ratio`, conjugate phases": bench.run("focus", method="conjugate").metrics["power_ratio"],
            "Projected letters": bench.run("project", data=letters).metrics["correlation"],
            "Projected digits": bench.run("project", data=digits).metrics["correlation"],
            "Projected letters, by Eq. 5": bench.run("project", data=letters, method="inverse").metrics[
                "correlation"
            ],
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("letters", type=Path)
    parser.add_argument("digits", type=Path)
    arguments = parser.parse_args()
    runs = [figures(seed, arguments.letters, arguments.digits) for seed in range(3)]
    print("| Figure | Seed 0 | Seed 1 | Seed 2 |\n|---|---|---|---|")
    for name in runs[0]:
        print(f"| {name} | " + " | ".join(f"{run[name]:.3f}" for run in runs) + " |")
