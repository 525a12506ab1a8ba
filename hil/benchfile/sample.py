"""What the safety ceiling protects."""

from hil.benchfile.tables import BenchFile
from hil_sim.layout.parts import Medium, Screen


def transmission_to_sample(file: BenchFile) -> float:
    """The most of the laser's power that can reach the sample.

    Unless the file names it, the sample is whichever panel, fibre or screen gets the most light, or with no
    panel the laser's own aperture. So a new fibre or screen can only lower the ceiling.
    """
    if file.safety.sample:
        return file.layout.transmission(file.safety.sample)
    panels = file.names("slm") + file.names("dmd")
    media = [name for name, part in file.parts.items() if isinstance(part, Medium | Screen)]
    return max(map(file.layout.transmission, panels + media)) if panels else 1.0
