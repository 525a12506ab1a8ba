"""Every fault against every scenario, at several moments of a run, on the small presets.

python benches/fault_matrix.py              the table in docs/faults.md; exits 1 on a wrong cell
python benches/fault_matrix.py --clean 200  counts false alarms in that many runs without a fault
"""

import argparse
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product
from multiprocessing import get_context

import torch

import hil
from hil_sim.emulation.faults import FAULTS

HEADLINES = {
    "health": None,
    "tm": "prediction_correlation",
    "focus": "power_ratio",
    "project": "correlation",
    "reconstruct": "correlation",
    "drift": "refreshed_correlation",
    "classify": "accuracy",
}
MOMENTS = (0.0, 0.05, 0.2, 0.6, 0.97)
AGREEMENT = 0.03
"""How far a recovered run's headline metric may lie from the clean run's."""

DIAGNOSES = {
    "stale-frame": "stale frame",
    "dropped-frame": "dropped frame|frames came",
    "recycled-buffer": "stale frame",
    "free-running": "stale frame",
    "left-aligned": "left-aligned",
    "ignored-exposure": "ignored an exposure",
    "flipped-axis": "flipped",
    "shifted-window": "shifted",
    "dimmed-frames": "dimmed|light is blocked|light is too weak|unstable",
    "saturation": "saturat",
    "laser-off": "is off|interlock",
    "fibre-bump": "fibre has moved",
    "slow-slm": "slow to settle",
    "wrong-gamma": "gamma table",
    "wrong-screen": "do not reach",
    "rescaled-pattern": "scal",
    "cut-period": "wrong greys",
    "swapped-planes": "wrong greys",
    "over-range": "range",
    "ignored-wavelength": "wavelength",
    "late-reply": "no reply",
    "unplugged": "not connected",
    "failing-close": "as it was closed",
}


def run(scenario, **settings):
    return hil.run(scenario, "d2nn-small" if scenario == "classify" else "fibre-small", **settings)


@cache
def clean(scenario):
    return run(scenario)


def cell(scenario, fault, moment):
    """ "recovered", "named", "n/a", or what is wrong with the run."""
    reference = clean(scenario)
    injected = {"faults": [{"name": fault, "frame": round(moment * reference.frames)}]}
    try:
        result = run(scenario, overrides=injected)
        message = "" if result.passed else " ".join(result.failures + result.outcome.notes)
    except hil.InputError as error:
        return "n/a" if "strikes a" in str(error) else f"WRONG: {error}"
    except hil.BenchError as error:
        message = " ".join([str(error), *getattr(error, "__notes__", [])])
    if message:
        return "named" if re.search(DIAGNOSES[fault], message) else f"WRONG: {message}"
    if (key := HEADLINES[scenario]) and abs(result.metrics[key] - reference.metrics[key]) > AGREEMENT:
        return f"WRONG: passed with {result.metrics[key]:.3f}, not {reference.metrics[key]:.3f}"
    return "retried" if result.retries else "harmless"


def false_alarm(seed, scenarios):
    scenario = scenarios[seed % len(scenarios)]
    try:
        result = run(scenario, seed=seed)
    except hil.BenchError as error:
        return f"{scenario}, seed {seed}: {error}"
    return None if result.passed and not result.retries else f"seed {seed}: {result} {result.retries}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scenarios", nargs="+", default=list(HEADLINES), choices=HEADLINES)
    parser.add_argument("--faults", nargs="+", default=list(FAULTS), choices=FAULTS)
    parser.add_argument("--clean", type=int, default=0)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.workers, get_context("spawn"), torch.set_num_threads, (1,)) as pool:
        if options.clean:
            seeds = range(options.clean)
            wrong = list(filter(None, pool.map(false_alarm, seeds, [options.scenarios] * options.clean)))
            print(f"{len(wrong)} false alarms in {options.clean} clean runs")
        else:
            cases = list(product(options.scenarios, options.faults, MOMENTS))
            cells = dict(zip(cases, pool.map(cell, *zip(*cases, strict=True)), strict=True))
            print("| Fault | " + " | ".join(f"`{name}`" for name in options.scenarios) + " |")
            print("|---" * (1 + len(options.scenarios)) + "|")
            for fault in options.faults:
                row = [
                    "".join(_letter(cells[name, fault, at]) for at in MOMENTS) for name in options.scenarios
                ]
                print(f"| `{fault}` | " + " | ".join(f"`{text}`" if text else "" for text in row) + " |")
            wrong = [f"{case}: {text}" for case, text in cells.items() if text.startswith("WRONG")]
    print(*wrong, sep="\n")
    sys.exit(bool(wrong))


def _letter(verdict):
    return {"named": "F", "retried": "R", "harmless": "-", "n/a": ""}.get(verdict, "!")


if __name__ == "__main__":
    main()
