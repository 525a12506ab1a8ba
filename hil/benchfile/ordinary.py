"""Ordinary benches: what a lab may really have, when all that it knows is in the bench file.

The ranges come from datasheets and public reports. Widen them on evidence, and never narrow them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from hil.benchfile.loading import load_bench
from hil.benchfile.tables import BenchFile
from hil_sim.layout.parts import (
    Attenuator,
    Beam,
    Fibre,
    Gap,
    Imaging,
    Iris,
    Lens,
    Medium,
    Objective,
    Part,
    Reference,
    Relay,
    Scatterer,
    Screen,
    Splitter,
)

Choice = TypeVar("Choice")
Keys = dict[str, Any]

_MISSING_CHANCE = 0.25
_MOST_NA = 0.999
_TOLERANCES: dict[type[Part], dict[str, float]] = {
    Relay: {"magnification": 0.1},
    Lens: {"focal_length_m": 0.02},
    Objective: {"focal_length_m": 0.02},
    Gap: {"length_m": 0.05},
    Iris: {"diameter_m": 0.05},
    Fibre: {"core_diameter_m": 0.05},
    Scatterer: {"width_m": 0.05},
    Beam: {"waist_m": 0.3},
    Reference: {"waist_m": 0.3},
}


@dataclass(frozen=True)
class _Dice:
    """Even draws from a source of numbers in [0, 1). A source of zeros gives the mildest bench."""

    unit: Callable[[], float]

    def between(self, low: float, high: float, mildest: float | None = None) -> float:
        start = 0.0 if mildest is None else (mildest - low) / (high - low)
        return float(low + (high - low) * ((start + self.unit()) % 1))

    def within(self, most: float) -> float:
        return self.between(-most, most, 0.0)

    def factor(self, most: float) -> float:
        """From 1 / `most` to `most`, evenly in its logarithm."""
        return math.exp(self.within(math.log(most)))

    def choice(self, choices: Sequence[Choice]) -> Choice:
        return choices[int(self.unit() * len(choices))]

    def chance(self, share: float = 0.5) -> bool:
        return self.unit() >= 1 - share


def ordinary_bench(base: str | Path | BenchFile, seed: int) -> BenchFile:
    """A bench round a preset or a bench file, with every flaw drawn evenly from its range."""
    return draw_bench(load_bench(base), np.random.default_rng(seed).random)


def draw_bench(base: BenchFile, unit: Callable[[], float]) -> BenchFile:
    """As `ordinary_bench`, with each draw in [0, 1) taken from `unit`."""
    dice = _Dice(unit)
    file = _without_some_devices(base, dice)
    # The devices and the arm come second, because their ranges follow from the parts' true figures.
    file = _with(file, "optics", {name: _part(file, name, dice) for name in file.parts})
    file = _with(file, "optics", {name: _arm(file, name, dice) for name in file.parts_of(Reference)})
    makers = {"slm": _slm, "dmd": _panel, "camera": _camera, "laser": _laser}
    drawn = {name: make(file, name, dice) for kind, make in makers.items() for name in file.names(kind)}
    return _with(file, "devices", drawn)


def _with(file: BenchFile, section: str, tables: dict[str, Keys]) -> BenchFile:
    return load_bench(
        file,
        {f"{section}.{name}.{key}": value for name, keys in tables.items() for key, value in keys.items()},
    )


def _truth(**keys: Any) -> Keys:
    return {f"emulator.{key}": value for key, value in keys.items()}


def _without_some_devices(file: BenchFile, dice: _Dice) -> BenchFile:
    arms = {name: arm.shutter for name, arm in file.parts_of(Reference).items()}
    spare = [*arms, *(name for name in file.names("shutter") if name not in arms.values())]
    spare += [name for name in (*file.names("meter"), *file.names("camera")[1:]) if name != file.path[-1]]
    gone = {name for name in spare if dice.chance(_MISSING_CHANCE) and name != file.safety.sample}
    gone |= {shutter for name, shutter in arms.items() if name in gone}
    keys: Keys = {"optics.path": [name for name in file.path if name not in gone]}
    for name, splitter in file.parts_of(Splitter).items():
        # The splitter stays, so that the rest of the bench keeps its light. What led only to the device goes.
        left = [each for each in splitter.branch if each not in gone]
        if gone & {*splitter.branch[-1:]} and all(_is_plain(file, each) for each in left):
            gone, left = gone | {*left}, []
        keys[f"optics.{name}.branch"] = left
    keys |= {f"{'devices' if name in file.devices else 'optics'}.{name}": None for name in sorted(gone)}
    return load_bench(file, keys)


def _is_plain(file: BenchFile, name: str) -> bool:
    part = file.parts.get(name)
    return part is not None and not isinstance(part, Splitter | Reference) and name != file.safety.sample


def _part(file: BenchFile, name: str, dice: _Dice) -> Keys:
    part, keys = file.parts[name], {}
    for key, tolerance in _TOLERANCES.get(type(part), {}).items():
        keys[f"emulator.{key}"] = getattr(part, key) * (1 + dice.within(tolerance))
    if isinstance(part, Gap):
        keys |= _truth(length_error_m=None)
    if isinstance(part, Imaging):
        keys |= _truth(aberration_rad=dice.between(0, 0.5))
    if isinstance(part, Medium):
        na = min(part.na * (1 + dice.within(0.1)), _MOST_NA)
        keys |= _truth(na=na, cross_polarisation=dice.between(0, 0.5))
    if isinstance(part, Fibre):
        keys["profile"] = dice.choice(("step", "graded"))
        keys |= _truth(mode_loss_db=dice.between(0, 3), drift_mixing=dice.between(0, 1))
    if type(part) is Attenuator and _follows_sample(file, name):
        keys |= _truth(transmission=min(part.transmission * dice.factor(3), 1.0))
    return keys


def _follows_sample(file: BenchFile, name: str) -> bool:
    """Whether light reaches `name` after a panel, a medium or a screen, and meets none of them later."""
    delicate = {*file.names("slm"), *file.names("dmd"), *file.parts_of(Medium), *file.parts_of(Screen)}
    delicate |= {file.safety.sample} if file.safety.sample else set()
    passed = {each for each, _ in file.layout.route(name)}
    later = {each for route in file.layout.routes() if name in dict(route) for each, _ in route} - passed
    return bool(delicate & passed) and not delicate & later


def _arm(file: BenchFile, name: str, dice: _Dice) -> Keys:
    keys = _truth(
        share=min(file.parts_of(Reference)[name].share * dice.factor(10), 1.0), curvature_waves=dice.within(3)
    )
    for camera in [each for each in file.names("camera") if name in dict(file.layout.route(each))][:1]:
        angle = dice.between(0, 2 * math.pi, math.pi / 4)
        direction = np.array([math.sin(angle), math.cos(angle)])
        most = 0.5 / file.devices[camera].setup.binning / np.abs(direction).max()
        carrier = dice.between(min(2 * _speckle_bandwidth(file, camera), 0.999 * most), 0.999 * most)
        keys |= _truth(carrier_per_px=(carrier * direction).tolist())
    return keys


def _speckle_bandwidth(file: BenchFile, camera: str) -> float:
    """The true field's highest frequency, in cycles per sensor pixel. It is 0 if no medium makes speckle."""
    built = file.true_layout
    *_, (name, medium) = [("", None), *(stop for stop in built.route(camera) if isinstance(stop[1], Medium))]
    if not isinstance(medium, Medium):
        return 0.0
    angle_rad = np.abs(built.rays(name, camera)[1]) @ (medium.width_m / 2, medium.na)
    return float(angle_rad * file.devices[camera].spec.pitch_m / file.wavelength_m)


