"""The facts about a diffractive bench, put together as a model of it and as a report's pictures."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hil.bench.facts import Crosstalk, Flatness, Gamma, Gaps, Leak, ModelFit, Registration, Unmodulated
from hil.calibrate.d2nn.rig import Rig
from hil.results.outcome import Curves, Exhibit, Images, Table
from hil_devices.contracts import Region
from hil_models.d2nn.optics import Optics
from hil_models.d2nn.slm_response import SlmResponse


@dataclass(frozen=True)
class CalibratedOptics:
    nominal: Optics
    optics: Optics
    """As measured, with the windows where `rig` puts them."""
    rig: Rig
    lens_powers: list[list[float]]
    lens_gaps_m: tuple[float, ...]
    """The gaps by the three-lens method alone, before the model fit refined them."""
    residual: float

    @classmethod
    def from_facts(cls, rig: Rig, nominal: Optics) -> "CalibratedOptics":
        """Correct the nominal `rig` and optics by what the bench's store holds."""
        require = rig.bench.calibration.require
        poses = [require(Registration, mount.name) for mount in rig.aligned]
        mounts = [
            replace(mount, region=Region(*pose.region), transposed=pose.transposed, flipped=pose.flipped)
            for mount, pose in zip(rig.aligned, poses, strict=True)
        ]
        grids = [
            replace(grid, centre_m=pose.centre_m, rotation_rad=pose.rotation_rad)
            for grid, pose in zip(nominal.aligned, poses, strict=True)
        ]
        panels = tuple(
            SlmResponse(
                gamma=require(Gamma, slm.name).table,
                flatness_rad=require(Flatness, slm.name).weights_rad,
                unmodulated=require(Unmodulated, slm.name).share,
                unmodulated_rad=require(Unmodulated, slm.name).phase_rad,
                crosstalk_px=require(Crosstalk, slm.name).sigma_px,
            )
            for slm in rig.slms
        )
        gaps, fit = require(Gaps, rig.camera.name), require(ModelFit, rig.camera.name)
        optics = replace(
            nominal.realigned(grids).with_flat_pixels(),
            gaps_m=gaps.lengths_m,
            panels=panels,
            dmd_leak=require(Leak, rig.dmd.name).amplitude,
        )
        return cls(
            nominal, optics, rig.realigned(mounts), gaps.lens_powers, gaps.lens_lengths_m, fit.residual
        )

    def put_facts(self) -> None:
        """The reverse of `from_facts`."""
        rig, optics, put = self.rig, self.optics, self.rig.bench.calibration.put
        put(rig.dmd.name, Leak(amplitude=optics.dmd_leak))
        for mount, grid in zip(rig.aligned, optics.aligned, strict=True):
            pose = Registration(
                region=mount.region,
                transposed=mount.transposed,
                flipped=mount.flipped,
                centre_m=grid.centre_m,
                rotation_rad=grid.rotation_rad,
            )
            put(mount.name, pose)
        for slm, panel in zip(rig.slms, optics.panels, strict=True):
            put(
                slm.name,
                Gamma.of(panel.gamma),
                Flatness(weights_rad=panel.flatness_rad),
                Unmodulated(share=panel.unmodulated, phase_rad=panel.unmodulated_rad),
                Crosstalk(sigma_px=panel.crosstalk_px),
            )
        put(
            rig.camera.name,
            Gaps(lengths_m=optics.gaps_m, lens_lengths_m=self.lens_gaps_m, lens_powers=self.lens_powers),
            ModelFit(residual=self.residual, window_sides_px=window_sides_px(self.nominal)),
        )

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
        ]


def window_sides_px(optics: Optics) -> tuple[int, ...]:
    return tuple(grid.shape[0] for grid in (optics.dmd, *optics.aligned))
