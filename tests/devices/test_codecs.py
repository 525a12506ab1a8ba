import numpy as np
import pytest

from hil_devices.codecs import TAU, GammaTable, grey_to_planes, plane_weights, quantise_grey
from hil_devices.errors import InputError

STEP = TAU / 256


def test_linear_table_matches_vectors_worked_by_hand():
    golden = {
        0: 0,
        0.49: 0,
        0.5: 1,
        1.49: 1,
        64: 64,
        128: 128,
        255.49: 255,
        255.5: 0,
        256: 0,
        -0.51: 255,
        -64: 192,
    }
    assert GammaTable.linear().encode(np.array(list(golden)) * STEP).tolist() == list(golden.values())


def test_curved_table_matches_the_inverse_of_its_law():
    # code = 256 (φ / 2.2π)^(1/1.3): 81.90, 139.59 and 190.68; a full turn is passed at 237.9.
    table = GammaTable(2.2 * np.pi * (np.arange(256) / 256) ** 1.3)
    assert table.encode([np.pi / 2, np.pi, 1.5 * np.pi, TAU - 0.03, TAU - 0.01]).tolist() == [
        82,
        140,
        191,
        237,
        0,
    ]


@pytest.mark.parametrize(
    ("bits", "dtype"), [(8, np.uint8), (10, np.uint16), (12, np.uint16), (16, np.uint16)]
)
def test_every_level_survives_the_round_trip(bits, dtype):
    table, codes = GammaTable.linear(bits), np.arange(2**bits, dtype=dtype)
    for turns in (-1, 0, 3):
        again = table.encode(table.decode(codes) + turns * TAU)
        assert again.dtype == dtype
        assert np.array_equal(again, codes)


def test_a_falling_table_is_followed():
    assert GammaTable(-np.arange(256) * STEP).encode([np.pi / 2]).tolist() == [192]


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("stroke_pi", [1.6, -1.6, 4.5, -4.5])
def test_any_stroke_gives_the_nearest_phase_in_its_first_turn(bits, stroke_pi):
    phase = stroke_pi * np.pi * (np.arange(2**bits) / 2**bits) ** 1.6
    wanted = np.linspace(-7, 7, 15)
    errors = np.abs((phase[np.abs(phase) < TAU] - wanted[:, None] + np.pi) % TAU - np.pi)
    chosen = errors[np.arange(len(wanted)), GammaTable(phase).encode(wanted)]
    assert chosen == pytest.approx(errors.min(axis=1), abs=TAU / 2**16)


def test_planes_match_vectors_worked_by_hand():
    grey = np.array([[0, 1, 5, 6, 7]], np.uint8)
    assert grey_to_planes(grey, 8)[:, 0].tolist() == [[0, 1, 1, 0, 1], [0, 0, 0, 1, 1], [0, 0, 1, 1, 1]]
    assert plane_weights(8).tolist() == [1, 2, 4]
    assert grey_to_planes(grey, 8, "equal")[:, 0, 2].tolist() == [1, 1, 1, 1, 1, 0, 0]


def test_greys_round_to_the_nearest_level():
    assert quantise_grey(np.array([0, 18, 19, 127, 128, 236, 237, 255], np.uint8), 8).tolist() == [
        0,
        0,
        1,
        3,
        4,
        6,
        7,
        7,
    ]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: GammaTable(np.zeros(100)), "256, 1024, 4096 or 65536"),
        (lambda: GammaTable.linear().encode([np.nan]), "NaN"),
        (lambda: plane_weights(6), "6 grey levels"),
        (lambda: grey_to_planes(np.array([[8]]), 8), "0 to 7"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(InputError, match=words):
        call()
