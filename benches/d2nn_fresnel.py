"""Accuracy on ideal optics over the Fresnel numbers F = pitch²/(λd), as in Fig. 6 of Zheng et al.

Each point is the d2nn preset with other gaps: F1 = F3 for the outer two, and F2 between the SLMs. Short gaps
are not low-rank, so by default the masks are small and the training is short; --set changes both.
"""

import argparse

import hil
from hil.calibrate.d2nn.design import untrained
from hil.procedures.d2nn.training import load_examples, train_masks
from hil.scenarios import find_scenario

FRESNEL_NUMBERS = (1e-4, 6e-4, 3e-3, 3e-2, 1.0)
SMALL = {
    "mask_px": 96,
    "image_px": 84,
    "camera_px": 80,
    "region_px": 6,
    "region_spacing_px": 16,
    "shifted_share": 0.0,
    "train_images": 20000,
    "epochs": 1,
    "batch_size": 125,
    "learning_rate": 0.3,
}
ONE_LAYER = {
    "optics.path": [
        "laser",
        "attenuator",
        "shutter",
        "dmd",
        "gap1",
        "slm1",
        "splitter1",
        "gap3",
        "filter",
        "camera",
    ],
    "devices.slm2": None,
    "optics.gap2": None,
    "optics.splitter2": None,
}


@hil.scenario()
def ideal_accuracy(bench: hil.Bench, _: hil.Settings) -> hil.Outcome:
    options = find_scenario("classify").options_for(bench.file)
    training, test, classes, _ = load_examples(options)
    network = untrained(bench.file, options, classes)
    train_masks(network, options, training, bench.compute)
    return hil.Outcome({"accuracy": network.accuracy(*test)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="Fashion-MNIST, for the figure of Zheng et al.")
    parser.add_argument("--out", required=True, help="the sweeps' folder; the same one resumes")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--fresnel", type=float, nargs="+", default=FRESNEL_NUMBERS)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--scheduler")
    arguments = parser.parse_args()

    keys = {f"scenarios.classify.{key}": value for key, value in {**SMALL, "data": arguments.data}.items()}
    keys |= {f"optics.gap{index}.emulator": None for index in (1, 2, 3)}
    two = hil.load_bench(hil.load_bench("d2nn", keys), arguments.set)
    gaps_m = [
        two.devices["slm1"].spec.pitch_m ** 2 / two.wavelength_m / number for number in arguments.fresnel
    ]
    outer = [{"optics.gap1.length_m": length, "optics.gap3.length_m": length} for length in gaps_m]
    scores = {}
    for name, file, grid in (
        ("one", hil.load_bench(two, ONE_LAYER), {}),
        ("two", two, {"optics.gap2.length_m": gaps_m}),
    ):
        where = {"workers": arguments.workers, "scheduler": arguments.scheduler}
        for row in hil.run_sweep(
            ideal_accuracy, file, f"{arguments.out}/{name}", points=outer, grid=grid, **where
        ).rows:
            scores[row.values["optics.gap1.length_m"], row.values.get("optics.gap2.length_m")] = row.metrics[
                "accuracy"
            ]

    print(
        "F1 = F3  " + "".join(f"{f'F2 = {number:g}':>13}" for number in arguments.fresnel) + "    one layer"
    )
    for number, first in zip(arguments.fresnel, gaps_m, strict=True):
        print(f"{number:<9g}" + "".join(f"{100 * scores[first, second]:13.1f}" for second in [*gaps_m, None]))


if __name__ == "__main__":
    main()
