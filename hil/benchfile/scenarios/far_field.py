"""The options of the scenarios that run on a far-field bench."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from hil_devices.settings import Count, Number, Positive, Settings, Whole

MAX_SPOTS = 10_000
FEEDBACK_FRAMES = 6


class SpotsOptions(Settings):
    array: tuple[Count, Count] = (10, 10)
    """Rows and columns of spots, which are put beside the zero order."""
    pitch_px: Positive | None = None
    """Camera pixels between them. By default 4.5 radii of a focus, or what there is room for."""
    places_px: tuple[tuple[Number, Number], ...] = ()
    """In place of an array: each spot's row and column, in camera pixels from the zero order."""
    powers: tuple[Positive, ...] = ()
    """Each spot's power against the others. By default they are equal."""
    depths_m: tuple[Number, ...] = ()
    """Each spot's distance beyond the camera. Only those at 0 are corrected and scored."""
    feedback: Annotated[Whole, Field(le=FEEDBACK_FRAMES)] = FEEDBACK_FRAMES
    """Frames of camera feedback."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.places_px and (self.pitch_px or "array" in self.model_fields_set):
            raise ValueError("give places_px, or an array and its pitch_px, but not both")
        count = len(self.places_px) or self.array[0] * self.array[1]
        if count > MAX_SPOTS:
            raise ValueError(f"there are {count:,} spots, and the most is {MAX_SPOTS:,}")
        for name, values in (("powers", self.powers), ("depths_m", self.depths_m)):
            if values and len(values) != count:
                raise ValueError(f"{name} has {len(values)} values for {count} spots")
        if (self.depths_m.count(0) if self.depths_m else count) < 2:
            raise ValueError("a spread needs at least two spots at a depth of 0, where the camera is")
        return self
