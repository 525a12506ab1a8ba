"""How far a refresh from a quarter of the frames follows a fibre that drifts, is bumped, or is pressed."""

import argparse
from pathlib import Path

import numpy as np

import hil
from hil.procedures.link.link import calibrated_link
from hil.procedures.link.measure import check_prediction, matrix_fact, matrix_options, refresh
from hil_models.matrix.retrieval.probes import FourierProbes
from hil_models.matrix.retrieval.refresh import refresh_matrix
from hil_models.metrics import complex_correlation
from hil_sim.emulation.oracle import true_matrix

NOISE = 0.05


def emulated(preset: str, bumps: list[float]) -> None:
    """An hour's drift, then bumps that each leave the given field correlation."""
    with hil.open_bench(preset) as bench:
        result = bench.run("drift")
        print("one hour:", ", ".join(f"{name} {value:.4f}" for name, value in result.metrics.items()))
        link = calibrated_link(bench)
        tm, time_s = matrix_fact(bench).transmission, matrix_fact(bench).measured_s
        truth = true_matrix(
            hil.emulators_of(bench)["slm"], bench.camera.name, link.region, link.inputs, link.outputs, time_s
        )
        print(f"the refreshed matrix against truth: {complex_correlation(tm.matrix, truth):.4f}", flush=True)
        for correlation in bumps:
            bench.sentinel.check()
            hil.emulators_of(bench)["slm"].world.planes["fibre"].bump(bench.clock.now(), correlation)
            bench.sentinel.accept_drift()
            stale = check_prediction(link, tm)[0]
            tm = refresh(link, tm, matrix_options(bench))
            print(f"bump to {correlation}: {stale:.3f}, refreshed {check_prediction(link, tm)[0]:.3f}")


def pressed(folder: Path) -> None:
    """One polarisation of the matrices of Matthès et al. (2021): 55 input modes, and simulated frames."""
    modes = np.load(folder / "conversion_matrices.npz")["modes_out"].reshape(55, -1)
    series = {
        float(path.stem.rpartition("_")[2]): modes.conj().T @ np.load(path)["TM_corr_modes"][:55, :55]
        for path in folder.glob("TM_modes_*.npz")
    }
    rng, probes = np.random.default_rng(0), FourierProbes(55, sampling=3)
    shown = rng.permutation(probes.count)[: FourierProbes(55).count // 4]

    def refreshed(old: np.ndarray, now: np.ndarray) -> np.ndarray:
        fields = np.exp(1j * probes.phases(shown)) @ now.T
        noise = NOISE * fields.std() * rng.standard_normal(fields.shape)
        return refresh_matrix(np.pad(old, ((0, 0), (0, 1))), probes, shown, (np.abs(fields) + noise) ** 2)[
            :, :-1
        ]

    first = followed = series[min(series)]
    print(f"correlation with the pressed fibre's matrix, from {len(shown)} frames")
    for position, now in sorted(series.items())[1:]:
        followed = refreshed(followed, now)
        stale, at_once, stepwise = (
            complex_correlation(m, now) for m in (first, refreshed(first, now), followed)
        )
        print(f"{position} mm: stale {stale:.3f}, refreshed {at_once:.3f}, step by step {stepwise:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bench", help="an emulated bench, such as fibre")
    parser.add_argument("--bumps", type=float, nargs="*", default=[0.5, 0.1])
    parser.add_argument(
        "--series", type=Path, help="the folder of TM_modes_*.npz and conversion_matrices.npz"
    )
    arguments = parser.parse_args()
    if not arguments.bench and not arguments.series:
        parser.error("give --bench, --series or both")
    if arguments.series:
        pressed(arguments.series)
    if arguments.bench:
        emulated(arguments.bench, arguments.bumps)


if __name__ == "__main__":
    main()
