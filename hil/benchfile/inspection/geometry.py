"""Whether the medium's light fits the panel and the cameras, and is sampled finely enough on them."""

import math
from collections.abc import Iterator

from hil.benchfile.footprint import LEE_CARRIER, Footprint, carrier, second_plane
from hil.benchfile.inspection import stops
from hil.benchfile.inspection.finding import Changes, Finding, cured_by, rounded
from hil.benchfile.tables import BenchFile
from hil_sim.layout.parts import Gap, Medium, Part, Polariser, Relay
from hil_sim.layout.routes import bends

HOLOGRAPHY_BANDWIDTH = 0.17
"""Cycles a pixel, above which no carrier is clear of the speckle's own spectrum."""
INTENSITY_BANDWIDTH = 0.25
"""An intensity has twice its field's bandwidth, and pixels hold half a cycle."""
AMPLITUDE_INPUT_PX = 4

_BANDWIDTH_ERROR = 1.1 / 0.9  # the NA and the magnification may each be 10% off
_SIZE_ERROR = 1.1 * 1.05  # the magnification, and the core's diameter
_FILL = 0.65  # of a device's side: room for those errors, and for light that is off centre
_SAME_ZOOM = 0.05  # a smaller change is not worth a lens
_BLURRED_FILL = 0.78  # the same for a defocused camera, where the light's edge is faint
_GOOD_INPUT_PX = 8  # on a panel that has to be larger anyway: crosstalk matters little to these
_LEAST_INPUT_PX = 2
_LEAST_LEE_PX = 7  # with 6 mirrors to an input, a matrix predicts its frames only to 0.978
_WIDEST_CORE, _GOOD_CORE = 0.85, 0.45  # its radius, in waists of the beam
_GOOD_CARRIER = (3 / 8, 17 / 64)  # cycles a mirror, whose harmonics alias far from the axis
_LEAST_DEFOCUS, _GOOD_DEFOCUS = 0.15, 1.0  # waves, at the edge of the band
_MOST_BLUR, _GOOD_BLUR = 2.0, 0.5  # of the light's diameter


def check_panel(file: BenchFile) -> Iterator[Finding]:
    if not stops.holds_light(file):
        return  # a scatterer works with whatever part of it the panel reaches
    for panel, light in stops.footprints(file, "slm", "dmd").items():
        shape, problems = file.devices[panel].spec.shape, []
        if _overfills(light, shape):
            problems.append(f"takes light from {light.diameter_px:.0f} pixels, and {panel} has {min(shape)}")
        is_lee = file.devices[panel].kind == "dmd" and any(carrier(file, panel))
        if 0.5 / light.bandwidth < (_LEAST_LEE_PX if is_lee else _LEAST_INPUT_PX):
            problems.append(f"needs inputs of {0.5 / light.bandwidth:.2g} pixels, too fine for {panel}")
        if problems:
            # An input's side is rounded, so half a pixel less is enough for amplitude.
            least_px = (_LEAST_LEE_PX if is_lee else AMPLITUDE_INPUT_PX - 0.5) * _BANDWIDTH_ERROR
            zoom, side = _best_size(light, min(shape), 0.5 / least_px)
            if _larger(file, panel, side):
                zoom, side = _best_size(light, min(shape), 0.5 / max(least_px, _GOOD_INPUT_PX))
            changes = _zoom_panel(file, panel, zoom) | _larger(file, panel, side)
            yield cured_by(changes, f"The fibre {'. It '.join(problems)}.")


