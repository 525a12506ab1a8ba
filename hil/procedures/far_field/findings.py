"""What a far field's calibration found, for people and for other software."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from hil.bench.bench import Bench
from hil.bench.facts import Crosstalk, Flicker, Gamma, ModelFit, Unmodulated
from hil.calibrate.far_field.survey import FarFieldSurvey
from hil.procedures.far_field.field import FarField
from hil.results.outcome import Curves, Exhibit, Images, Outcome
from hil_devices.codecs import TAU

_UNKNOWN_SIGN = (
    "One camera's frames are the same if every phase is negated and the camera is turned half round, so the "
    "phase is taken to rise with the code. If it falls, only the spots' depths are reversed. A "
    "setup.gamma_table gives the sign."
)


def wavefront_correction(bench: Bench) -> NDArray[np.uint8]:
    """The phase to add to any pattern, for every pixel of the SLM, with 256 greys to a turn."""
    turns = -FarField(bench).model.beam().angle().numpy() / TAU
    return (np.rint(256 * turns).astype(int) % 256).astype(np.uint8)


def calibration_outcome(bench: Bench) -> Outcome:
    survey, field, require = FarFieldSurvey(bench), FarField(bench), bench.calibration.require
    gamma, correction = require(Gamma, survey.panel), wavefront_correction(bench)
    metrics = {
        "fit_residual": require(ModelFit, survey.camera).residual,
        "exposure_s": bench.view().exposure_s,
        "settle_s": bench.settle_s[survey.panel],
        "stroke_rad": gamma.phase_rad[-1],
        "crosstalk_px": require(Crosstalk, survey.panel).sigma_px,
        "unmodulated": require(Unmodulated, survey.panel).share,
        "zero_order_row_px": field.camera.zero_px[0],
        "zero_order_column_px": field.camera.zero_px[1],
        "far_field_px": field.camera.scale,
        "spot_radius_px": field.spot_px,
    }
    if hertz := require(Flicker, survey.panel).frequency_hz:
        metrics["flicker_hz"] = hertz
    codes, amplitude = np.arange(len(gamma.phase_rad)), field.model.beam().abs().numpy()
    lines: dict[str, ArrayLike] = {"fitted": gamma.phase_rad, "datasheet": codes * TAU / len(codes)}
    exhibits: list[Exhibit] = [
        Images("The beam on the SLM", [("amplitude", amplitude), ("wavefront correction", correction)]),
        Curves("Gamma curve", codes, lines, "code", "phase (rad)"),
    ]
    files: dict[str, str | bytes] = {
        "calibration.json": survey.to_json(),
        "wavefront.png": cv2.imencode(".png", correction)[1].tobytes(),
    }
    return Outcome(metrics, exhibits, {}, [] if gamma.is_sign_measured else [_UNKNOWN_SIGN], files)
