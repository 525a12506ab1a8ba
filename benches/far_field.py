"""Far-field calibration and holograms with default options, judged by the emulator's truth."""

import argparse
import time

import numpy as np
import torch

import hil
from hil.benchfile.ordinary import ordinary_bench
from hil.calibrate.far_field import survey
from hil.calibrate.far_field.fitted import fitted_model
from hil_models.descent import minimise
from hil_sim.emulation.far_field import TrueFarField, wavefront_error_waves

_BEST_STEPS = 200
_EVENNESS = 30.0  # holds the best pattern's spread under 1%


def truth_of(bench):
    return TrueFarField(*(hil.emulators_of(bench)[name] for name in ("slm", "camera")))


def calibration(bench):
    fit, fit_s = survey.fit, []

    def timed(*arguments):
        start_s, found = time.process_time(), fit(*arguments)
        fit_s.append(time.process_time() - start_s)
        return found

    survey.fit, start_s = timed, time.process_time()
    try:
        result = bench.run("calibrate")
    finally:
        survey.fit = fit
    total_s, model = time.process_time() - start_s, fitted_model(bench)
    true = truth_of(bench).beam(tuple((model.camera.zero_px - bench.view().region[:2]).round().astype(int)))
    found, response = model.beam().numpy(), hil.emulators_of(bench)["slm"].response
    return {
        "frames": result.frames,
        "CPU s with the emulator": total_s,
        "CPU s of the fit": fit_s[0],
        "residual": result.metrics["fit_residual"],
        "wavefront error (waves)": wavefront_error_waves(true, found if response[-1] > 0 else found.conj()),
        "gamma error (rad)": np.std(bench.gamma["slm"].phase_rad - abs(response)),
    }


def best_power(bench, spots):
    """The spots' power once our pattern is optimised on through the true bench, over its whole stroke."""
    truth, response = truth_of(bench), hil.emulators_of(bench)["slm"].response
    pixels = np.moveaxis(np.indices(bench.view().region.shape), 0, -1).reshape(-1, 2)
    distances = np.linalg.norm(pixels - (spots.zero_px + spots.places_px)[:, None], axis=2)
    discs = torch.tensor((spots.aperture_px + 0.5 - distances).clip(0, 1)).float().to_sparse()
    phases = torch.tensor(response[spots.pattern.codes], requires_grad=True)

    def powers():
        return discs @ truth.power(phases.clamp(response.min(), response.max())).ravel()

    def loss():
        power = powers()
        return _EVENNESS * (power / power.mean()).var() - power.mean().log()

    minimise(loss, [(phases, phases.numel() ** 0.5)], _BEST_STEPS)
    return float(powers().detach().sum())


def spots(bench, shape, with_best):
    start_s = time.process_time()
    made = hil.make_spots(bench, hil.spot_array(bench, shape))
    name, frame = f"{shape[0]}×{shape[1]}", truth_of(bench).frame(made.pattern.codes)
    figures = {
        f"{name} CPU s": time.process_time() - start_s,
        f"{name} spread by the model alone": made.spreads[0],
        f"{name} spread after two frames": made.spreads[2],
        f"{name} true spread": made.spread_in(frame),
    }
    if with_best:
        figures[f"{name} over the best"] = made.powers_in(frame).sum() / best_power(bench, made)
    return figures


def flat_top(bench):
    metrics = bench.run("project").metrics
    return {"flat-top rms": metrics["plateau_rms"], "flat-top efficiency": metrics["efficiency"]}


def figures(file, seed, arguments):
    with hil.open_bench(file, seed=seed) as bench:
        yield calibration(bench)
        yield spots(bench, (10, 10), not arguments.quick)
        yield flat_top(bench)
        if arguments.many:
            yield spots(bench, (32, 32), False)


def text(row):
    return ", ".join(f"{name} {value:.3g}" for name, value in row.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", help="farfield or farfield-small")
    parser.add_argument("--ordinary", type=int, help="Draw this many ordinary benches round it.")
    parser.add_argument(
        "--first", type=int, default=1000, help="The first seed. Tuning used those under 200."
    )
    parser.add_argument("--many", action="store_true", help="Also make 32×32 spots.")
    parser.add_argument("--quick", action="store_true", help="Leave out the best possible efficiency.")
    arguments, rows = parser.parse_args(), []
    for seed in range(arguments.first, arguments.first + (arguments.ordinary or 1)):
        file, row = ordinary_bench(arguments.base, seed) if arguments.ordinary else arguments.base, {}
        try:
            for part in figures(file, seed, arguments):
                print(seed, text(part), flush=True)
                row |= part
            rows.append(row)
        except hil.HilError as error:
            print(seed, "stopped:", error, flush=True)
    if arguments.ordinary and rows:
        column = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        good = (column["10×10 true spread"] <= 0.01) & (column.get("10×10 over the best", 1) >= 0.9)
        goal = "a spread of 1%" + ("" if arguments.quick else " and 90% of the best efficiency")
        print(f"{good.sum()} of {arguments.ordinary} reach {goal} with 10×10 spots")
        for name, values in column.items():
            print(
                f"{name}: least {values.min():.3g}, median {np.median(values):.3g}, most {values.max():.3g}"
            )
