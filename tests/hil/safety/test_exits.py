"""The laser ends dark however the process that lit it ends. Each run is a process of its own."""

import os
import select
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import pytest

from hil.runs.opening import open_bench
from hil_devices.errors import SafetyError

pytestmark = pytest.mark.wire

RUN = """
import signal, sys, time
from hil import open_bench

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
with open_bench(sys.argv[1], "hardware", allow_emission=True) as bench:
    bench.lighting.on()
    try:
        print("lit", flush=True)
        if sys.stdin.readline():
            raise RuntimeError("a bug in a scenario")
    except KeyboardInterrupt:
        print("caught", flush=True)
        sys.stdin.readline()
        raise
"""


@contextmanager
def lit(lab):
    command = [sys.executable, "-c", RUN, lab.path]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, encoding="utf-8", start_new_session=True, **pipes) as run:
        try:
            assert run.stdout.readline() == "lit\n", run.stderr.read()
            assert lab.laser.emitting and lab.shutter.is_open
            yield run
        finally:
            run.kill()


def is_dark(lab):
    return not lab.laser.emitting and not lab.shutter.is_open


def test_dark_after_an_exception(lights):
    with lit(lights) as run:
        assert "a bug in a scenario" in run.communicate("go\n", timeout=60)[1]
    assert is_dark(lights)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGTSTP])
def test_dark_on_a_signal_before_anything_catches_it(lights, number):
    with lit(lights) as run:
        os.killpg(run.pid, number)
        assert select.select([run.stdout], [], [], 30)[0] and run.stdout.readline() == "caught\n"
        assert is_dark(lights)
        assert "KeyboardInterrupt" in run.communicate("go\n", timeout=60)[1]


def test_a_killed_run_is_darkened_by_its_watchdog_and_frees_the_bench(lights):
    with lit(lights) as run:
        with pytest.raises(SafetyError, match="in use by another run"), open_bench(lights.path, "hardware"):
            pass
        assert lights.laser.emitting
        os.killpg(run.pid, signal.SIGKILL)
        deadline = time.monotonic() + 60
        while not is_dark(lights):
            assert time.monotonic() < deadline
            time.sleep(0.01)
    with open_bench(lights.path, "hardware") as bench:
        assert "Cobolt" in bench.laser.identify()


def test_a_laser_that_will_not_go_dark_is_shouted_about_and_left_to_the_watchdog(lights):
    instrument = lights.instruments["laser"]
    answer, connections = instrument.answer, []

    def deaf_on_one_connection(line):
        connections.append(threading.current_thread())
        return "OK" if line == "l0" and connections[-1] is connections[0] else answer(line)

    with (
        pytest.raises(SafetyError, match="THE LIGHT MAY STILL BE ON: check laser"),
        open_bench(
            lights.path, "hardware", allow_emission=True, overrides={"devices.laser.driver.timeout_s": 1}
        ) as bench,
    ):
        bench.lighting.on()
        instrument.answer = deaf_on_one_connection
    assert is_dark(lights)
