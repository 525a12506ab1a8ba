"""`health`: does each device answer?"""

from devices.settings import Settings
from hil.bench import Bench
from hil.outcome import Outcome, Table
from hil.scenarios import scenario


@scenario()
def health(bench: Bench, options: Settings) -> Outcome:
    answers: list[list[str | float]] = [[name, device.identify()] for name, device in bench.devices.items()]
    return Outcome({"devices": len(answers)}, [Table("Devices", ["device", "answer"], answers)])
