"""Measure a bench through the contracts, adjust a draft twin until it matches, and test it."""

import copy
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from hil.bench.bench import Bench
from hil.bench.facts import Crosstalk
from hil.bench.patterns import Pattern, SlmPattern
from hil.benchfile import BenchFile, load_bench
from hil.benchfile.loading import Overrides, bench_from_table
from hil.benchfile.scenarios.schema import Scenario
from hil.files.matrices import write_matrix
from hil.procedures.link.link import Link, calibrated_link
from hil.procedures.link.measure import measure_matrix
from hil.results.limit import Limit
from hil.results.outcome import Images, Outcome, Table
from hil.results.result import Result
from hil.runs.opening import open_bench
from hil.runs.records.inputs import map_texts, named_files
from hil.runs.twin.behaviour import Steadiness, time_step, watch_patterns
from hil.runs.twin.medium import magnifications, measure_carrier, place_matrix, the_fibre, widened
from hil.runs.twin.sensor import measure_sensor
from hil.scenarios import find_scenario
from hil_devices.contracts import Region
from hil_devices.settings import Settings
from hil_models.calibration.photon_transfer import QUANTISATION_VARIANCE, PhotonTransfer
from hil_models.matrix.transmission import unmask
from hil_models.metrics import pearson
from hil_sim.layout.parts import Reference

LIMITS = {"prediction_correlation": Limit(min=0.98), "noise_variance_ratio": Limit(min=0.9, max=1.1)}

_PATTERNS = 8
_ROUNDS = 3
_CROSSTALK_EXPONENT = 1.0  # frames fix a blur's width far better than its tails
_PREFACE = "# A twin: its `emulator` tables were fitted to a bench's frames by `hil twin`.\n"

Keys = dict[str, Any]
_MOST_LASER_NOISE, _MOST_FLICKER_RAD = 0.1, 1.0


def make_twin(
    bench: str | Path | BenchFile,
    out: Path | str,
    target: str = "sim",
    *,
    seed: int = 0,
    overrides: Overrides = (),
    allow_emission: bool = False,
    progress: Callable[[str, int, int | None], None] | None = None,
) -> Result:
    """Write twin.toml and its matrix in the new folder `out`. The result scores the twin on new patterns."""
    file = load_bench(bench, overrides)
    the_fibre(file)
    blank = _without_truth(file)
    fit = Scenario("twin", Settings, LIMITS, lambda opened, _: _fit(opened, blank, Path(out).resolve()))
    with open_bench(file, target, seed=seed, allow_emission=allow_emission) as opened:
        magnifications(opened)  # refuses a bench that cannot have a twin, before any frame is taken
        opened.on_progress = progress or opened.on_progress
        return opened.run(fit, out=out)


def _without_truth(file: BenchFile) -> BenchFile:
    table = copy.deepcopy(dict(file.table))
    for entry in [*table["devices"].values(), *table["optics"].values()]:
        if isinstance(entry, dict):
            entry.pop("emulator", None)
    changes = {"name": f"{file.name} twin", "faults": None, "calibration.file": None}
    return bench_from_table(table, file.folder, file.name, changes)


