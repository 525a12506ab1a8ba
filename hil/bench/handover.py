"""What a measuring step leaves behind besides its facts, for a replay that leaves the step out.

The commands that follow a step depend on it: a pattern that is up is not sent again, a dark frame that is
known is not taken again, and the sentinel looks after a fixed number of frames. Records store this under
the names of its fields, so renaming one needs a migration.
"""

from dataclasses import replace
from typing import Self

from pydantic import BaseModel, ConfigDict

from hil.bench.bench import Bench
from hil.bench.darkness import Darkness
from hil.bench.guards.diagnosis import Watch
from hil.bench.state import Showing
from hil.bench.views import View


class Handover(BaseModel):
    """The devices' settings are not here, because the record's commands hold them."""

    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True, defer_build=True)

    frames: int
    """How many the bench had taken."""
    showing: dict[str, Showing]
    left_dark: list[str]
    laser_is_warm: bool
    darks: list[tuple[str, View, Darkness]]
    noisy_cameras: list[str]
    watch: Watch | None
    checked_at_frame: int

    @classmethod
    def of(cls, bench: Bench) -> Self:
        watch = bench.sentinel.watching
        return cls(
            frames=bench.acquirer.frames,
            showing=dict(bench.state.showing),
            left_dark=sorted(bench.state.left_dark),
            laser_is_warm=bench.lighting.is_warm,
            darks=[(camera, view, dark) for (camera, view), dark in bench.snapshots.darks.items()],
            noisy_cameras=sorted(bench.acquirer.transport.noisy),
            watch=watch
            and replace(watch, flat_frames=dict(watch.flat_frames), settings=[]),  # a check changes it
            checked_at_frame=bench.sentinel.checked_at,
        )

    def apply_to(self, bench: Bench) -> None:
        """Make a bench believe all this, after its devices have had their settings. No command is sent."""
        bench.acquirer.frames, bench.acquirer.transport.noisy = self.frames, set(self.noisy_cameras)
        bench.state.showing, bench.state.left_dark = dict(self.showing), set(self.left_dark)
        if self.laser_is_warm:
            bench.lighting.take_as_warm()
        bench.snapshots.darks = {(camera, view): dark for camera, view, dark in self.darks}
        watch = self.watch and replace(self.watch, settings=[*bench.state.settings.values()])
        bench.sentinel.watching, bench.sentinel.checked_at = watch, self.checked_at_frame
