import inspect

import pytest

nidaqmx = pytest.importorskip("nidaqmx")


def test_the_stand_in_takes_only_what_the_library_does():
    from hil_sim.emulation.wire.daq import BoardTask

    task = nidaqmx.task
    real = {
        "read": task.Task,
        "start": task.Task,
        "stop": task.Task,
        "cfg_samp_clk_timing": task.Timing,
        "cfg_dig_edge_start_trig": task.triggering.StartTrigger,
        "add_ai_voltage_chan": task.collections.AIChannelCollection,
    }
    for method, owner in real.items():
        ours, theirs = (inspect.signature(getattr(each, method)).parameters for each in (BoardTask, owner))
        assert list(ours)[:2] == list(theirs)[:2] and ours.keys() <= theirs.keys()
    assert task.triggering.StartTrigger.retriggerable.fset and task.InStream.input_buf_size.fdel
    assert task.Timing.samp_clk_rate.fget and nidaqmx.system.Device.product_type.fget


@pytest.mark.wire
def test_an_exposure_is_whole_samples_at_the_rate_that_the_board_really_has(emulator, connect, drive):
    photodiode = drive(connect(emulator("photodiode", sample_rate_hz=3e6), "nidaqmx"))
    assert photodiode.set_exposure(1e-5) == pytest.approx(30 * 33 / 100e6)
