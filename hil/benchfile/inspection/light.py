"""Whether there is too much light or too little: on the sample, the cameras and the meters."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from hil.benchfile.footprint import MAX_INPUTS, Footprint
from hil.benchfile.inspection import budget, stops
from hil.benchfile.inspection.finding import Changes, Finding, cured_by, rounded
from hil.benchfile.inspection.sizes import inputs
from hil.benchfile.sample import transmission_to_sample
from hil.benchfile.tables import BenchFile
from hil_sim.layout.parts import Attenuator, Polariser, Reference, Splitter

LONGEST_S = 1.0
"""The longest exposure that a run chooses."""
_SPECKLE_PEAK = 24.0  # times the mean: the brightest grain, with room for a brighter one
_FOCUS_PEAK = 1.5  # times the modes: a focusing pattern also loses less light than a random one
_LEAST_ROOM = 1.5  # a factor, for the budget's own error
_GOOD_ROOM = 10  # also for filters that pass a third to three times, and for the geometry's errors
_BLOCKED = 1e-3  # a splitter or a polariser that passes less was not meant to
_LEAST_REFERENCE, _GOOD_REFERENCE, _MOST_REFERENCE = 1, 8, 200  # times the speckle's mean
_WIDEST_LIGHT, _GOOD_LIGHT = 0.8, 0.3  # its radius, in waists of the reference beam


def can_budget(file: BenchFile, end: str) -> bool:
    route = stops.before(file, end)
    return any(laser in route for laser in file.names("laser")[:1]) and stops.is_read(file, route)


def check_ceiling(file: BenchFile) -> Iterator[Finding]:
    for laser in file.names("laser"):
        sample_w = file.devices[laser].setup.power_w * transmission_to_sample(file)
        if sample_w > file.safety.max_power_w * (1 + 1e-9):
            yield cured_by(
                {f"devices.{laser}.setup.power_w": _most_power_w(file, laser)},
                f"The laser would put {sample_w:.3g} W on the sample, over safety.max_power_w = "
                f"{file.safety.max_power_w:g}.",
            )


def _safe_power_w(file: BenchFile) -> float:
    """A little under the ceiling, since suggested values are rounded."""
    return 0.98 * file.safety.max_power_w / max(transmission_to_sample(file), 1e-30)


def _most_power_w(file: BenchFile, laser: str) -> float:
    return min(rounded(_safe_power_w(file)), file.devices[laser].spec.max_power_w)


def check_blocked(file: BenchFile) -> Iterator[Finding]:
    """The other checks scale the light, so they need some."""
    for end in (name for name in file.names("camera") if can_budget(file, name)):
        route, laser = [*stops.before(file, end), end], file.name_of("laser")
        if not file.devices[laser].setup.power_w:
            changes = {f"devices.{laser}.setup.power_w": _most_power_w(file, laser)}
            yield cured_by(changes, "The laser is set to no power.")
            return
        for name, following in pairwise(route):
            part, entering_w = file.parts.get(name), budget.power_w(file, name)
            leaving_w = budget.power_w(file, following)
            is_shut = isinstance(part, Attenuator) and entering_w and not leaving_w
            if is_shut or (isinstance(part, Splitter) and leaving_w < _BLOCKED * entering_w):
                yield cured_by({f"optics.{name}.transmission": 0.5}, f"{name} keeps the light from {end}.")
            if isinstance(part, Polariser) and leaving_w < _BLOCKED * entering_w:
                angle_rad = round((part.angle_rad + math.pi / 2) % math.pi, 4)
                yield cured_by({f"optics.{name}.angle_rad": angle_rad}, f"{name} is crossed with the light.")


def lit_cameras(file: BenchFile) -> dict[str, Footprint]:
    """Those whose light can be worked out."""
    return {
        camera: light
        for camera, light in stops.footprints(file, "camera").items()
        if can_budget(file, camera) and budget.power_w(file, camera)
    }


class _Room(NamedTuple):
    """The exposures that a camera needs, and those that it has."""

    peak_s: float
    speckle_s: float
    shortest_s: float
    longest_s: float

    @property
    def up(self) -> float:
        """The factor by which the light may rise."""
        return self.peak_s / self.shortest_s

    @property
    def down(self) -> float:
        return self.longest_s / self.speckle_s

    @property
    def best(self) -> float:
        """The factor to leave free, which a narrow range shares between both ends."""
        return min(_GOOD_ROOM, math.sqrt(self.up * self.down))


def _room(file: BenchFile, camera: str, light: Footprint) -> _Room:
    filling_s = budget.filling_s(file, camera, budget.speckle_w(file, camera, light))
    peak = _SPECKLE_PEAK
    if camera == file.name_of("camera"):  # it alone measures foci, which gain no more than modes or inputs
        counts = [inputs(file, panel, seen) for panel, seen in stops.footprints(file, "slm", "dmd").items()]
        peak = max(peak, _FOCUS_PEAK * min(budget.modes(light), max(counts, default=1), MAX_INPUTS))
    shortest_s, longest_s = file.devices[camera].spec.exposure_range_s
    return _Room(filling_s / peak, filling_s / _SPECKLE_PEAK, shortest_s, min(longest_s, LONGEST_S))


def check_exposures(file: BenchFile) -> Iterator[Finding]:
    rooms = {camera: _room(file, camera, light) for camera, light in lit_cameras(file).items()}
    for camera, room in rooms.items():
        if min(room.up, room.down) >= _LEAST_ROOM:
            continue
        if room.best < 1.2 * _LEAST_ROOM:
            wanted_s = [rounded(room.peak_s / room.speckle_s * LONGEST_S / _GOOD_ROOM**2), LONGEST_S]
            yield cured_by(
                {f"devices.{camera}.exposure_range_s": wanted_s, f"devices.{camera}.setup.exposure_s": 0.01},
                f"The exposures of {camera} span too little to hold both its brightest and its usual frames.",
            )
        elif room.up < _LEAST_ROOM:
            factor, what = room.up / room.best, "a focus" if room.peak_s < room.speckle_s else "speckle"
            spared = [
                name for name in rooms if name != camera and rooms[name].down * factor < rooms[name].best
            ]
            yield cured_by(
                _dimmer(file, camera, spared, factor),
                f"Too much light on {camera}: {what} needs an exposure of about {room.peak_s:.2g} s, and the "
                f"shortest is {room.shortest_s:g} s.",
            )
        else:
            yield _too_faint(file, camera, room)


def _too_faint(file: BenchFile, camera: str, room: _Room) -> Finding:
    # The first camera takes nearly all of a run's frames, so it gets the shortest exposures that are safe.
    wanted = room.up / room.best if camera == file.name_of("camera") else room.best / room.down
    changes, gain = _brighter(file, camera, wanted)
    problem = (
        f"Too little light on {camera}: speckle needs an exposure of about {room.speckle_s:.2g} s, and the "
        f"longest is {room.longest_s:g} s."
    )
    if gain * room.down >= _LEAST_ROOM:
        return cured_by(changes, problem)
    cure = "No filter, and no power under the safety ceiling, is enough: it takes a more sensitive camera."
    return Finding(f"devices.{camera}.quantum_efficiency", f"{problem} {cure}")


def _filters(file: BenchFile, names: list[str]) -> dict[str, Attenuator]:
    """The last first."""
    return {name: part for name in reversed(names) if type(part := file.parts.get(name)) is Attenuator}


def _after_sample(file: BenchFile, names: list[str]) -> list[str]:
    """Those that can change without changing the light on any panel, medium or named sample."""
    medium = stops.the_medium(file)
    delicate = [*stops.panels(file), medium and medium[0], file.safety.sample]
    upstream = {stop for name in delicate if name for stop in stops.before(file, name)}
    return [name for name in names if name not in upstream]


def _dimmer(file: BenchFile, end: str, spared: list[str], factor: float) -> Changes:
    """A stronger filter, or a new one, that leaves the light on the `spared` cameras as it is."""
    for name, part in _filters(file, _after_sample(file, stops.only_before(file, end, spared))).items():
        return {f"optics.{name}.transmission": rounded(part.transmission * factor)}
    return stops.add_part(file, "attenuator", end, transmission=rounded(factor))


def _brighter(file: BenchFile, camera: str, wanted: float) -> tuple[Changes, float]:
    """Weaker filters and then more power, as far as the ceiling allows. Also the factor that they reach."""
    route, laser = stops.before(file, camera), file.name_of("laser")
    power_w, after = file.devices[laser].setup.power_w, _after_sample(file, route)
    levers = [
        (f"optics.{name}.transmission", part.transmission, 1.0, name not in after)
        for name, part in _filters(file, route).items()
    ]
    levers.append((f"devices.{laser}.setup.power_w", power_w, file.devices[laser].spec.max_power_w, True))
    changes, gain, safe = {}, 1.0, _safe_power_w(file) / power_w
    for key, value, most, lights_sample in levers:
        if (factor := min(wanted / gain, most / value, safe if lights_sample else math.inf)) > 1.1:
            changes[key], gain = min(rounded(value * factor), most), gain * factor
            safe /= factor if lights_sample else 1
    return changes, gain


def check_reference(file: BenchFile) -> Iterator[Finding]:
    for camera, light in list(lit_cameras(file).items())[:1]:
        name = stops.arm_to(file, camera)
        panels = [stop for stop in stops.before(file, camera) if stop in stops.panels(file)]
        if not (name and panels and isinstance(arm := file.parts[name], Reference)):
            continue
        pixel_m = stops.pixel_m(file, camera)
        across_px = min(light.diameter_px, math.hypot(*stops.window_px(file, camera)))
        if (radius_m := across_px * pixel_m / 2) > _WIDEST_LIGHT * arm.waist_m:
            yield cured_by(
                {f"optics.{name}.waist_m": rounded(radius_m / _GOOD_LIGHT)},
                f"The reference beam is too narrow to cover the light on {camera}, whose radius is "
                f"{radius_m:.2g} m.",
            )
        # Whatever follows the join dims the speckle and the reference alike.
        speckle = budget.power_w(file, name) / (math.pi * (light.diameter_px * pixel_m / 2) ** 2)
        per_share = budget.power_w(file, panels[0]) * 2 / (math.pi * arm.waist_m**2) / speckle
        if not _LEAST_REFERENCE <= (ratio := arm.share * per_share) <= _MOST_REFERENCE:
            yield cured_by(
                {f"optics.{name}.share": min(1.0, rounded(_GOOD_REFERENCE / per_share))},
                f"The reference is {ratio:.2g} times as bright as the speckle on {camera}. Holography needs "
                f"{_LEAST_REFERENCE} to {_MOST_REFERENCE}.",
            )


def check_meters(file: BenchFile) -> Iterator[Finding]:
    for meter in file.names("meter"):
        spec, wavelength_m = file.devices[meter].spec, file.wavelength_m
        shortest_m, longest_m = spec.wavelength_range_m
        if not shortest_m <= wavelength_m <= longest_m:
            wanted_m = [min(shortest_m, wavelength_m), max(longest_m, wavelength_m)]
            yield cured_by(
                {f"devices.{meter}.wavelength_range_m": wanted_m},
                f"The sensor of {meter} covers {shortest_m * 1e9:.0f} to {longest_m * 1e9:.0f} nm. It needs "
                f"one for {wavelength_m * 1e9:.0f} nm.",
            )
        # A flat panel passes more than a random one.
        if can_budget(file, meter) and (power_w := 2 * budget.power_w(file, meter)) > spec.max_power_w:
            yield cured_by(
                _dimmer(file, meter, file.names("camera"), spec.max_power_w / power_w / _GOOD_ROOM),
                f"Up to {power_w:.2g} W may reach {meter}, whose range ends at {spec.max_power_w:g} W.",
            )
