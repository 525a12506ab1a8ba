"""Runs every check, each on the bench as the earlier findings' changes leave it, so that they all agree."""

from dataclasses import dataclass, replace

from hil.benchfile.consistency import Unread
from hil.benchfile.inspection import emulation, geometry, light, sizes, stops
from hil.benchfile.inspection.finding import Changes, Finding
from hil.benchfile.inspection.support import lacks
from hil.benchfile.loading import bench_from_table
from hil.benchfile.scenarios.shipped import SHIPPED
from hil.benchfile.tables import BenchFile
from hil_devices.errors import InputError

# No check's changes undo what an earlier one needs: the geometry comes before the light that depends on it.
_CHECKS = (
    emulation.check_truths,
    emulation.check_modes,
    sizes.check_method,
    geometry.check_panel,
    geometry.check_beam,
    geometry.check_main_camera,
    geometry.check_defocus,
    geometry.check_other_cameras,
    geometry.check_analyser,
    sizes.check_inputs,
    light.check_ceiling,
    light.check_blocked,
    light.check_exposures,
    light.check_reference,
    light.check_meters,
    emulation.check_sampling,
)
_MOST_FINDINGS = 16  # from one check, so that cures which undo each other cannot go on for ever
_VISIBLE_M = (380e-9, 780e-9)


@dataclass(frozen=True)
class Review:
    findings: list[Finding]
    changes: Changes
    """Every finding's changes together."""
    not_judged: list[str]
    lacks: dict[str, list[str]]
    """For each shipped scenario, what the bench still lacks once those changes are made."""


def review(file: BenchFile) -> Review:
    findings: list[Finding] = []
    for check in _CHECKS:
        met: list[Finding] = []
        # One at a time, since a cure for one camera can change the light on another.
        while len(met) < _MOST_FINDINGS and (new := [each for each in check(file) if each not in met]):
            met.append(finding := new[0])
            changes = finding.changes | emulation.truths_in_step(file, finding.changes)
            try:
                file = bench_from_table(file.table, file.folder, file.name, changes, run_code=False)
            except InputError:  # it would take a value that no file may have
                changes = {}
            findings.append(replace(finding, changes=changes))
    changes = {key: value for finding in findings for key, value in finding.changes.items()}
    return Review(findings, changes, _not_judged(file), {name: lacks(file, name) for name in SHIPPED})


def _not_judged(file: BenchFile) -> list[str]:
    notes = [
        f"The size and the power of any light that passes {name}, whose code ({part.kind}) was not run."
        for name, part in file.parts_of(Unread).items()
    ]
    if file.names("camera") and not stops.footprints(file, "camera"):
        notes.append("Footprints, sampling and exposures: they follow from one medium's width and NA.")
    if not _VISIBLE_M[0] <= file.wavelength_m <= _VISIBLE_M[1]:
        notes += [
            f"How well {camera} sees {file.wavelength_m * 1e9:.0f} nm: the budget uses its efficiency for "
            f"visible light. Give the datasheet's figure in devices.{camera}.quantum_efficiency."
            for camera in file.names("camera")
            if "quantum_efficiency" not in file.table["devices"][camera]
        ]
    return notes
