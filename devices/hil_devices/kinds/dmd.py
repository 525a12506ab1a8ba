"""An array of binary mirrors."""

from collections.abc import Sequence
from typing import Annotated, Protocol, runtime_checkable

import numpy as np
from pydantic import Field

from hil_devices.checks import check_range, check_region
from hil_devices.contracts import Device, Planes, Region
from hil_devices.errors import OutOfRangeError
from hil_devices.kinds.conformance import corner, expect, refuses
from hil_devices.kinds.kind import Kind, PanelSetup
from hil_devices.marks import Mark, setting
from hil_devices.settings import (
    Count,
    Number,
    PixelPitch,
    Settings,
    Side,
)


class DmdSpec(Settings):
    """An array of binary mirrors."""

    shape: tuple[Side, Side]
    """Rows and columns."""
    pitch_m: PixelPitch
    """Distance between mirror centres."""
    min_plane_s: Annotated[Number, Field(ge=1e-6, le=1)] = 105e-6
    """Shortest time for which a binary plane can be shown."""
    max_planes: Annotated[Count, Field(le=10**7)] = 400
    """Binary planes that the controller holds at once."""


class Dmd(Device, Protocol):
    spec: DmdSpec

    @setting
    def show(self, planes: Planes, durations_s: Sequence[float], region: Region) -> tuple[float, ...]:
        """Loop `planes` [plane, row, column] in `region`, with all other mirrors off.

        Returns the durations applied. Only an exposure of whole periods sees the right greys.
        """


@runtime_checkable
class Sequencer(Protocol):
    """A DMD that can pace a detector through a trigger cable."""

    @Mark("action", undoes="show", passes=True)
    def play(self, patterns: Planes, durations_s: Sequence[float], region: Region, rest_s: float) -> None:
        """Show each of `patterns` [pattern, plane, row, column] once, and return after the last.

        A trigger pulse marks the start of each pattern, and `rest_s` of darkness follows it.
        """


def check_planes(
    device: str, spec: DmdSpec, planes: Planes, durations_s: Sequence[float], region: Region
) -> None:
    """Check one pattern [plane, row, column], or a sequence of them [pattern, plane, row, column]."""
    check_region(device, region, spec.shape)
    if planes.dtype != np.bool_:
        raise OutOfRangeError(f"{device}: planes must be boolean, not {planes.dtype}")
    if planes.shape[-3:] != (len(durations_s), *region.shape):
        raise OutOfRangeError(
            f"{device}: planes of shape {planes.shape} do not match {len(durations_s)} durations in {region}"
        )
    check_range(device, "plane count", int(np.prod(planes.shape[:-2])), 1, spec.max_planes)
    for duration_s in durations_s:
        check_range(device, "duration_s", duration_s, spec.min_plane_s, 10.0)


def _conforms(dmd: Dmd) -> None:
    region, shortest_s = corner(dmd.spec.shape), dmd.spec.min_plane_s
    planes = np.random.default_rng(0).random((3, *region.shape)) < 0.5
    durations_s = [4 * shortest_s, 8 * shortest_s, 16 * shortest_s]
    applied_s = dmd.show(planes, durations_s, region)
    expect(len(applied_s) == 3, "show() returns one duration for each plane")
    expect(np.allclose(np.divide(applied_s, applied_s[0]), [1, 2, 4], 0.01), "durations keep their ratios")
    refuses(dmd, "planes that are not boolean", dmd.show, planes.astype(np.uint8), durations_s, region)
    refuses(dmd, "too few durations", dmd.show, planes, durations_s[:2], region)
    refuses(dmd, "too short a plane", dmd.show, planes[:1], [shortest_s / 2], region)
    refuses(dmd, "a region off the panel", dmd.show, planes, durations_s, region._replace(top=-1))
    many = np.zeros((dmd.spec.max_planes + 1, *region.shape), bool)
    refuses(dmd, "too many planes", dmd.show, many, [shortest_s] * len(many), region)
    if hasattr(dmd, "play"):
        dmd.play(np.stack([planes, ~planes]), durations_s, region, 1e-3)
        refuses(dmd, "too long a sequence", dmd.play, many[:, None], [shortest_s], region, 1e-3)


DMD = Kind(
    "dmd",
    DmdSpec,
    Dmd,
    "hil_sim.emulation.emulators.dmd:DmdEmulator",
    _conforms,
    truth="hil_sim.emulation.truth:DmdTruth",
    setup=PanelSetup,
    optional=(Sequencer,),
    models={
        "upolabs-hdslm756d65": DmdSpec(shape=(1080, 1920), pitch_m=7.56e-6, min_plane_s=65e-6),
        "ti-dlp6500": DmdSpec(shape=(1080, 1920), pitch_m=7.56e-6),
    },
    wire_driver={"name": "dlpc900"},
)
