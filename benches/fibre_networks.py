"""The experiments of Rahmani et al. on the emulated `fibre` preset, and the baselines beside them.

Each named run prints one line. Runs in one call share a matrix, which is refreshed as it ages.
"""

import argparse
import time
from pathlib import Path

import hil

REDUCED = {
    "vgg": {"width": 16, "blocks": 5, "side": 14, "learning_rate": 1e-3},
    "resnet": {"width": 8, "blocks": 3, "learning_rate": 1e-3},
}
RUNS = {
    f"{method}-{task}": ("reconstruct", {"method": method, "task": task})
    for method in ("linear", "dense", "vgg", "resnet")
    for task in ("amplitude", "phase")
} | {
    "dense-plane-waves": ("reconstruct", {"method": "dense", "task": "phase", "training": "plane-waves"}),
    "dense-camera": ("reconstruct", {"method": "dense", "pairs": "camera", "train_count": 10_000}),
    "dense-projector": ("project", {"method": "network", "network": "dense"}),
    "vgg-projector": ("project", {"method": "network", "network": "vgg"}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("letters", type=Path, help="a folder of IDX files to train and test on")
    parser.add_argument("digits", type=Path, help="a folder of IDX files that are never trained on")
    parser.add_argument("runs", nargs="+", choices=RUNS, metavar="RUN", help=", ".join(RUNS))
    parser.add_argument(
        "--paper-size", type=float, metavar="SECONDS", help="train the full networks this long"
    )
    parser.add_argument("--mixed-precision", action="store_true")
    parser.add_argument("--device", default="cpu", help="where the networks are trained")
    parser.add_argument("--bench", default="fibre")
    arguments = parser.parse_args()

    with hil.open_bench(arguments.bench) as bench:
        bench.run("tm", method="intensity")
        bench.compute = arguments.device
        for name in arguments.runs:
            scenario, chosen = RUNS[name]
            options = {"data": arguments.letters, **chosen}
            if (network := name.split("-")[0]) in REDUCED:
                full = {"train_count": 60_000, "epochs": 1000, "max_training_s": arguments.paper_size}
                options |= full if arguments.paper_size else REDUCED[network]
                options["mixed_precision"] = arguments.mixed_precision
            if scenario == "reconstruct":
                options["transfer"] = [arguments.digits.resolve()]
            else:
                options.pop("side", None)
            started = time.perf_counter()
            metrics = bench.run(scenario, **options).metrics
            figures = ", ".join(f"{metric} {value:.4g}" for metric, value in metrics.items())
            print(f"{name}, {time.perf_counter() - started:.0f} s: {figures}", flush=True)


if __name__ == "__main__":
    main()
