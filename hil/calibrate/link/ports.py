"""Laying a link's inputs and outputs over the light that calibration found."""

import math

import numpy as np

from hil.bench.bench import Bench
from hil.bench.facts import CameraFootprint, PanelFootprint, Passband
from hil.bench.ports import Encoding, InputPort, OutputPort
from hil.benchfile.footprint import MAX_INPUTS, footprint, holds_light, link_ends, output_stride, the_medium
from hil.calibrate.link.camera_footprint import sharp_diameter
from hil.calibrate.link.start import encoding_of
from hil_devices.errors import BenchError, InputError
from hil_models.calibration.crosstalk_fit import rms_width

_CYCLES = 0.525  # across an input: two inputs to the shortest period, of a band that is measured 5% wide
_FADING = 0.9  # on that, if the band fades outwards and so is measured too narrow
# While inputs are few, finer ones sharpen a focus by about 8% for fewer frames than calibration takes.
_FEW_INPUTS, _FINER = 400, 0.88
_WIDER = 1.08  # a focus adds amplitudes, so a beam's faint rim is worth more to it than its power suggests
_OPEN_INPUTS = 1024  # for a medium that takes more detail than is worth measuring
_WIDE_BAND = 0.15  # cycles a pixel
_MOST_COARSENING = 1.5
_SIDES_PER_BLUR = 40  # an input this many times as wide as the crosstalk loses about 1% to its edges
_LEAST_BLUR_PX = 0.3  # of any liquid crystal; such a medium also takes the stripes that measure it
_FEWEST_ACROSS = 8


def input_port(bench: Bench, input_px: int | None = None) -> InputPort:
    """By default, the inputs are as fine as the light that the medium takes."""
    panel, _ = link_ends(bench.file)
    bench.calibration.require(Passband, panel)
    beam, encoding = bench.calibration.require(PanelFootprint, panel), encoding_of(bench)
    size_px = beam.size_px or (footprint(bench.file, panel).diameter_px,) * 2
    if beam.is_round and not holds_light(bench.file):
        size_px = size_px[0] * _WIDER, size_px[1] * _WIDER
    area_px = math.prod(size_px) * (math.pi / 4 if beam.is_round else 1)
    side_px = input_px or bench.file.calibration.input_px or _side_px(bench, encoding, area_px)
    if not 4 <= (count := area_px / side_px**2) <= MAX_INPUTS:
        raise InputError(
            f"calibration.input_px: {side_px} pixels give {count:.0f} inputs in the light on {panel}; "
            f"4 to {MAX_INPUTS} are allowed"
        )
    across, starts, extents = (size_px[0] / side_px, size_px[1] / side_px), [], []
    for centre, inputs, side in zip(beam.centre_px, across, bench.devices[panel].spec.shape, strict=True):
        if holds_light(bench.file) and not inputs * side_px / 2 - 1 < centre < side - inputs * side_px / 2:
            raise BenchError(f"{panel}: the light comes from the edge of the panel; centre the beam")
        extents.append(
            side_px * min(math.ceil(inputs + 1) if beam.is_round else round(inputs), side // side_px)
        )
        starts.append(int(np.clip(round(centre - (extents[-1] - 1) / 2), 0, side - extents[-1])))
    return InputPort(encoding, (starts[0], starts[1], extents[0], extents[1]), side_px, across, beam.is_round)


def _side_px(bench: Bench, encoding: Encoding, area_px: float) -> int:
    medium = the_medium(bench.file)
    nyquist_px = _CYCLES * (_FADING if medium and medium[1].fades_outwards else 1) / encoding.bandwidth
    finest_px = round(nyquist_px * (_FINER if area_px / nyquist_px**2 < _FEW_INPUTS else 1))
    if holds_light(bench.file):
        return max(finest_px, math.ceil(math.sqrt(area_px / MAX_INPUTS)))
    side_px = max(finest_px, round(math.sqrt(area_px / _OPEN_INPUTS)))
    # Fine detail includes the inputs' edges, which crosstalk spoils and no matrix holds.
    if encoding.bandwidth > _WIDE_BAND or side_px > _MOST_COARSENING * finest_px:
        blur_px = max(rms_width(np.array(encoding.taps)), _LEAST_BLUR_PX * (encoding.kind == "phase"))
        sharp_px = _SIDES_PER_BLUR * blur_px
        side_px = max(side_px, int(min(sharp_px, math.sqrt(area_px) / _FEWEST_ACROSS)))
    return side_px


def output_port(bench: Bench) -> OutputPort:
    _, camera = link_ends(bench.file)
    light = bench.calibration.require(CameraFootprint, camera)
    bandwidth = light.bandwidth or footprint(bench.file, camera).bandwidth
    grain_px = 0.5 / bandwidth
    diameter_px = light.diameter_px and max(sharp_diameter(light.diameter_px, grain_px), 1.0)
    return OutputPort(
        camera,
        light.window,
        bench.file.devices[camera].setup.binning,
        light.exposure_s,
        light.centre_px,
        diameter_px,
        bandwidth,
        output_stride(bandwidth),
        rim_px=0.85 * grain_px,
    )
