import cv2
import numpy as np
import pytest

import hil

PHASE = np.add.outer(np.linspace(0, 2, 192), np.linspace(0, 2, 256) ** 2)


def test_colour_channels_are_never_mixed(tmp_path):
    high, low = np.divmod((PHASE / (2 * np.pi) * 2**16).astype(int), 256)
    cv2.imwrite(str(tmp_path / "two.png"), np.dstack([0 * high, low, high]).astype(np.uint8))
    with pytest.raises(hil.InputError, match="unequal red, green and blue channels"):
        hil.read_flatness(tmp_path / "two.png")
    cv2.imwrite(str(tmp_path / "grey.bmp"), np.dstack([high] * 3).astype(np.uint8))
    assert hil.read_flatness(tmp_path / "grey.bmp") == pytest.approx(PHASE, abs=2 * np.pi / 256)


def test_a_bench_chooses_among_arrays(tmp_path):
    np.savez(path := tmp_path / "a.npz", amplitude=np.ones_like(PHASE), phase=PHASE)

    def opened(table, **key):
        given = {f"devices.slm.{table}.{name}": value for name, value in {"flatness": path, **key}.items()}
        return hil.open_bench("fibre-small", overrides=given)

    def frame(**key):
        with opened("emulator", **key) as bench:
            return bench.snap([bench.phase_pattern(np.zeros((8, 8)))]).pixels

    for table in ("setup", "emulator"):
        with pytest.raises(hil.InputError, match=r"amplitude, phase.*flatness_key"), opened(table):
            pass
    with opened("setup", flatness_key="phase") as bench:
        np.testing.assert_array_equal(bench.flatness_rad["slm"], PHASE)
    assert (frame(flatness_key="phase") != frame(flatness_key="amplitude")).any()


def test_an_array_in_another_unit_is_converted_or_refused(tmp_path):
    np.savez(
        path := tmp_path / "a.npz", phase_deg=np.degrees(PHASE), phase=np.degrees(PHASE), map=PHASE // 0.025
    )
    np.testing.assert_allclose(hil.read_flatness(path, key="phase_deg"), PHASE)
    for key, message in [("phase", "spans 55 waves"), ("map", "grey levels")]:
        with pytest.raises(hil.InputError, match=message):
            hil.read_flatness(path, key=key)
