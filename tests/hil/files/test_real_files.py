"""Public files from other people's benches, against readings worked out apart from this code."""

import pytest
from pytest import approx

from hil.files.describe import describe
from hil_devices.errors import InputError

READINGS = [
    ("meadowlark_8bit_tab.lut", None, {"drive_code_at_grey": {"0": 98, "128": 126, "255": 255}}),
    ("meadowlark_12bit_space.lut", None, {"drive_code_at_grey": {"0": 1131, "128": 1618, "255": 4095}}),
    (
        "holoeye_phase_vs_grey.txt",
        None,
        {"phase_pi_at_grey": {"0": 0.007444, "128": 1.01016, "255": 1.987881}, "decreasing_steps": 1},
    ),
    ("grey_vs_power_uW.csv", None, {"grey_at_phase": approx({"1pi": 155, "2pi": 185, "3pi": 201}, abs=1)}),
    # The same panel as above, so the same greys, although crosstalk makes the peaks unequal.
    ("grey_vs_power_8px.csv", None, {"grey_at_phase": approx({"1pi": 155, "2pi": 185, "3pi": 201}, abs=1)}),
    ("grey_vs_power_4px.csv", None, {"grey_at_phase": approx({"1pi": 155, "2pi": 185, "3pi": 201}, abs=3)}),
    ("zero_order_vs_grey.npy", None, {"grey_at_phase": approx({"1pi": 95, "2pi": 183}, abs=1)}),
    (
        "thorlabs_opm_log.csv",
        None,
        {"samples": 223, "mean_w": approx(7.03967e-4), "negative_samples": 46, "wavelength_m": 505e-9},
    ),
    ("matlab_v73_types.mat", "data.arr_two_three", {"values": [[1, 2], [3, 4], [5, 6]]}),
    ("matlab_v73_types.mat", "data.complex_", {"sum": [2, 3]}),
    ("stack_12bit_in_16.tif", None, {"shape": [8, 64, 64], "sum": 6691712, "bits": 12}),
    ("camera_recording_zero_frames.hdf5", None, {"shape": [0, 1088, 1456], "dtype": "int16", "sum": 0}),
    ("../fibre/TM_modes_5.0.npz", None, {"frobenius_norm": approx(0.0214613, rel=1e-5)}),
    (
        "../camera",
        None,
        {"gain_counts_per_e": approx(0.0184, rel=0.005), "quantum_efficiency": approx(0.63, abs=0.005)},
    ),
]


@pytest.mark.parametrize(("name", "key", "expected"), READINGS, ids=[reading[0] for reading in READINGS])
def test_reading(real_data, name, key, expected):
    facts = describe(real_data / "files" / name, key=key)
    assert {fact: facts[fact] for fact in expected} == expected


def test_a_file_of_four_matrices_asks_which(real_data):
    path = real_data / "files" / "tm_55mode_v5.mat"
    with pytest.raises(InputError, match="choose a key from matrix_bob, "):
        describe(path)
    assert describe(path, key="matrix_bob")["first_row_starts"][1] == approx([-0.0273953, 0.094538], rel=1e-5)
