"""What the checks ask about the light path, and how they add a part to it."""

from contextlib import suppress
from typing import Any

from hil.benchfile.consistency import Unread
from hil.benchfile.footprint import Footprint, footprint
from hil.benchfile.inspection.finding import Changes
from hil.benchfile.tables import BenchFile
from hil_devices.errors import InputError
from hil_sim.layout.parts import Beam, Iris, Medium, Reference, Splitter


def before(file: BenchFile, end: str) -> list[str]:
    """The stops that light meets on its way to `end`."""
    return [name for name, _ in file.layout.route(end)[:-1]]


def between(file: BenchFile, start: str, end: str) -> list[str]:
    names = before(file, end)
    return names[names.index(start) + 1 :]


def of_type(file: BenchFile, names: list[str], part_type: type) -> list[str]:
    return [name for name in names if isinstance(file.parts.get(name), part_type)]


def only_before(file: BenchFile, end: str, others: list[str]) -> list[str]:
    """The stops on the way to `end` that light does not meet on its way to any of `others`."""
    shared = {name for other in others for name in before(file, other)}
    return [name for name in before(file, end) if name not in shared]


def is_read(file: BenchFile, names: list[str]) -> bool:
    return not of_type(file, names, Unread)


def panels(file: BenchFile) -> list[str]:
    return file.names("slm") + file.names("dmd")


def the_medium(file: BenchFile) -> tuple[str, Medium] | None:
    """The bench's medium, if it has exactly one."""
    media = file.parts_of(Medium)
    return next(iter(media.items())) if len(media) == 1 else None


def holds_light(file: BenchFile) -> bool:
    """Whether the medium is like a fibre, whose light must fit the panel and the sensor."""
    return bool((medium := the_medium(file)) and medium[1].holds_light)


def footprints(file: BenchFile, *kinds: str) -> dict[str, Footprint]:
    """The medium's light on each panel before it or camera after it, unless an unread part is in the way."""
    if not (medium := the_medium(file)):
        return {}
    found = {}
    for device in (name for kind in kinds for name in file.names(kind)):
        start, end = (device, medium[0]) if device in panels(file) else (medium[0], device)
        if start in before(file, end) and is_read(file, between(file, start, end)):
            with suppress(InputError):  # a medium for which the file's figures give no footprint
                found[device] = footprint(file, device)
    return found


def used_px(file: BenchFile, panel: str, light: Footprint) -> float:
    """The diameter of a panel's footprint, or of an iris's image on it if that is smaller."""
    widths_px = [light.diameter_px]
    for name, iris in file.parts_of(Iris).items():
        if panel in before(file, name) and any(name in before(file, end) for end in file.parts_of(Medium)):
            (magnification, defocus_m), _ = file.layout.rays(panel, name)
            if not defocus_m:
                widths_px.append(iris.diameter_m / abs(magnification) / file.devices[panel].spec.pitch_m)
    return min(widths_px)


def the_beam(file: BenchFile) -> tuple[str, Beam] | None:
    return next(iter(file.parts_of(Beam).items()), None)


def arm_to(file: BenchFile, camera: str) -> str | None:
    """The reference arm that reaches a camera."""
    return next(iter(of_type(file, before(file, camera), Reference)), None)


def pixel_m(file: BenchFile, camera: str) -> float:
    entry = file.devices[camera]
    return entry.spec.pitch_m * entry.setup.binning


def window_px(file: BenchFile, camera: str) -> tuple[int, int]:
    entry = file.devices[camera]
    return entry.setup.search_window(entry.spec).shape


def add_part(file: BenchFile, kind: str, ahead_of: str, **keys: Any) -> Changes:
    """A new part just before a stop. Before a camera, it also stays out of the reference beam."""
    name = f"{ahead_of}_{kind}" if ahead_of in file.devices else kind
    while name in file.parts or name in file.devices:
        name += "_2"
    ahead_of = arm_to(file, ahead_of) or ahead_of
    lists = {"optics.path": file.path}
    lists |= {f"optics.{tap}.branch": part.branch for tap, part in file.parts_of(Splitter).items()}
    list_key, names = next((key, list(names)) for key, names in lists.items() if ahead_of in names)
    names.insert(names.index(ahead_of), name)
    return {f"optics.{name}.{key}": value for key, value in (keys | {"kind": kind}).items()} | {
        list_key: names
    }
