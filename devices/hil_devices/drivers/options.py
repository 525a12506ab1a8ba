"""The `driver = {...}` table of each driver. No vendor library is needed to check one."""

import re
from typing import Annotated, Literal

from pydantic import Field, field_validator

from hil_devices.settings import Count, Flag, Positive, Settings, Whole

Text = Annotated[str, Field(strict=True, min_length=1)]
Command = Annotated[str, Field(strict=True, pattern=r"^[ -~]+$")]
Properties = dict[str, str | int | float]


class DriverOptions(Settings):
    name: Text
    """Which driver."""
    timeout_s: Annotated[Positive, Field(le=600)] = 5.0
    """Longest wait for the device to answer one request."""

    def address(self) -> str | None:
        """What no two devices of a bench may share, or None if the driver cannot tell."""
        return None


class DisplayOptions(DriverOptions):
    screen: Text
    """The system's name for the video port, such as HDMI-1 or DISPLAY2."""
    x_display: Text | None = None
    """On Linux, the X display that has the screen, if not the one in DISPLAY."""
    encoding: Literal["grey", "planes"] = "grey"
    """How a DMD's controller reads a pixel: as 8 binary-weighted planes, or as 24 planes of equal time."""
    refresh_hz: Positive = 60.0
    """A DMD's video frames a second."""

    def address(self) -> str:
        return f"screen {self.x_display or ''}{self.screen}"


class CameraOptions(DriverOptions):
    padding_bits: Annotated[Whole, Field(le=8)] = 0
    """Low bits to drop: 4 for a camera that sends 12 bits at the top of 16."""


class BaslerOptions(CameraOptions):
    serial: Text
    """The serial number on the camera's label."""
    transport: Literal["usb", "emulator"] = "usb"
    """Where to look. `emulator` is pylon's own, switched on by PYLON_CAMEMU=1."""
    trigger_line: Text = "Line1"
    """The input that a trigger cable is plugged into."""

    def address(self) -> str:
        return f"Basler {self.serial}"


class MicroManagerOptions(CameraOptions):
    adapter: Text
    """The device adapter, such as TUCam, or the module of a Python device."""
    device: Text
    """The camera within the adapter."""
    folder: Text | None = None
    """Micro-Manager's folder, if pymmcore-plus does not find it."""
    properties: Properties = Field(default={})
    """Properties to set on opening, in order."""
    external_trigger: Properties = Field(default={})
    """The properties that make the camera follow its trigger input."""


class UvcOptions(CameraOptions):
    source: Whole | Text
    """The camera's number, a device such as /dev/video0, or a sequence such as frames/%04d.png."""
    queue_frames: Annotated[Whole, Field(le=64)] = 5
    """Frames that may be queued or under way at a trigger. They are stale, so they are thrown away."""

    def address(self) -> str:
        return f"UVC {self.source}"


class VisaOptions(DriverOptions):
    resource: Text
    """A VISA address, or a serial port such as COM3 or /dev/ttyUSB0."""
    library: str = ""
    """The VISA library. By default an installed one, else PyVISA-py, which is `@py`."""
    baud: Count = 115200
    """Speed of a serial port."""

    @field_validator("resource")
    @classmethod
    def _as_visa(cls, resource: str) -> str:
        return re.sub(r"(?i)^(?:COM(\d+)|(/\S+))$", r"ASRL\1\2::INSTR", resource.strip())

    def address(self) -> str:
        return self.resource.upper()


class ShutterOptions(VisaOptions):
    open: Command
    """The command that opens the shutter."""
    close: Command
    """The command that closes it."""
    acknowledgement: Command | None = None
    """The reply to either, if the shutter gives one."""
    query: Command | None = None
    """The query for the blade's position, if the shutter has one."""
    open_reply: Command = "1"
    """Its answer when open."""
    closed_reply: Command = "0"
    """Its answer when closed."""
    termination: Literal["\n", "\r", "\r\n"] = "\n"
    """What ends a line."""


class ManualLaserOptions(ShutterOptions):
    power_w: Positive
    """What the laser has been set to. Nothing checks it but a power meter."""
    travel_s: Positive = 0.02
    """Time that its shutter takes to move."""


class DaqOptions(DriverOptions):
    channel: Text
    """The analogue input, such as Dev1/ai0."""
    terminals: Literal["default", "rse", "nrse", "diff"] = "default"
    """How it is wired: against ground, against the sense line, or as a pair."""
    trigger: Text | None = None
    """The terminal that a DMD's trigger is wired to, such as /Dev1/PFI0."""

    def address(self) -> str:
        return f"analogue inputs of {self.channel.strip('/').partition('/')[0].lower()}"


class VialuxOptions(DriverOptions):
    version: Literal["4.1", "4.2", "4.3", "4.4", "5.0", "5.1"] = "4.3"
    """The version of ViALUX's library."""
    folder: Text | None = None
    """The library's folder, if ALP4lib does not find it."""
    serial: Count | None = None
    """The device's number, if there are several."""


class Dlpc900Options(DriverOptions):
    serial: Text | None = None
    """The USB serial number, if there are several."""


class SlmsuiteOptions(DriverOptions):
    device: Annotated[str, Field(strict=True, pattern=r"^[a-z]\w*\.[A-Z]\w*$")]
    """Module and class within slmsuite's SLMs or cameras, such as meadowlark.Meadowlark."""
    arguments: dict[str, Flag | int | float | str | list[int | float]] = Field(default={})
    """Keyword arguments of that class."""
