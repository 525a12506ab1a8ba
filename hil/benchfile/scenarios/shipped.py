"""Each shipped scenario's options and default limits. Its steps are in `hil/scenarios`, under its name."""

from hil.benchfile.footprint import has_ideal_spot
from hil.benchfile.scenarios.classify import ClassifyOptions
from hil.benchfile.scenarios.far_field import SpotsOptions
from hil.benchfile.scenarios.link import (
    DriftOptions,
    FocusOptions,
    MatrixOptions,
    ProjectOptions,
    ReconstructOptions,
)
from hil.benchfile.scenarios.schema import Schema
from hil.results.limit import Limit
from hil_devices.settings import Settings

IDEAL_SPOT_ERROR = 0.03
"""How far the measured ideal spot may be off, and so how far above 1 a power ratio may come."""
_LEARNED = {"unbeaten_baselines": Limit(max=0), "baseline": None, "baseline_p_value": None}


def _schema(name: str, options: type[Settings], **metrics: Limit | None) -> Schema:
    return Schema(name, options, metrics)


_SCHEMAS = [
    _schema("health", Settings, failed_checks=Limit(max=0)),
    _schema("calibrate", Settings, exposure_s=None, settle_s=None, stroke_rad=None),
    _schema("tm", MatrixOptions, prediction_correlation=Limit(min=0.98)),
    Schema(
        "focus",
        FocusOptions,
        {
            "power_ratio": Limit(min=0.75),
            "excess_over_ideal": Limit(max=IDEAL_SPOT_ERROR),
            "enhancement": None,
            "enhancement_ratio": Limit(min=0.75),
        },
        unscored=lambda file: (
            ["enhancement_ratio"] if has_ideal_spot(file) else ["power_ratio", "excess_over_ideal"]
        ),
    ),
    _schema(
        "project",
        ProjectOptions,
        correlation=Limit(min=0.98),
        worst_correlation=None,
        efficiency=None,
        plateau_rms=None,
        correlation_with_inverse=None,
        **_LEARNED,
    ),
    _schema("spots", SpotsOptions, spread=Limit(max=0.02), efficiency=None),
    _schema(
        "reconstruct",
        ReconstructOptions,
        correlation=Limit(min=0.99),
        worst_correlation=None,
        gain_over_mean_image=None,
        transfer_correlation=None,
        drawings_correlation=None,
        animation_correlation=None,
        **_LEARNED,
    ),
    _schema(
        "drift",
        DriftOptions,
        refreshed_correlation=Limit(min=0.98),
        fresh_correlation=None,
        stale_correlation=None,
        frame_share=None,
    ),
    _schema(
        "classify",
        ClassifyOptions,
        accuracy=Limit(min=0.8),
        accuracy_loss=Limit(max=0.01),
        ideal_accuracy=None,
        uncalibrated_accuracy=None,
        model_accuracy=None,
        efficiency=None,
        fit_residual=None,
        **_LEARNED,
    ),
]
SHIPPED = {schema.name: schema for schema in _SCHEMAS}
