"""A phase-only liquid-crystal modulator."""

from typing import Annotated, Literal, Protocol

import numpy as np
from pydantic import Field

from hil_devices.checks import check_range, check_region
from hil_devices.contracts import Codes, Device, Region
from hil_devices.errors import OutOfRangeError
from hil_devices.kinds.conformance import corner, expect, refuses
from hil_devices.kinds.kind import Kind, PanelSetup
from hil_devices.marks import setting
from hil_devices.settings import (
    File,
    Fraction,
    Number,
    PixelPitch,
    Settings,
    Side,
)

CurveKind = Literal["lut", "sweep", "phase-rad", "phase-pi", "phase-deg", "phase-waves"]


class SlmSpec(Settings):
    """A phase-only liquid-crystal modulator."""

    shape: tuple[Side, Side]
    """Rows and columns."""
    pitch_m: PixelPitch
    """Distance between pixel centres."""
    bits: Literal[8, 10, 12, 16] = 8
    """Width of a code."""
    refresh_hz: Annotated[Number, Field(ge=1, le=1e5)] = 60.0
    """Video frames a second."""
    fill_factor: Annotated[Fraction, Field(ge=0.01)] = 0.95
    """Share of a pixel's area that reflects."""


class SlmSetup(PanelSetup):
    gamma_table: File | None = None
    """A phase curve or grating sweep. By default, calibration measures the table."""
    gamma_kind: CurveKind | None = None
    """What that file holds, if it does not say."""
    gamma_key: str | None = None
    """Which array or column of that file, if it holds several."""
    flatness: File | None = None
    """The vendor's flatness correction, which `bench.phase_pattern` adds."""
    flatness_key: str | None = None
    """Which array of that file, if it holds several."""


class PhaseModulator(Device, Protocol):
    spec: SlmSpec

    @setting
    def show(self, codes: Codes, region: Region) -> None:
        """Send `codes` [row, column] to `region`, and code 0 to the rest of the panel.

        Returns once sent. The crystal follows later: waiting for it is the caller's job.
        """


def check_codes(device: str, spec: SlmSpec, codes: Codes, region: Region) -> None:
    check_region(device, region, spec.shape)
    if codes.dtype.kind != "u":
        raise OutOfRangeError(f"{device}: codes must be unsigned integers, not {codes.dtype}")
    if codes.shape != region.shape:
        raise OutOfRangeError(f"{device}: codes of shape {codes.shape} do not fill {region}")
    if codes.itemsize * 8 > spec.bits:
        check_range(device, "code", int(codes.max()), 0, 2**spec.bits - 1)


def _conforms(slm: PhaseModulator) -> None:
    region, levels = corner(slm.spec.shape), 2**slm.spec.bits
    codes = np.full(region.shape, levels - 1, np.uint16)
    slm.show(codes, region)
    expect((codes == levels - 1).all(), "show() leaves the caller's array alone")
    slm.show(np.zeros(slm.spec.shape[::-1], np.uint8).T, Region(0, 0, *slm.spec.shape))
    refuses(slm, "a code above the top level", slm.show, codes.astype(np.uint32) + 1, region)
    refuses(slm, "phases in place of codes", slm.show, codes / levels, region)
    refuses(slm, "codes of the wrong shape", slm.show, codes.T, region)
    refuses(slm, "a region off the panel", slm.show, codes, region._replace(left=region.left + 1))


SLM = Kind(
    "slm",
    SlmSpec,
    PhaseModulator,
    "hil_sim.emulation.emulators.slm:SlmEmulator",
    _conforms,
    truth="hil_sim.emulation.truth:SlmTruth",
    setup=SlmSetup,
    models={"upolabs-hdslm80r": SlmSpec(shape=(1200, 1920), pitch_m=8e-6)},
    wire_driver={"name": "display", "screen": "screen"},
)
