"""ViALUX's ALP library, as the C functions that ALP4lib calls. ALP4lib itself runs unchanged above it."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest import mock

import ALP4
import numpy as np
from numpy.typing import NDArray

from hil_devices.drivers.options import VialuxOptions
from hil_devices.drivers.vialux import VialuxDmd
from hil_sim.emulation.wire.stand_in import StandIn, cropped

OK, NOT_READY, PARAMETER_INVALID, MEMORY_FULL, SEQUENCE_IN_USE = 0, 1004, 1005, 1007, 1008
DARK_PHASE_US = 44


@dataclass
class Sequence:
    depth: int
    pictures: NDArray[np.uint8]
    uninterrupted: bool = False
    lit_us: int = 33334 - DARK_PHASE_US
    picture_us: int = 33334


def _value(argument: Any) -> int:
    return getattr(argument, "value", argument)


class AlpLibrary:
    def __init__(self, dmd: Any) -> None:
        self._dmd = dmd
        self.allocated = False
        self.sequences: dict[int, Sequence] = {}
        self._looping: int | None = None
        self._last_id = 0

    def AlpDevAlloc(self, number: Any, flags: int, device: Any) -> int:
        was_free, self.allocated = not self.allocated, True
        return OK if was_free else NOT_READY

    def AlpDevFree(self, device: Any) -> int:
        self.allocated = False
        self.sequences.clear()
        return OK

    def AlpDevInquire(self, device: Any, question: int, answer: Any) -> int:
        height, width = self._dmd.spec.shape
        answer._obj.value = {2000: 12345, 2021: 3, 2057: height, 2058: width}[question]
        return OK

    def AlpDevControl(self, device: Any, control: int, value: Any) -> int:
        return OK if (control, _value(value)) in {(2004, 2006), (2300, 2301)} else PARAMETER_INVALID

    AlpProjControl = AlpDevControl

    def AlpDevHalt(self, device: Any) -> int:
        self._looping = None
        return OK

    def AlpSeqAlloc(self, device: Any, depth: Any, count: Any, sequence: Any) -> int:
        held = sum(each.depth * len(each.pictures) for each in self.sequences.values())
        if held + depth.value * count.value > self._dmd.spec.max_planes:
            return MEMORY_FULL
        sequence._obj.value = self._last_id = self._last_id + 1
        pictures = np.zeros((count.value, *self._dmd.spec.shape), np.uint8)
        self.sequences[self._last_id] = Sequence(depth.value, pictures)
        return OK

    def AlpSeqFree(self, device: Any, sequence: Any) -> int:
        if sequence.value == self._looping:
            return SEQUENCE_IN_USE
        del self.sequences[sequence.value]
        return OK

    def AlpSeqPut(self, device: Any, sequence: Any, first: Any, count: Any, address: Any) -> int:
        target = self.sequences[sequence.value].pictures[first.value :][: count.value or None]
        ctypes.memmove(target.ctypes.data, address, target.nbytes)
        return OK

    def AlpSeqControl(self, device: Any, sequence: Any, control: int, value: Any) -> int:
        self.sequences[sequence.value].uninterrupted = (control, value.value) == (2104, 2106)
        return OK if control == 2104 else PARAMETER_INVALID

    def AlpSeqTiming(self, device: Any, sequence: Any, lit: Any, picture: Any, *delays: Any) -> int:
        timed = self.sequences[sequence.value]
        dark_us = 0 if timed.uninterrupted else DARK_PHASE_US
        picture_us = picture.value or lit.value + dark_us
        lit_us = lit.value or picture_us - dark_us
        if not 0 < lit_us <= picture_us - dark_us <= 10**7:
            return PARAMETER_INVALID
        timed.lit_us, timed.picture_us = lit_us, picture_us
        return OK

    def AlpSeqInquire(self, device: Any, sequence: Any, question: int, answer: Any) -> int:
        timed = self.sequences[sequence.value]
        answer._obj.value = {2203: timed.picture_us, 2204: timed.lit_us}[question]
        return OK

    def AlpProjStartCont(self, device: Any, sequence: Any) -> int:
        self._looping, shown = sequence.value, self.sequences[sequence.value]
        planes, region = self._planes(shown)
        # The emulator has no dark phase, so that it is spread over the planes.
        durations_s = self._durations_s(shown.depth, shown.picture_us) * len(planes)
        self._dmd.show(planes.reshape(-1, *region.shape), durations_s, region)
        return OK

    def AlpProjStart(self, device: Any, sequence: Any) -> int:
        shown = self.sequences[sequence.value]
        planes, region = self._planes(shown)
        rest_s = (shown.picture_us - shown.lit_us) / 1e6
        self._dmd.play(planes, self._durations_s(shown.depth, shown.lit_us), region, rest_s)
        return OK

    def AlpProjWait(self, device: Any) -> int:
        return OK if self._looping is None else PARAMETER_INVALID

    @staticmethod
    def _planes(sequence: Sequence) -> tuple[NDArray[np.bool_], Any]:
        pictures, region = cropped(sequence.pictures)
        top_bits = np.unpackbits(pictures[:, None], axis=1)[:, : sequence.depth]
        return top_bits[:, ::-1].astype(bool), region

    @staticmethod
    def _durations_s(depth: int, total_us: int) -> list[float]:
        return [total_us * 2**bit / (2**depth - 1) / 1e6 for bit in range(depth)]


@contextmanager
def connect(dmd: Any, options: VialuxOptions) -> Iterator[StandIn]:
    library = AlpLibrary(dmd)

    class Plugged(VialuxDmd):
        def _connect(self) -> Any:
            # ALP4lib gets a ctypes whose only difference is the library that it loads.
            with mock.patch.object(ALP4, "ct", mock.Mock(wraps=ctypes, CDLL=lambda path: library)):
                return super()._connect()

    yield StandIn(dmd, options.model_copy(update={"folder": "stand-in"}), library, Plugged)