def check_beam(file: BenchFile) -> Iterator[Finding]:
    if not (found := stops.the_beam(file)):
        return
    name, beam = found
    for panel, light in stops.footprints(file, "slm", "dmd").items():
        radius_m = light.diameter_px / 2 * file.devices[panel].spec.pitch_m
        if stops.holds_light(file) and radius_m > _WIDEST_CORE * beam.waist_m:
            edge = math.exp(-2 * (radius_m / beam.waist_m) ** 2)
            yield cured_by(
                {f"optics.{name}.waist_m": rounded(radius_m / _GOOD_CORE)},
                f"The beam is too narrow for the core's image on {panel}, whose edge gets {edge:.0%} of the "
                "intensity at its middle.",
            )
        cycles = carrier(file, panel)
        is_dmd = file.devices[panel].kind == "dmd"
        misses = is_dmd and math.hypot(*cycles) > light.bandwidth / 2 and not shows_phase(file, panel, light)
        if misses or max(map(abs, cycles)) >= 0.5:
            takes_lee = is_dmd and math.hypot(*_GOOD_CARRIER) > LEE_CARRIER * light.bandwidth
            rad = file.wavelength_m / file.devices[panel].spec.pitch_m if takes_lee else 0.0
            yield cured_by(
                {f"optics.{name}.tilt_rad": [rounded(0 - each * rad) for each in _GOOD_CARRIER]},
                f"The beam's tilt needs a carrier of {math.hypot(*cycles):.2g} cycles a pixel on {panel}. A "
                "panel shows less than 0.5 along each axis"
                + (f", and a Lee hologram needs {LEE_CARRIER * light.bandwidth:.2g}." if misses else "."),
            )


def shows_phase(file: BenchFile, panel: str, light: Footprint) -> bool:
    """An SLM does, and so does a DMD whose beam is tilted enough for Lee holograms."""
    is_tilted = math.hypot(*carrier(file, panel)) >= LEE_CARRIER * light.bandwidth
    return file.devices[panel].kind == "slm" or is_tilted


def check_main_camera(file: BenchFile) -> Iterator[Finding]:
    return _check_cameras(file, slice(1))


def check_other_cameras(file: BenchFile) -> Iterator[Finding]:
    return _check_cameras(file, slice(1, None))


