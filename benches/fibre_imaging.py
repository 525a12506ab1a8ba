"""Imaging through the emulated `fibre` preset with no reference arm: the matrix, then every task."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import hil
from hil.procedures.link.link import calibrated_link
from hil.procedures.link.measure import matrix_fact
from hil_models.metrics import complex_correlation
from hil_sim.emulation.oracle import true_matrix


def show(title: str, result: hil.Result) -> None:
    figures = ", ".join(f"{name} {value:.4g}" for name, value in result.metrics.items())
    print(f"{title}: {figures} ({result.frames} frames)", flush=True)


def compare_with_truth(bench: hil.Bench) -> None:
    link = calibrated_link(bench)
    tm, time_s = matrix_fact(bench).transmission, matrix_fact(bench).measured_s
    truth = true_matrix(
        hil.emulators_of(bench)["slm"], bench.camera.name, link.region, link.inputs, link.outputs, time_s
    )
    rows = np.mean([complex_correlation(*pair) for pair in zip(tm.matrix, truth, strict=True)])
    print(f"against truth: rows {rows:.4f}, whole matrix {complex_correlation(tm.matrix, truth):.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("letters", "digits", "fashion"):
        parser.add_argument(name, type=Path, help="a folder of IDX files")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    started = time.perf_counter()
    with hil.open_bench("fibre", seed=arguments.seed) as bench, tempfile.TemporaryDirectory() as scratch:
        bench.run("calibrate")
        matrix = bench.run("tm", method="intensity")
        matrix_s = time.perf_counter() - started
        show(f"matrix, {matrix.frames / matrix.metrics['inputs']:.2f} frames an input", matrix)
        compare_with_truth(bench)
        show("focus", focus := bench.run("focus"))
        show("focus, complex field", bench.run("focus", method="complex"))
        show("projection, letters", bench.run("project", data=arguments.letters))
        for task in ("amplitude", "phase"):
            folder, started = Path(scratch, task), time.perf_counter()
            show(f"{task}, letters", bench.run("reconstruct", out=folder, data=arguments.letters, task=task))
            seconds = matrix_s + time.perf_counter() - started
            print(f"{task}: {seconds:.0f} s for calibration, matrix, training and that test")
            for name in ("digits", "fashion"):
                options = {"data": getattr(arguments, name), "weights": folder / "weights.safetensors"}
                show(f"{task}, {name}", bench.run("reconstruct", task=task, **options))

    with hil.open_bench("fibre", seed=arguments.seed) as bench:
        bench.run("tm", method="holography")
        show("focus, holographic matrix", holographic := bench.run("focus"))
    share = focus.metrics["power_ratio"] / holographic.metrics["power_ratio"]
    print(f"the reference-free focus has {share:.1%} of the holographic one's power ratio")


if __name__ == "__main__":
    main()