def _fit(bench: Bench, blank: BenchFile, folder: Path) -> Outcome:
    link = calibrated_link(bench)
    slm, camera = (f"devices.{device.name}.emulator" for device in (bench.slm, bench.camera))
    laser, fibre = f"devices.{bench.laser.name}.emulator", f"optics.{the_fibre(blank)}.emulator"
    fitting, testing = (
        list(link.patterns(link.random_phases(_PATTERNS, use))) for use in ("twin fit", "twin test")
    )
    # The camera's noise is measured at code 0, where the crystal adds no flicker to it.
    sensor = measure_sensor(bench, SlmPattern(np.zeros((1, 1), np.uint8), Region(0, 0, 1, 1)))
    real, real_step = watch_patterns(bench, fitting, link.core), time_step(bench, *fitting[:2])
    options: Any = find_scenario("tm").options_for(bench.file)
    placed = place_matrix(*measure_matrix(bench, options, widened(link)))
    seen = watch_patterns(bench, testing, link.core)
    write_matrix(folder / "twin-matrix.npz", placed.matrix)

    crosstalk = bench.calibration.require(Crosstalk, bench.slm.name)
    keys: Keys = placed.keys | {
        f"{fibre}.matrix": str(folder / "twin-matrix.npz"),
        f"{slm}.phase_rad": bench.gamma[bench.slm.name].phase_rad.round(5).tolist(),
        f"{slm}.crosstalk_px": crosstalk.sigma_px,
        f"{slm}.crosstalk_exponent": _CROSSTALK_EXPONENT,
        f"{slm}.crosstalk_spread_px": crosstalk.lean_px,
        f"{slm}.flatness": blank.devices[bench.slm.name].setup.flatness,
        f"{slm}.flatness_key": blank.devices[bench.slm.name].setup.flatness_key,
        f"{camera}.gain_dn_per_e": sensor.gain_counts_per_e,
        f"{camera}.read_noise_e": sensor.read_noise_e / bench.view().binning,
        f"{camera}.black_dn": sensor.black_level_counts,
    }
    for arm in list(blank.parts_of(Reference))[:1]:
        keys[f"optics.{arm}.emulator.carrier_per_px"] = measure_carrier(link)

    # No frame shows these alone, so each is scaled until the draft's frames have the bench's statistics.
    scale, noise, flicker_rad, latency_s, settle_s = 0.3, 0.005, 0.1, 0.0, 3 * (real_step[1] - real_step[0])
    for round_ in range(_ROUNDS + 1):
        bench.on_progress("Fitting the twin", round_, _ROUNDS)
        keys |= {f"{fibre}.matrix_scale": scale, f"{laser}.noise": noise, f"{slm}.flicker_rad": flicker_rad}
        keys |= {f"{slm}.latency_s": latency_s, f"{slm}.settle_s": settle_s}
        if round_ == _ROUNDS:
            break
        with _opened_like(bench, load_bench(blank, keys)) as draft:
            drafted, step = watch_patterns(draft, fitting, link.core), time_step(draft, *fitting[:2])
        scale *= float(np.sqrt(real.means.mean() / drafted.means.mean()))
        wanted, got = _excess(real, sensor), _excess(drafted, sensor)
        noise, flicker_rad = (
            _rescaled(noise, wanted[0], got[0], _MOST_LASER_NOISE),
            _rescaled(flicker_rad, wanted[1], got[1], _MOST_FLICKER_RAD),
        )
        stretch = (real_step[1] - real_step[0]) / (step[1] - step[0]) if step[1] > step[0] else 1.0
        latency_s, settle_s = max(0.0, real_step[1] - (step[1] - latency_s) * stretch), settle_s * stretch

    path = _write(load_bench(blank, keys), folder)
    return _score(link, path, testing, seen, keys)


@contextmanager
def _opened_like(bench: Bench, twin: BenchFile | Path) -> Iterator[Bench]:
    """The twin with the bench's window, exposure and wait, and noise of its own."""
    with open_bench(twin, seed=bench.seed + 1, overrides={"acquisition.guards": False}) as opened:
        opened.set_view(**vars(bench.view()))
        opened.settle_s.update(bench.settle_s)
        yield opened


def _excess(seen: Steadiness, sensor: PhotonTransfer) -> tuple[float, float]:
    """The variance that the camera does not explain, over the squared signal.

    Returns the part that scales whole frames (laser noise), and the rest (the SLM's flicker).
    """
    gain = sensor.gain_counts_per_e
    camera = gain * seen.means.mean() + (gain * sensor.read_noise_e) ** 2 + QUANTISATION_VARIANCE
    power = np.mean(seen.means**2)
    return float(seen.common / power), float((seen.variance - seen.common - camera) / power)


def _rescaled(amplitude: float, wanted: float, got: float, most: float) -> float:
    """The amplitude that turns the variance `got` into `wanted`, or 0 if either shows no such noise."""
    return min(most, amplitude * (wanted / got) ** 0.5) if wanted > 0 and got > 0 else 0.0


def _write(twin: BenchFile, folder: Path) -> Path:
    """Files that the bench names are copied beside it, so that the folder can be moved."""
    names: dict[str, str] = {}
    for text, source in named_files(twin.table, twin.folder).items():
        if source.resolve().parent != folder:
            source = Path(shutil.copyfile(source, folder / f"{len(names)}-{source.name}"))
        names[text] = source.name
    table = map_texts(twin.table, lambda text: names.get(text, text.removeprefix(f"{folder}{os.sep}")))
    (folder / "twin.toml").write_text(_PREFACE + tomli_w.dumps(table), encoding="utf-8")
    return folder / "twin.toml"


def _score(link: Link, path: Path, patterns: list[Pattern], seen: Steadiness, keys: Mapping) -> Outcome:
    with _opened_like(link.bench, path) as twin:
        predicted = watch_patterns(twin, patterns, link.core)
    pair = unmask(np.stack([seen.means[0], predicted.means[0]]), link.core)
    fitted = [[key, value] for key, value in keys.items() if isinstance(value, float)]
    return Outcome(
        {
            "prediction_correlation": pearson(predicted.means, seen.means).mean(),
            "noise_variance_ratio": predicted.variance / seen.variance,
            "brightness_ratio": predicted.means.mean() / seen.means.mean(),
        },
        [
            Images("A new pattern", [("bench", pair[0]), ("twin", pair[1])]),
            Table("Fitted", ["key", "value"], fitted),
        ],
        notes=[f"The twin is {path}."],
    )
