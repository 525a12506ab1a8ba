"""`tm` and `focus`, with default options, on ordinary benches drawn round a preset. All are emulated."""

import argparse

import numpy as np

import hil
from hil.benchfile.footprint import holds_light, the_medium
from hil.benchfile.ordinary import ordinary_bench
from hil.procedures.link.measure import kept_matrix, matrix_fact
from hil_sim.emulation.best_focus import TrueFoci


def true_input_px(file):
    """The side of the finest square that the true medium takes."""
    built, name = file.true_layout, the_medium(file)[0]
    (d, _), (c, _) = abs(built.rays("slm", name))
    medium = built.parts[name]
    angle_rad = c * medium.width_m / 2 + d * medium.na
    return round(0.5 * file.wavelength_m / angle_rad / file.devices["slm"].spec.pitch_m)


def against_the_best(bench, file, result):
    """Our foci over the best ones, as `focus` is scored: by the share of the light, or else the power."""
    link, _ = kept_matrix(bench)
    points, by_share = result.outcome.arrays["points_px"], holds_light(file)
    truth = TrueFoci(*(hil.emulators_of(bench)[name] for name in ("slm", "camera")))
    ours = [
        truth.of_codes(each.codes, each.region) for each in link.patterns(result.outcome.arrays["phases_rad"])
    ]
    scores = [
        np.mean(
            [frame[*point] / frame.sum() ** by_share for frame, point in zip(frames, points, strict=True)]
        )
        for frames in (ours, truth.best(points, true_input_px(file), by_share))
    ]
    return scores[0] / scores[1]


def figures(base, seed):
    file = ordinary_bench(base, seed)
    with hil.open_bench(file, seed=seed) as bench:
        tm, focus = bench.run("tm"), bench.run("focus")
        return {
            "prediction": tm.metrics["prediction_correlation"],
            "over the best": against_the_best(bench, file, focus),
            "focus passes": focus.passed,
            "frames": tm.frames,
            "by holography": matrix_fact(bench).method == "holography",
        }, tm.outcome.notes * (not tm.passed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", help="fibre-small or scatter-small")
    parser.add_argument(
        "--first", type=int, default=1000, help="The first seed. Those under 600 are the tests'."
    )
    parser.add_argument("--count", type=int, default=100)
    arguments, rows = parser.parse_args(), []
    for seed in range(arguments.first, arguments.first + arguments.count):
        try:
            row, notes = figures(arguments.base, seed)
            rows.append(row)
            print(seed, *(f"{name} {value:.4g}," for name, value in row.items()), *notes, flush=True)
        except hil.HilError as error:
            print(seed, "stopped:", error, flush=True)
    column = {name: np.array([row[name] for row in rows], float) for name in rows[0]}
    print(f"{np.sum(column['prediction'] >= 0.98)} of {arguments.count} reach a prediction of 0.98")
    print(f"{np.sum(column['over the best'] >= 0.9)} focus to 90% of the best")
    for name, values in column.items():
        least, median, most = np.quantile(values, [0, 0.5, 1])
        print(f"{name}: least {least:.4g}, median {median:.4g}, mean {values.mean():.4g}, most {most:.4g}")