def _panel(file: BenchFile, name: str, dice: _Dice) -> Keys:
    keys = _truth(rotation_rad=dice.within(math.radians(2)), flip=[dice.chance(), dice.chance()])
    beyond, shape = dice.between(1.5, 2), file.devices[name].spec.shape
    if used := _used_px(file, name):
        keys |= _truth(
            lit_px=[min(math.ceil(beyond * size), 2 * side) for size, side in zip(used, shape, strict=True)]
        )
    return keys


def _used_px(file: BenchFile, panel: str) -> tuple[float, float] | None:
    """The part of a panel from which light can pass the next iris or medium, or else its lit window."""
    if not (name := file.layout.imaged_stop(panel)):
        return getattr(file.devices[panel].truth, "lit_px", None)
    built = file.true_layout
    part = cast(Medium | Iris, built.parts[name])
    tails_m = file.wavelength_m / part.na if isinstance(part, Medium) else 0.0  # of its modes
    pixel_m = abs(built.rays(panel, name)[0, 0]) * file.devices[panel].spec.pitch_m
    return ((part.width_m + tails_m) / pixel_m,) * 2


def _slm(file: BenchFile, name: str, dice: _Dice) -> Keys:
    is_s_curve = dice.chance()
    keys = _truth(
        stroke_rad=dice.choice((1, -1)) * math.pi * dice.between(1.8, 4.5, 2.2),
        gamma=1.0 if is_s_curve else dice.between(0.7, 1.6, 1.0),
        s_curve=dice.between(0, 1) if is_s_curve else 0.0,
        backplane_waves=dice.within(2),
        ripple_rad=dice.between(0, 0.5),
        crosstalk_px=dice.between(0.3, 1.0),
        # These hold every kernel that fits a real panel: see benches/crosstalk.py.
        crosstalk_exponent=math.exp(dice.between(math.log(0.8), math.log(4))),
        crosstalk_aspect=dice.factor(1.5),
        crosstalk_skew=[dice.within(0.4), dice.within(0.4)],
        unmodulated=dice.between(0, 0.08),
        flicker_rad=dice.between(0, 0.1 * math.pi),
        settle_s=dice.between(0.01, 0.2),
        settle_ratio=dice.factor(4),
    )
    # What the file says of one particular panel does not hold for this one.
    keys |= _truth(phase_rad=None, stroke_wavelength_m=None)
    keys |= {f"setup.{key}": None for key in ("gamma_table", "gamma_kind", "gamma_key", "settle_s")}
    keys |= _panel(file, name, dice) | {"bits": dice.choice((8, 10, 12, 16))}
    return keys | _truth(crosstalk_spread_px=dice.within(0.5))


def _camera(file: BenchFile, name: str, dice: _Dice) -> Keys:
    keys = _truth(
        rotation_rad=dice.choice((0, 1)) * math.pi / 2 + dice.within(math.radians(3)),
        flip=[dice.chance(), dice.chance()],
        black_dn=dice.between(0, 100, 8),
        gain_dn_per_e=None,
        hot_pixels=dice.between(0, 1e-3),
        rolling_shutter=dice.chance(),
    )
    return keys | {"bits": dice.choice((12, 13, 14, 15, 16, 11, 10, 9, 8))}


def _laser(file: BenchFile, name: str, dice: _Dice) -> Keys:
    keys = _truth(noise=dice.between(0, 0.02), drift=dice.between(0, 0.03))
    if dice.chance(_MISSING_CHANCE):
        keys |= {"by_hand": True, "driver": None, "setup.power_w": file.devices[name].setup.power_w}
    return keys
