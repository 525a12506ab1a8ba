"""`spots`: make foci in a far field, and measure how even and how bright they are on new frames."""

import numpy as np

from hil.bench.bench import Bench
from hil.benchfile.scenarios.far_field import SpotsOptions
from hil.procedures.far_field.field import FarField
from hil.procedures.far_field.spots import make_spots, spot_array
from hil.results.outcome import Curves, Exhibit, Images, Outcome

_FRAMES = 4


def spots(bench: Bench, options: SpotsOptions) -> Outcome:
    places = options.places_px or spot_array(bench, options.array, options.pitch_px)
    made = make_spots(bench, places, options.powers or 1.0, options.depths_m or 0.0, options.feedback)
    field = FarField(bench)
    frames = field.frames(made.pattern, _FRAMES)
    frame = frames.mean(axis=0)
    powers, spread = made.powers_in(frame), made.spread_in(frame)
    efficiency = powers.sum() / bench.view().exposure_s / field.flat_counts_per_s()
    spreads = [*made.spreads, made.spread_in(frames[0])]
    exhibits: list[Exhibit] = [
        Images("The spots", [("camera", frame), ("codes", made.pattern.codes)]),
        Curves(
            "Feedback", np.arange(len(spreads)), {"spread": spreads}, "corrections", "spread in one frame"
        ),
    ]
    unseen = len(made.powers) - len(powers)
    notes = [f"{unseen} spots are at other depths. They rest on the model, and are in neither score."]
    return Outcome(
        {"spread": spread, "efficiency": efficiency},
        exhibits,
        {"codes": made.pattern.codes, "places_px": made.places_px, "measured_powers": powers},
        notes if unseen else [],
    )
