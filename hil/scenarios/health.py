"""`health`: does each device answer, and does each do to the light what the bench file says?"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from hil.bench.bench import Bench
from hil.procedures.health import dark
from hil.procedures.health.lit import LitChecks
from hil.procedures.health.not_made import NotMade
from hil.results.outcome import Exhibit, Images, Outcome, Table
from hil_devices.errors import BenchError, DeviceError, MeterCheckError, SafetyError
from hil_devices.settings import Settings


class Checklist:
    def __init__(self) -> None:
        self.passed: dict[str, bool] = {}
        self.findings: dict[str, str] = {}
        """Of every check, made or not."""

    def run(self, name: str, check: Callable[[], str]) -> bool:
        """False if the check fails."""
        try:
            self.findings[name], self.passed[name] = check(), True
        except NotMade as reason:
            self.findings[name] = str(reason)
        except BenchError as error:
            self.fail(name, error)
        return self.passed.get(name, True)

    def verdict(self, name: str) -> str:
        return {True: "ok", False: "FAILED", None: "not made"}[self.passed.get(name)]

    def fail(self, name: str, error: BenchError) -> None:
        self.findings[name], self.passed[name] = str(error), False

    def failed(self) -> list[str]:
        return [name for name, passed in self.passed.items() if not passed]


def health(bench: Bench, options: Settings) -> Outcome:
    checks, exhibits = Checklist(), list[Exhibit]()
    answering = [
        name for name in bench.devices if checks.run(f"{name}_answers", partial(dark.answers, bench, name))
    ]
    notes = [
        f"{name} answered: {checks.findings[f'{name}_answers']}"
        for name in answering
        if f"{name}_answers" in checks.passed
    ]
    # Without its laser or a shutter, the bench cannot be known to be dark.
    if {*bench.names("laser"), *bench.names("shutter")} <= {*answering}:
        for name in answering:
            if check := dark.CHECKS.get(bench.file.devices[name].kind):
                checks.run(f"{name}_in_the_dark", partial(check, bench, name))
    obstacle = "fix the failures first" if checks.failed() else _refusal_to_emit(bench, checks)
    if not checks.failed() and not obstacle:
        exhibits += _with_light(bench, checks)
    notes += [
        f"Not made: {name}: {why}" for name, why in checks.findings.items() if name not in checks.passed
    ]
    notes += [f"FAILED {name}: {checks.findings[name]}" for name in checks.failed()]
    if obstacle:
        notes.append(f"The checks with light were not run: {obstacle}.")
    if checks.failed():
        bench.sentinel.forget()
    rows: list[list[str | float]] = [
        [name, checks.verdict(name), finding] for name, finding in checks.findings.items()
    ]
    table = Table("Checks", ["check", "verdict", "finding"], rows)
    return Outcome({"failed_checks": len(checks.failed()), **checks.passed}, [table, *exhibits], notes=notes)


def _refusal_to_emit(bench: Bench, checks: Checklist) -> str | None:
    """Why light is not allowed, if it is not. A bench that misbehaves as it is lit fails a check instead."""
    try:
        with bench.lighting.about_to_open():
            bench.laser.set_emission(True)
    except MeterCheckError as error:
        meters = [name for name in bench.names("meter") if str(error).startswith(name)]
        checks.fail(f"{max(meters, key=len)}_sees_light" if meters else f"{bench.laser.name}_emits", error)
    except SafetyError as error:
        return str(error)
    except DeviceError:
        pass  # the first check with light meets it again, and reports it
    return None


def _with_light(bench: Bench, checks: Checklist) -> list[Exhibit]:
    lit = LitChecks(bench)
    with ExitStack() as views:
        for camera in bench.names("camera"):
            views.enter_context(bench.keeping_view(camera))
        if not all(checks.run(name, check) for name, check in lit):
            bench.lighting.stand_by(laser_off=True)
    return [Images("Random blocks on every panel", lit.pictures)] if lit.pictures else []
