"""A line-by-line conversation over VISA in which a late reply can never answer a later query."""

import math
import re
import time
from typing import Any, NamedTuple

import pyvisa
from pyvisa.constants import InterfaceType, StatusCode

from hil_devices.drivers.options import VisaOptions
from hil_devices.drivers.support import vendor_errors
from hil_devices.errors import DeviceError, DeviceTimeoutError


class Marker(NamedTuple):
    """A query whose reply looks like no other. Whatever comes before that reply is stale."""

    query: str
    reply: str


class Link:
    """One instrument's connection, which knows whether its replies are `in_step` with its queries.

    After a timeout or an interrupt, a late reply may still arrive. The link then sends the `marker` query and
    discards everything before its reply. Without a marker it cannot recover, and refuses to query.
    """

    def __init__(
        self, name: str, options: VisaOptions, terminations: tuple[str, str], marker: Marker | None
    ) -> None:
        self._name, self._timeout_s, self._marker = name, options.timeout_s, marker
        # A process that was killed in mid-query may have left a reply behind.
        self.in_step = marker is None
        self._marker_sent = False
        self.is_open = True
        with vendor_errors(f"{name} at {options.resource}"):
            manager: Any = pyvisa.ResourceManager(options.library)
            self._resource = manager.open_resource(
                options.resource, open_timeout=round(options.timeout_s * 1000)
            )
            try:
                self._resource.write_termination, self._resource.read_termination = terminations
                self._resource.timeout = options.timeout_s * 1000
                self._resource.encoding = "latin-1"
                if self._resource.interface_type == InterfaceType.asrl:
                    self._resource.baud_rate = options.baud
            except BaseException:
                self._resource.close()
                raise

    def write(self, command: str) -> None:
        """Send a command that gets no reply."""
        with vendor_errors(self._name):
            self._resource.write(command)

    def query(self, command: str, extra_s: float = 0.0) -> str:
        if not self.in_step:
            self._find_place()
        self.in_step = False
        self.write(command)
        self._marker_sent = self._marker is not None and command == self._marker.query
        reply = self._read(command, self._timeout_s + extra_s)
        self.in_step, self._marker_sent = True, False
        return reply

    def number(self, command: str, extra_s: float = 0.0) -> float:
        return self.parse(command, self.query(command, extra_s))

    def parse(self, command: str, reply: str) -> float:
        try:
            value = float(reply)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise DeviceError(f"{self._name} answered {command} with {reply!r}, which is no finite number")
        return value

    def urge(self, command: str) -> None:
        """Send a command at once, whatever is outstanding, and leave its reply to be skipped."""
        self.in_step = False
        self.write(command)
        if self._marker_sent:
            # This reply comes after that marker's, so the next query has to send a fresh one.
            self._skip_to_marker()

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            with vendor_errors(self._name):
                self._resource.close()

    def _find_place(self) -> None:
        if self._marker is None:
            raise DeviceError(f"{self._name} missed a reply, so its next cannot be trusted: reopen the bench")
        if not self._marker_sent:
            self.write(self._marker.query)
            self._marker_sent = True
        self._skip_to_marker()

    def _skip_to_marker(self) -> None:
        assert self._marker is not None
        deadline = time.monotonic() + self._timeout_s
        heard = None
        while heard is None or not re.fullmatch(self._marker.reply, heard):
            try:
                heard = self._read(self._marker.query, deadline - time.monotonic())
            except DeviceTimeoutError:
                last = "" if heard is None else f", other than {heard!r}"
                raise DeviceTimeoutError(
                    f"{self._name}: no answer to {self._marker.query} within {self._timeout_s:g} s{last}"
                ) from None
        self._marker_sent = False

    def _read(self, command: str, timeout_s: float) -> str:
        if timeout_s > 0:
            with vendor_errors(self._name):
                try:
                    self._resource.timeout = math.ceil(timeout_s * 1000)
                    return self._resource.read().strip()
                except pyvisa.VisaIOError as error:
                    if error.error_code != StatusCode.error_timeout:
                        raise
        raise DeviceTimeoutError(f"{self._name}: no answer to {command} within {timeout_s:g} s")
