"""Training from a bench file, the files that it writes, and the input that it refuses."""

import struct

import cv2
import numpy as np
import pytest
from safetensors.numpy import load_file

import hil
from hil.runs.train_masks import train_d2nn
from hil.scenarios import find_scenario

QUICK = {"epochs": 2, "train_images": 500, "test_images": 100}


def train(folder, progress=None, **changes):
    file = hil.load_bench("d2nn-small")
    return train_d2nn(
        file, find_scenario("classify").options_for(file, QUICK | changes), folder, progress=progress
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("masks")
    train(path)
    return path


def test_the_pictures_hold_the_radians_as_codes_in_the_middle_of_the_panel(folder):
    radians = load_file(folder / "masks.safetensors")
    for layer in (0, 1):
        panel = cv2.imread(str(folder / f"slm{layer + 1}.png"), cv2.IMREAD_UNCHANGED)
        assert (panel.shape, panel.dtype) == ((240, 320), np.uint8)
        error = np.angle(
            np.exp(1j * (panel[72:168, 112:208] * (2 * np.pi / 256) - radians[f"phase_rad.{layer}"]))
        )
        assert np.abs(error).max() < 1.02 * np.pi / 256


def test_interrupted_training_resumes_to_the_same_masks(folder, tmp_path):
    def interrupt(label, done, total):
        if done == total - 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, interrupt)
    steps = []
    train(tmp_path, lambda label, done, total: steps.append(done))
    assert steps[0] > 1
    assert (tmp_path / "slm1.png").read_bytes() == (folder / "slm1.png").read_bytes()


def test_finished_masks_are_never_overwritten(folder):
    with pytest.raises(hil.InputError, match="never overwritten"):
        train(folder)


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("optics.gap2.length_m=0.06", "gaps_m"),
        ("wavelength_m=532e-9", "wavelength_m"),
        ("devices.slm2.pitch_m=9.2e-6", "slm_pitches_m"),
        ("scenarios.classify.image_px=60", "image_px"),
        ("scenarios.classify.differential=true", "differential"),
    ],
)
def test_masks_for_another_geometry_are_refused_before_any_frame(folder, setting, named):
    with hil.open_bench("d2nn-small", overrides=[setting]) as bench:
        with pytest.raises(hil.InputError, match=f"another bench: .*{named}"):
            bench.run("classify", masks=folder / "masks.safetensors")
        assert bench.acquirer.frames == 0


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"mask_px": 400}, "mask_px: 400 does not fit on slm1"),
        ({"region_px": 12}, "region_px = 12"),
        ({"levels": 7}, "7 grey levels"),
        ({"image_side": 64}, "image_px: must be at least"),
    ],
)
def test_impossible_options_are_named(tmp_path, changes, named):
    with pytest.raises(hil.InputError, match=named):
        train(tmp_path, **changes)


@pytest.mark.parametrize(
    ("pixels", "labels", "named"), [(19 * 784, 20, "truncated|cut short"), (20 * 784, 19, "do not match")]
)
def test_broken_idx_files_are_named(tmp_path, pixels, labels, named):
    for split in ("train", "t10k"):
        (tmp_path / f"{split}-images-idx3-ubyte").write_bytes(
            struct.pack(">4I", 0x803, 20, 28, 28) + bytes(pixels)
        )
        (tmp_path / f"{split}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2I", 0x801, labels) + bytes(labels)
        )
    with pytest.raises(hil.InputError, match=named):
        hil.run("classify", "d2nn-small", data=tmp_path)


def test_a_fibre_bench_is_refused():
    with pytest.raises(hil.InputError, match="needs a DMD, SLMs and a camera"):
        hil.run("classify", "fibre-small")
