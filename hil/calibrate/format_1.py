"""The two kinds of `calibration.json` of format 1, and how each becomes the facts of format 2.

Format 1 names no devices, so its figures go to the bench's own, in the order in which light meets them. The
figures themselves are checked afterwards, as those of any file are.
"""

from typing import Literal, Self

from pydantic import JsonValue, model_validator

from hil_devices.settings import Settings

Tables = dict[str, dict[str, object]]
"""For each device, the fields of each fact by the name of its kind."""


class FibreCalibration(Settings):
    format: Literal[1] = 1
    kind: Literal["fibre"] = "fibre"
    geometry: dict[str, JsonValue]
    window: JsonValue
    exposure_s: JsonValue
    settle_s: JsonValue
    core_centre_px: JsonValue
    core_diameter_px: JsonValue
    beam_centre_px: JsonValue
    phase_rad: list[float]
    sentinel: JsonValue

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if len(self.phase_rad) not in (self.geometry.get("slm codes"), self.geometry.get("dmd codes")):
            raise ValueError(
                f"its phase_rad is damaged: it has {len(self.phase_rad)} phases, not one for each code"
            )
        return self

    def tables(self, devices: list[str]) -> Tables:
        panel: dict[str, object] = {
            "Settling": {"wait_s": self.settle_s},
            "PanelFootprint": {"centre_px": self.beam_centre_px},
        }
        if "slm codes" in self.geometry:  # a DMD's table was only ever a placeholder
            panel["Gamma"] = {"phase_rad": self.phase_rad}
        core = self.model_dump(include={"window", "exposure_s"})
        core |= {"centre_px": self.core_centre_px, "diameter_px": self.core_diameter_px}
        return {
            devices[0]: panel,
            devices[-1]: {"CameraFootprint": core, "SentinelFrame": {"counts": self.sentinel}},
        }


class _Response(Settings):
    phase_rad: JsonValue
    flatness_rad: JsonValue
    unmodulated: JsonValue
    unmodulated_rad: JsonValue
    crosstalk_px: JsonValue


class DiffractiveCalibration(Settings):
    format: Literal[1] = 1
    kind: Literal["free space"] = "free space"
    geometry: dict[str, JsonValue]
    gaps_m: JsonValue
    windows: list[JsonValue]
    """Of each SLM, then the camera."""
    panels: list[_Response]
    dmd_leak: JsonValue
    lens_powers: JsonValue
    lens_gaps_m: JsonValue
    residual: JsonValue

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        codes = self.geometry.get("codes")  # one entry for each SLM
        if not isinstance(codes, list) or not len(codes) == len(self.panels) == len(self.windows) - 1:
            raise ValueError("it is damaged: it lacks some of its windows or panels. Calibrate again")
        return self

    def tables(self, devices: list[str]) -> Tables:
        dmd, *slms, camera = devices
        gaps = {"lengths_m": self.gaps_m, "lens_lengths_m": self.lens_gaps_m, "lens_powers": self.lens_powers}
        tables: Tables = {
            dmd: {"Leak": {"amplitude": self.dmd_leak}},
            camera: {"Registration": self.windows[-1], "Gaps": gaps, "ModelFit": {"residual": self.residual}},
        }
        # A file with another number of SLMs is refused later, for its geometry.
        for slm, window, panel in zip(slms, self.windows, self.panels, strict=False):
            tables[slm] = {
                "Registration": window,
                "Gamma": {"phase_rad": panel.phase_rad},
                "Flatness": {"weights_rad": panel.flatness_rad},
                "Unmodulated": {"share": panel.unmodulated, "phase_rad": panel.unmodulated_rad},
                "Crosstalk": {"sigma_px": panel.crosstalk_px},
            }
        return tables


FORMAT_1_KINDS: dict[str, type[FibreCalibration] | type[DiffractiveCalibration]] = {
    "fibre": FibreCalibration,
    "free space": DiffractiveCalibration,
}
