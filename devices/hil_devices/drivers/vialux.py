"""ViALUX ALP-4 DMDs, through ALP4lib.

A sequence has one picture time, and gives one trigger pulse a picture. So binary-weighted planes travel as
the bits of one grey picture, and planes of equal time as binary pictures.
"""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import ALP4
import numpy as np

from hil_devices.checks import check_range
from hil_devices.clock import Clock
from hil_devices.contracts import Planes, Region
from hil_devices.drivers.options import VialuxOptions
from hil_devices.drivers.planes import is_binary_weighted, pack_planes, shares_of, whole_weights
from hil_devices.drivers.support import (
    OPENING_TIMEOUT_S,
    Worker,
    check_applied,
    check_shape,
    closed_on_failure,
    on_panel,
)
from hil_devices.errors import OutOfRangeError
from hil_devices.kinds.dmd import DmdSpec, check_planes

MAX_PICTURE_S = 10.0
UPLOAD_S = 0.1
"""Allowed for each picture: a full-HD one takes half of this over USB 2."""


class VialuxDmd:
    def __init__(self, name: str, spec: DmdSpec, options: VialuxOptions, clock: Clock) -> None:
        self.name, self.spec, self._options = name, spec, options
        self._alp: Any = None
        self._sequence: Any = None
        self._worker = Worker(name, options.timeout_s)
        # ALP4lib prints as it opens, which would spoil the harness's JSON.
        with closed_on_failure(self), redirect_stdout(io.StringIO()):
            self._worker.call(self._open, OPENING_TIMEOUT_S)

    def identify(self) -> str:
        serial = self._worker.call(lambda: self._alp.DevInquire(ALP4.ALP_DEVICE_NUMBER))
        return f"ViALUX ALP-{self._options.version}, serial {serial}"

    def show(self, planes: Planes, durations_s: Sequence[float], region: Region) -> tuple[float, ...]:
        check_planes(self.name, self.spec, planes, durations_s, region)
        weights = whole_weights(durations_s)
        if weights is None or not (is_binary_weighted(weights) or weights.max() == 1):
            raise OutOfRangeError(
                f"{self.name} shows planes of equal time, or up to 8 that are each twice as long as the last"
            )
        pictures = planes[:, None] if weights.max() == 1 else planes[None]
        lit_s = sum(durations_s) / len(pictures)

        def loop() -> float:
            picture_s = self._load(pictures, region, lit_s, rest_s=None)
            self._alp.Run(self._sequence, loop=True)
            return picture_s

        return shares_of(self._worker.call(loop, UPLOAD_S * len(pictures)) * len(pictures), weights)

    def play(self, patterns: Planes, durations_s: Sequence[float], region: Region, rest_s: float) -> None:
        check_planes(self.name, self.spec, patterns, durations_s, region)
        if not is_binary_weighted(whole_weights(durations_s)):
            raise OutOfRangeError(
                f"{self.name} triggers a camera once a picture, so a pattern must be up to 8 planes that "
                "are each twice as long as the last: use the binary schedule, or no trigger cable"
            )

        def run_once() -> None:
            self._load(patterns, region, sum(durations_s), rest_s)
            self._alp.Run(self._sequence, loop=False)
            self._alp.Wait()

        self._worker.call(run_once, len(patterns) * (UPLOAD_S + sum(durations_s) + rest_s))

    def close(self) -> None:
        self._worker.stop(self._close)

    def _connect(self) -> Any:
        return ALP4.ALP4(self._options.version, self._options.folder)

    def _open(self) -> None:
        alp = self._connect()
        alp.Initialize(self._options.serial)
        self._alp = alp
        check_shape(self.name, (alp.nSizeY, alp.nSizeX), self.spec.shape)
        alp.ProjControl(ALP4.ALP_PROJ_MODE, ALP4.ALP_MASTER)
        alp.DevControl(ALP4.ALP_SYNCH_POLARITY, ALP4.ALP_LEVEL_HIGH)

    def _load(self, pictures: Planes, region: Region, lit_s: float, rest_s: float | None) -> float:
        """Replace the sequence by `pictures` [picture, bit, row, column]; return the picture time."""
        check_range(self.name, "picture time in s", lit_s + (rest_s or 0), 0, MAX_PICTURE_S)
        alp, depth, lit_us = self._alp, pictures.shape[1], round(lit_s * 1e6)
        self._unload()
        sequence = self._sequence = alp.SeqAlloc(len(pictures), depth)
        for index, bits in enumerate(pictures):
            # The data is aligned to the top of its byte, so a binary "on" is 128 or more.
            grey = pack_planes(bits, [1 << bit for bit in range(8 - depth, 8)])
            alp.SeqPut(on_panel(grey, region, self.spec.shape, np.uint8), sequence, index, 1)
        if rest_s is None:
            # A loop keeps its period, and a grey picture's dark phase comes out of that.
            if depth == 1:
                alp.SeqControl(ALP4.ALP_BIN_MODE, ALP4.ALP_BIN_UNINTERRUPTED, sequence)
            alp.SetTiming(sequence, pictureTime=lit_us)
            asked = ALP4.ALP_PICTURE_TIME
        else:
            # Left to itself the controller chooses the shortest dark phase, which a rest may only lengthen.
            alp.SetTiming(sequence, illuminationTime=lit_us)
            picture_us = lit_us + round(rest_s * 1e6)
            if picture_us > alp.SeqInquire(ALP4.ALP_PICTURE_TIME, sequence):
                alp.SetTiming(sequence, illuminationTime=lit_us, pictureTime=picture_us)
            asked = ALP4.ALP_ILLUMINATE_TIME
        check_applied(self.name, "the time in µs", lit_us, alp.SeqInquire(asked, sequence), 1)
        return alp.SeqInquire(ALP4.ALP_PICTURE_TIME, sequence) / 1e6

    def _unload(self) -> None:
        self._alp.Halt()
        if self._sequence is not None:
            sequence, self._sequence = self._sequence, None
            self._alp.FreeSeq(sequence)

    def _close(self) -> None:
        if self._alp is not None:
            try:
                self._unload()
            finally:
                self._alp.Free()
