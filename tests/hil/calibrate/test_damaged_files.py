import json
from functools import cache

import pytest

import hil


@cache
def stored(preset):
    return hil.run("calibrate", preset).outcome.files["calibration.json"]


@pytest.mark.parametrize(
    ("preset", "key"),
    [("fibre-small", "sentinel"), ("fibre-small", "phase_rad")]
    + [("d2nn-small", key) for key in ("windows", "panels", "gaps_m")],
)
def test_a_calibration_with_a_list_cut_short_is_called_damaged(tmp_path, preset, key):
    table = json.loads(stored(preset))
    del table[key][-3 if key == "sentinel" else -1 :]
    (path := tmp_path / "calibration.json").write_text(json.dumps(table), encoding="utf-8")
    with pytest.raises(hil.InputError, match=r"(?s)calibration\.json.*damaged"):
        hil.run("calibrate", preset, overrides={"calibration.file": path})