def _check_cameras(file: BenchFile, which: slice) -> Iterator[Finding]:
    for camera, light in list(stops.footprints(file, "camera").items())[which]:
        entry, must_fit, problems = file.devices[camera], stops.holds_light(file), []
        window = stops.window_px(file, camera)
        if must_fit and _overfills(light, window):
            problems.append(
                f"The fibre's light is {light.diameter_px:.0f} pixels across on {camera}, whose "
                f"{'window' if entry.setup.window else 'sensor'} has {min(window)}."
            )
        arm = stops.arm_to(file, camera)
        if light.bandwidth > (most := HOLOGRAPHY_BANDWIDTH if arm else INTENSITY_BANDWIDTH):
            problems.append(
                f"The speckle is undersampled on {camera}: a grain is {0.5 / light.bandwidth:.2g} pixels, "
                f"and {'holography' if arm else 'a matrix'} needs {0.5 / most:.2g}."
            )
        if problems:
            sensor = [side // entry.setup.binning for side in entry.spec.shape]
            finest = most / _BANDWIDTH_ERROR
            zoom, side = _best_size(light, min(sensor) if must_fit else math.inf, finest)
            if which.start and side > min(sensor):  # a larger sensor is enough, without a relay of its own
                zoom, side = _best_size(light, math.inf, finest)
            changes = _zoom_camera(file, camera, zoom)
            if must_fit:
                changes |= _larger(file, camera, side * entry.setup.binning)
                if entry.setup.window and side > min(window):
                    changes[f"devices.{camera}.setup.window"] = [0, 0, *(max(side, each) for each in sensor)]
            yield cured_by(changes, " ".join(problems))


def check_defocus(file: BenchFile) -> Iterator[Finding]:
    lights = stops.footprints(file, "camera")
    if len(lights) < max(2, len(file.names("camera"))) or not (plane := second_plane(file)):
        return
    first, light = next(iter(lights.items()))
    angle_rad = light.bandwidth * file.wavelength_m / plane.first_pixel_m
    waves = abs(plane.defocus_m) * angle_rad**2 / (2 * file.wavelength_m)
    blur = 2 * abs(plane.defocus_m) * angle_rad / (light.diameter_px * plane.first_pixel_m)
    own = stops.only_before(file, plane.camera, [first]) + stops.only_before(file, first, [plane.camera])
    gaps = {name: gap for name, gap in file.parts_of(Gap).items() if name in own}
    factor, spills = min(_GOOD_DEFOCUS / waves, _GOOD_BLUR / blur), False
    if stops.holds_light(file):
        second, window = lights[plane.camera], stops.window_px(file, plane.camera)
        blur_px = second.diameter_px * blur / (1 + blur)
        fitting = 1 + (_BLURRED_FILL * min(window) - _extent_px(second)) / blur_px
        if fitting * waves > 1.5 * _LEAST_DEFOCUS:  # otherwise it is the camera that has to change
            factor, spills = min(factor, fitting), _overfills(second, window)
    if gaps and ((waves < _LEAST_DEFOCUS and factor > 1.5) or blur > _MOST_BLUR or (spills and factor < 0.9)):
        effect = "spreads the light too wide" if factor < 1 else "is too small to tell the output's phases"
        yield cured_by(
            {f"optics.{name}.length_m": rounded(gap.length_m * factor) for name, gap in gaps.items()},
            f"The defocus of {plane.camera} {effect}.",
        )


def check_analyser(file: BenchFile) -> Iterator[Finding]:
    if not (medium := stops.the_medium(file)) or not stops.holds_light(file):
        return
    for camera in stops.footprints(file, "camera"):
        if not stops.of_type(file, after := stops.between(file, medium[0], camera), Polariser):
            yield cured_by(
                stops.add_part(file, "polariser", [*after, camera][0]),
                f"A fibre mixes the polarisations, and {camera} has no polariser before it. No one matrix "
                "explains the sum of two speckles.",
            )


def _extent_px(light: Footprint) -> float:
    """The diameter, and a grain on each side."""
    return light.diameter_px + 1 / light.bandwidth


def _overfills(light: Footprint, shape: tuple[int, int]) -> bool:
    return _SIZE_ERROR * _extent_px(light) > min(shape)


def _best_size(light: Footprint, side: float, finest: float) -> tuple[float, int]:
    """The zoom nearest to 1 that fits the light in, and the side that it needs. Sampling comes first."""
    zoom = max(min(1.0, _FILL * side / _extent_px(light)), light.bandwidth / finest)
    zoom = 1.0 if abs(zoom - 1) < _SAME_ZOOM else zoom
    needed = zoom * _extent_px(light) / _FILL
    return zoom, round(min(needed, side) if needed < (1 + _SAME_ZOOM) * side else needed)


def _larger(file: BenchFile, device: str, side: int) -> Changes:
    shape = file.devices[device].spec.shape
    if side <= min(shape):
        return {}
    return {f"devices.{device}.shape": [max(each, 16 * math.ceil(side / 16)) for each in shape]}


def _zoom_panel(file: BenchFile, panel: str, zoom: float) -> Changes:
    (medium,) = file.parts_of(Medium)
    after = stops.between(file, panel, medium)
    return _magnify(file, _bending(file, after)[:1], [*after, medium][0], 1 / zoom)


def _zoom_camera(file: BenchFile, camera: str, zoom: float) -> Changes:
    cameras = file.names("camera")
    own = stops.only_before(file, camera, cameras[: cameras.index(camera)])
    (medium,) = file.parts_of(Medium)
    after = [name for name in stops.between(file, medium, camera) if name in own]
    return _magnify(file, _bending(file, after)[-1:], camera, zoom)


def _bending(file: BenchFile, names: list[str]) -> list[str]:
    return [name for name in stops.of_type(file, names, Part) if bends(file.parts[name])]


def _magnify(file: BenchFile, nearest: list[str], ahead_of: str, factor: float) -> Changes:
    """Only a relay next to a device scales its light exactly, so one is added if `nearest` is not one."""
    if factor == 1:
        return {}
    for name, relay in file.parts_of(Relay).items():
        if name in nearest:
            return {f"optics.{name}.magnification": rounded(relay.magnification * factor)}
    return stops.add_part(file, "relay", ahead_of, magnification=rounded(factor))
