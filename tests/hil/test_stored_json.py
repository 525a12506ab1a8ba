import pytest

import hil
from hil.benchfile.validation import read_json


class Stored(hil.Settings):
    unit: str


def test_a_byte_order_mark_is_skipped(tmp_path):
    (path := tmp_path / "calibration.json").write_text('{"unit": "µm"}', encoding="utf-8-sig")
    assert read_json(Stored, path).unit == "µm"


def test_utf_16_is_refused_with_the_encoding_to_use(tmp_path):
    (path := tmp_path / "calibration.json").write_text('{"unit": "µm"}', encoding="utf-16")
    with pytest.raises(hil.InputError, match=r"calibration\.json .* not a JSON file in UTF-8"):
        read_json(Stored, path)
