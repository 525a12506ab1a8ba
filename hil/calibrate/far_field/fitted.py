"""The model of a far-field bench as calibration facts, and back."""

import cmath
import math

import numpy as np
import torch

from hil.bench.bench import Bench
from hil.bench.facts import BeamField, Crosstalk, FarFieldMap, Gamma, Unmodulated
from hil.benchfile.footprint import nominal_path
from hil_models.twin.camera_map import CameraMap
from hil_models.twin.model import BenchModel


@torch.no_grad()
def store_model(bench: Bench, model: BenchModel, is_sign_known: bool) -> None:
    crystal, camera = model.crystal, model.camera
    taps, shifts = crystal.blur_taps().numpy(), np.arange(crystal.taps.shape[1])
    variance = np.mean(taps @ shifts**2 - (taps @ shifts) ** 2)
    plain = complex(*crystal.unmodulated.tolist())
    real, imaginary = model.beam.knots.double().round(decimals=5).tolist()
    bench.calibration.put(
        bench.name_of("slm"),
        Gamma(phase_rad=tuple(crystal.gamma().tolist()), is_sign_measured=is_sign_known),
        Crosstalk(sigma_px=math.sqrt(max(variance, 0)), taps=taps.tolist(), lean_px=float(crystal.lean_px)),
        Unmodulated(share=abs(plain) ** 2 / (1 + abs(plain) ** 2), phase_rad=cmath.phase(plain)),
        BeamField(curvature_waves=model.beam.curvature_waves, real=real, imaginary=imaginary),
    )
    found = FarFieldMap(zero_px=camera.zero_px.tolist(), px_per_cycle=camera.px_per_cycle.tolist())
    bench.calibration.put(bench.name_of("camera"), found)


def fitted_model(bench: Bench) -> BenchModel:
    """From the facts alone, so a file gives the very model that a measurement did. It may calibrate."""
    require, slm, model = (
        bench.calibration.require,
        bench.name_of("slm"),
        BenchModel(nominal_path(bench.file)),
    )
    beam, crosstalk, plain = require(BeamField, slm), require(Crosstalk, slm), require(Unmodulated, slm)
    model.beam.curvature_waves = beam.curvature_waves
    model.beam.knots.data = torch.tensor([beam.real, beam.imaginary])
    model.crystal.set_gamma(require(Gamma, slm).phase_rad)
    model.crystal.taps.data = torch.tensor(crosstalk.taps)
    model.crystal.lean_px.data = torch.tensor(crosstalk.lean_px)
    amplitude = cmath.rect(math.sqrt(plain.share / (1 - plain.share)), plain.phase_rad)
    model.crystal.unmodulated.data = torch.tensor([amplitude.real, amplitude.imag])
    camera = require(FarFieldMap, bench.name_of("camera"))
    model.camera = CameraMap(np.array(camera.zero_px), np.array(camera.px_per_cycle))
    return model.requires_grad_(False)
