"""What the free-space calibration found: as a model, as pictures, and as a file."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from hil.benchfile.validation import read_json
from hil.calibrate.d2nn.rig import Rig
from hil.results.outcome import Curves, Exhibit, Images, Table
from hil_devices.codecs import GammaTable
from hil_devices.contracts import Region
from hil_devices.errors import InputError
from hil_devices.settings import Fraction, NonNegative, Positive, Settings
from hil_models.d2nn.fitting import ProbeFrames
from hil_models.d2nn.optics import Optics
from hil_models.d2nn.slm_response import SlmResponse
from hil_models.learning.weights import differences


class _Window(Settings):
    region: tuple[int, int, int, int]
    transposed: bool
    flipped: tuple[Annotated[int, Field(ge=-2, le=-1)], ...]
    centre_m: tuple[float, float]
    rotation_rad: float


class _Response(Settings):
    phase_rad: list[float]
    flatness_rad: tuple[float, ...]
    unmodulated: Fraction
    unmodulated_rad: float
    crosstalk_px: NonNegative


class _Stored(Settings):
    format: Literal[1] = 1
    kind: Literal["free space"] = "free space"
    geometry: dict[str, Any]
    """The nominal figures that it holds for."""
    gaps_m: tuple[Positive, ...]
    windows: list[_Window]
    """Of each SLM, then the camera."""
    panels: list[_Response]
    dmd_leak: float
    lens_powers: list[list[float]]
    lens_gaps_m: tuple[float, ...]
    residual: float


@dataclass(frozen=True)
class FreeSpaceCalibration:
    nominal: Optics
    optics: Optics
    """As measured, with the windows where `rig` puts them."""
    rig: Rig
    lens_powers: list[NDArray]
    lens_gaps_m: tuple[float, ...]
    """From the three-lens method alone."""
    residual: float
    probes: ProbeFrames | None = None

    def offsets_px(self) -> dict[str, NDArray]:
        """Where the axis meets each SLM and the camera, in its rows and columns from its middle."""
        mounts, grids = self.rig.aligned, self.optics.aligned
        return {
            mount.name: np.array(mount.region[:2])
            + (np.array(mount.region.shape) - mount.room) / 2
            - mount.along_device(np.array(grid.centre_m) / grid.pitch_m)
            for mount, grid in zip(mounts, grids, strict=True)
        }

    def unregistered(self) -> Optics:
        """The measured optics, with the windows where the bench file alone would put them."""
        rig, home = self.rig, Rig.nominal(self.rig.bench, self.nominal)
        grids = []
        for grid, mount, start in zip(self.optics.aligned, rig.aligned, home.aligned, strict=True):
            axes = np.array([mount.along_device(unit) for unit in np.eye(2)])
            row, column = (
                grid.centre_m + axes @ np.subtract(start.region[:2], mount.region[:2]) * grid.pitch_m
            )
            grids.append(replace(grid, centre_m=(row, column)))
        return self.optics.realigned(grids)

    def exhibits(self) -> list[Exhibit]:
        optics, names = self.optics, [slm.name for slm in self.rig.slms]
        planes = [self.rig.dmd.name, *names, self.rig.camera.name]
        gaps = zip(planes, planes[1:], self.nominal.gaps_m, self.lens_gaps_m, optics.gaps_m, strict=False)
        poses = zip(self.offsets_px().items(), optics.aligned, strict=True)
        panels = list(zip(names, optics.panels, strict=True))
        return [
            Table(
                "Gaps (mm)",
                ["gap", "bench file", "three lenses", "model fit"],
                [
                    [f"{start} to {end}", *(f"{1e3 * length:.2f}" for length in lengths)]
                    for start, end, *lengths in gaps
                ],
            ),
            Table(
                "Lenses that image the DMD on the camera: focal lengths (mm)",
                list(names),
                [
                    [f"{1e3 / power:.2f}" if power else "flat" for power in powers]
                    for powers in self.lens_powers
                ],
            ),
            Table(
                "Registration to the DMD",
                ["device", "row offset (px)", "column offset (px)", "rotation (mrad)"],
                [
                    [name, *(f"{value:.2f}" for value in (*offset, 1e3 * grid.rotation_rad))]
                    for (name, offset), grid in poses
                ],
            ),
            Table(
                "Panels",
                ["SLM", "stroke (rad)", "unmodulated power", "crosstalk (px)"],
                [
                    [name, panel.gamma.phase_rad[-1], panel.unmodulated, panel.crosstalk_px]
                    for name, panel in panels
                ],
            ),
            Curves(
                "Gamma",
                np.linspace(0, 1, 256),
                {name: panel.gamma.phase_rad[:: len(panel.gamma.phase_rad) // 256] for name, panel in panels},
                "share of the code range",
                "phase (rad)",
            ),
            Images(
                "Flatness (rad)",
                [(name, panel.surface(optics.layers[0].shape)) for name, panel in panels],
                colour_map="coolwarm",
            ),
            *([self._probe(self.probes)] if self.probes else []),
        ]

    def _probe(self, probes: ProbeFrames) -> Images:
        frames = {"measured": probes.frames[0], "fitted model": probes.predicted(self.optics)[0]}
        return Images("A probe", [(name, frame / frame.mean()) for name, frame in frames.items()], columns=2)

    def to_json(self) -> str:
        optics, pairs = self.optics, zip(self.rig.aligned, self.optics.aligned, strict=True)
        windows = [
            _Window(
                region=mount.region,
                transposed=mount.transposed,
                flipped=mount.flipped,
                centre_m=grid.centre_m,
                rotation_rad=grid.rotation_rad,
            )
            for mount, grid in pairs
        ]
        panels = [
            _Response(
                phase_rad=panel.gamma.phase_rad.tolist(), **{key: getattr(panel, key) for key in _FIGURES}
            )
            for panel in optics.panels
        ]
        return _Stored(
            geometry=_geometry(self.nominal),
            gaps_m=optics.gaps_m,
            windows=windows,
            panels=panels,
            dmd_leak=optics.dmd_leak,
            lens_powers=[powers.tolist() for powers in self.lens_powers],
            lens_gaps_m=self.lens_gaps_m,
            residual=self.residual,
        ).model_dump_json()

    @classmethod
    def read(cls, path: Path, rig: Rig, nominal: Optics) -> "FreeSpaceCalibration":
        stored = read_json(_Stored, path)
        if changes := differences(stored.geometry, _geometry(nominal)):
            raise InputError(f"{path} is for another bench: {changes}")
        shapes = [mount.region.shape for mount in rig.aligned]
        if (
            [window.region[2:] for window in stored.windows] != shapes
            or [len(panel.phase_rad) for panel in stored.panels] != stored.geometry["codes"]
            or {len(panel.flatness_rad) for panel in stored.panels} - {len(nominal.panels[0].flatness_rad)}
            or {len(stored.gaps_m), len(stored.lens_gaps_m)} != {len(nominal.gaps_m)}
            or {len(powers) for powers in stored.lens_powers} - {len(nominal.panels)}
        ):
            raise InputError(
                f"{path} is damaged: it lacks some of its windows, gaps or panels. Calibrate again"
            )
        mounts = [
            replace(
                mount, region=Region(*window.region), transposed=window.transposed, flipped=window.flipped
            )
            for mount, window in zip(rig.aligned, stored.windows, strict=True)
        ]
        grids = [
            replace(grid, centre_m=window.centre_m, rotation_rad=window.rotation_rad)
            for grid, window in zip(nominal.aligned, stored.windows, strict=True)
        ]
        panels = tuple(
            SlmResponse(GammaTable(p.phase_rad), **{key: getattr(p, key) for key in _FIGURES})
            for p in stored.panels
        )
        optics = replace(
            nominal.realigned(grids).with_flat_pixels(),
            gaps_m=stored.gaps_m,
            panels=panels,
            dmd_leak=stored.dmd_leak,
        )
        powers = [np.array(setting) for setting in stored.lens_powers]
        return cls(nominal, optics, rig.realigned(mounts), powers, stored.lens_gaps_m, stored.residual)


_FIGURES = [key for key in _Response.model_fields if key != "phase_rad"]


def _geometry(nominal: Optics) -> dict[str, Any]:
    return {
        "wavelength_m": nominal.wavelength_m,
        "pitches_m": [grid.pitch_m for grid in (nominal.dmd, *nominal.aligned)],
        "mask_px": nominal.layers[0].shape[0],
        "camera_px": nominal.camera.shape[0],
        "codes": [len(panel.gamma.phase_rad) for panel in nominal.panels],
    }
