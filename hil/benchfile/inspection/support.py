"""What a bench lacks for each shipped scenario."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from hil.benchfile.footprint import far_field_lacks, is_far_field, nominal_path
from hil.benchfile.inspection import stops
from hil.benchfile.inspection.geometry import AMPLITUDE_INPUT_PX, shows_phase
from hil.benchfile.inspection.sizes import input_px, inputs, most_retrieved
from hil.benchfile.scenarios.shipped import SHIPPED
from hil.benchfile.tables import BenchFile
from hil_sim.layout.parts import Iris, Medium, Reference, Screen


def lacks(file: BenchFile, scenario: str) -> list[str]:
    if scenario == "health":
        return []  # it checks whatever is there
    options: Any = SHIPPED[scenario].options_for(file)
    missing = [f"a {kind}" for kind in ("laser", "camera") if not file.names(kind)]
    if not file.names("camera"):
        return missing
    route = stops.before(file, camera := file.name_of("camera"))
    panels = [name for name in route if name in stops.panels(file)]
    if scenario == "classify":
        return [*missing, *_for_network(file, panels, camera, options)]
    if scenario == "spots" or is_far_field(file):
        return [*missing, *_for_far_field(file, scenario)]
    if not panels:
        return [*missing, f"an SLM or a DMD before {camera}"]
    if len(panels) > 1 and scenario != "calibrate":
        return [*missing, f"a path with only one panel: this has {len(panels)}"]
    return [*missing, *_for_link(file, scenario, options)]


def _for_far_field(file: BenchFile, scenario: str) -> Iterator[str]:
    if lacks := far_field_lacks(file):
        yield lacks
    elif scenario not in ("calibrate", "spots", "project"):
        yield "a medium that scrambles the light: in a far field, `spots` makes foci"
    elif lacks := nominal_path(file).lacks():
        yield lacks


def _for_link(file: BenchFile, scenario: str, options: Any) -> Iterator[str]:
    needs_greys = {
        "reconstruct": ("task", "amplitude", "phase"),
        "focus": ("method", "complex", "optimised"),
    }
    for panel, light in stops.footprints(file, "slm", "dmd").items():
        if scenario == "reconstruct" and not shows_phase(file, panel, light):
            yield f"a beam tilted enough for Lee holograms, without which {panel} cannot send greys"
        if scenario in needs_greys and file.devices[panel].kind == "slm":
            key, value, other = needs_greys[scenario]
            if getattr(options, key) == value and (side := input_px(file, light)) < AMPLITUDE_INPUT_PX:
                yield (
                    f"inputs of {AMPLITUDE_INPUT_PX} pixels to carry amplitude: these have {side}. "
                    f'scenarios.{scenario}.{key} = "{other}" does without'
                )
        retrieves = scenario in ("drift", "reconstruct") and not file.scenarios.get("tm", {}).get("method")
        if retrieves and stops.holds_light(file) and inputs(file, panel, light) > most_retrieved(file):
            yield f"a calibration.input_px that gives at most {most_retrieved(file):,.0f} inputs"


def _for_network(file: BenchFile, panels: list[str], camera: str, options: Any) -> Iterator[str]:
    kinds = [file.devices[name].kind for name in panels]
    if len(kinds) < 2 or kinds != ["dmd", *["slm"] * (len(kinds) - 1)]:
        yield "a DMD and then one or more SLMs before the camera"
        return
    for name in stops.before(file, camera):
        if isinstance(file.parts.get(name), Iris | Medium | Screen | Reference):
            yield f"a path without {name}, which the network's model does not have"
    for start, end in pairwise([*panels, camera]):
        (a, length_m), (c, _) = file.layout.rays(start, end)
        if (a, c) != (1, 0) or length_m <= 0:
            yield f"a gap, and no lens or relay, between {start} and {end}"
    keys = ["image_px", *["mask_px"] * (len(panels) - 1), "camera_px"]
    for name, key in zip([*panels, camera], keys, strict=True):
        entry = file.devices[name]
        if getattr(options, key) > (room := min(entry.spec.shape) // getattr(entry.setup, "binning", 1)):
            yield f"room on {name}: scenarios.classify.{key} may be up to {room}"
