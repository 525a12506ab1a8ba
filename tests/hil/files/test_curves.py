"""Phase curves: their units, their greys, and whether a panel could have them."""

import numpy as np
import pytest

import hil

GREYS = np.arange(256)
PHASE = 6.865 * (GREYS / 255) ** 1.3


@pytest.fixture
def saved(tmp_path):
    def save(header, *columns, name="curve.csv", delimiter=","):
        np.savetxt(
            tmp_path / name, np.c_[columns], "%.7g", delimiter, header=header, comments="", encoding="utf-8"
        )
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("header", "radians"),
    [
        ("Grey,Phase (rad; 0-2pi)", 1),
        ("Grey,Phase (rad, 0 to 2π)", 1),
        ("Grey,Phase at 25°C (rad)", 1),
        ("Grey,Phase at 10 deg incidence in radians", 1),
        ("Grey,Phase (rad) mod 2pi", 1),
        ("Grey,phase_rad_532nm", 1),
        ("# phase response, stroke 2.2 pi\nGrey,Retardance (rad)", 1),
        ("# phase in degrees is in the other file\nGrey,Shift [rad]", 1),
        ("# Phase in rad", 1),
        ("Grey,Phase\n,(radians)", 1),
        ("Grey,Phase (deg; 2pi = 360)", np.pi / 180),
        ("Grey,Phase (gradient method) [°]", np.pi / 180),
        ("Grey,Phase (units of π)", np.pi),
        ("Grey,Phase (rad/π)", np.pi),
        ("Grey,Phase / (2 pi)", 2 * np.pi),
        ("Grey,Retardance (waves)", 2 * np.pi),
        ("Grey,phase_633nm_rad", 1),
        ("Grey,Phase 633nm rad", 1),
        ("Grey,Phase at 633 nm rad", 1),
        ("Grey,phase_rad_unwrapped", 1),
        ("Grey,Phase (rad at 633 nm)", 1),
        ("Grey,Phase (rad.)", 1),
        ("Grey,phaseRad", 1),
        ("Grey,Phase (rad 0-2pi)", 1),
        ("Grey,Phase at λ = 633 nm (rad)", 1),
        ("Grey,Phase [-pi; pi] (rad)", 1),
        ("Grey,Phase (deg.)", np.pi / 180),
        ("Grey,Phase/π (rad)", np.pi),
        ("Grey,Phase (rad) / pi", np.pi),
        ("Grey,phase_pi_633nm", np.pi),
        ("Grey,Phase (pi; 0-2)", np.pi),
        ("Grey,Phase (2π rad)", 2 * np.pi),
    ],
)
def test_the_unit_comes_from_where_a_unit_is_written(saved, header, radians):
    assert hil.read_gamma(saved(header, GREYS, PHASE / radians)) == pytest.approx(PHASE, abs=1e-5)


def test_names_with_units_among_spaces(saved):
    assert hil.read_gamma(saved("# Phase (rad) Grey", PHASE, GREYS, delimiter=" ")) == pytest.approx(PHASE)


INTERVALS = [
    "(0-2pi)", "(-pi, pi]", "[-pi, pi]", "[pi, -pi]", "0 to 2pi", "0 to 2 pi", "wrapped to 2pi", "[0, 2pi)",
    "(0;2pi)", "[0, 2pi]", "(0..2*pi)", "0_2pi", "(±π)", "(0 <= x < 2pi)", "2pi wrapped", "(0 to 2 pi rad)",
    "(0-2.2*pi)", "between 0 and 2pi",
]  # fmt: skip


@pytest.mark.parametrize("words", [*INTERVALS, "at 25 deg", "(gradient)", "(rad) (deg)", "(deg) / pi"])
def test_other_words_are_no_unit(saved, words):
    with pytest.raises(hil.InputError, match=r"no unit.*gamma_kind"):
        hil.read_gamma(saved(f'Grey,"Phase {words}"', GREYS, PHASE))


@pytest.mark.parametrize(("header", "radians"), [("Phase (rad)", 1), ("Phase (deg)", np.pi / 180)])
@pytest.mark.parametrize("form", [".4f", ".6g"])
def test_one_column_with_decimal_commas(tmp_path, header, radians, form):
    text = "\n".join([header, *(format(value, form) for value in PHASE / radians)])
    (tmp_path / "a.csv").write_text(text.replace(".", ","))
    assert hil.read_gamma(tmp_path / "a.csv") == pytest.approx(PHASE, abs=1e-4)


def test_two_columns_of_whole_numbers_are_not_one_of_decimals(saved):
    path = saved("", GREYS, np.degrees(PHASE).round())
    assert hil.read_gamma(path, "phase-deg") == pytest.approx(PHASE, abs=0.01)


@pytest.mark.parametrize(("first", "last"), [(10, 250), (100, 160)])
def test_a_gap_is_named(saved, first, last):
    kept = np.delete(GREYS, slice(first, last + 1))
    with pytest.raises(hil.InputError, match=f"gap: greys {first} to {last} are missing"):
        hil.read_gamma(saved("Grey,Phase (rad)", kept, PHASE[kept]))


def test_an_evenly_coarse_table_is_interpolated(saved):
    path = saved("Grey,Phase (rad)", GREYS[::51], GREYS[::51] / 15)  # over π in each step
    assert hil.read_gamma(path) == pytest.approx(GREYS / 15, abs=1e-5)


@pytest.mark.parametrize(
    "greys", [[0, 5, 10, 15, 20, 30, 40, 50, 60, 80, 100, 130, 160, 200, 255], [0, 85, 170, 255]]
)
def test_a_sparse_table_is_interpolated(saved, greys):
    path = saved("Grey,Phase (rad)", greys, np.array(greys) / 40)
    assert hil.read_gamma(path) == pytest.approx(GREYS / 40, abs=1e-5)


def test_a_wide_step_in_a_rising_table_is_no_wrap(saved):
    greys, phase = [0, 85, 170, 255], [0, 3.5, 5.3, 6.2]
    assert hil.read_gamma(saved("Grey,Phase (rad)", greys, phase))[greys] == pytest.approx(phase)


def test_noise_is_no_turning_back(saved):
    for phase in PHASE + np.random.default_rng(0).normal(0, 0.2, (20, 256)):
        assert hil.read_gamma(saved("Grey,Phase (rad)", GREYS, phase)) == pytest.approx(phase, abs=1e-5)


@pytest.mark.parametrize("name", ["a.lut", "a.txt"])
def test_greys_in_the_second_column_are_named_as_the_layout(saved, name):
    path = saved("", (GREYS[::2] * 1.2).round(), GREYS[::2], name=name, delimiter="\t")
    with pytest.raises(hil.InputError, match=r"greys in the second column.*layout"):
        hil.read_gamma(path)


@pytest.mark.parametrize("stroke_pi", [0.3, 0.8, 1.8, -2.2, 4.5, 6])
def test_real_strokes_are_accepted_rising_or_falling(saved, stroke_pi):
    phase = PHASE * stroke_pi * np.pi / PHASE[-1]
    assert hil.read_gamma(saved("Grey,Phase (rad)", GREYS, phase)) == pytest.approx(phase, abs=1e-5)


@pytest.mark.parametrize(("codes", "step"), [(4096, 1), (65536, 257)])
def test_a_deep_panel_has_a_phase_for_every_code(saved, codes, step):
    greys = np.arange(codes)
    phase = -7 * (greys / codes) ** 1.3
    path = saved("Grey,Phase (rad)", greys[::step], phase[::step])
    assert hil.read_gamma(path) == pytest.approx(phase, abs=1e-3)


NOISE = np.random.default_rng(0).normal(0, 0.2, 256)
IMPOSSIBLE = {
    "noise alone": (NOISE, "turned back"),
    "folded and noisy": (np.arccos(np.cos(PHASE)) + NOISE, "turned back"),
    "0.1 rad": (PHASE * 0.1 / PHASE[-1], "spans 0.1 rad"),
    "400 rad": (PHASE * 400 / PHASE[-1], "spans 400 rad"),
    "a turn a grey": (PHASE + 2 * np.pi * GREYS, "stroke is between"),
    "folded": (np.arccos(np.cos(PHASE)), "turned back"),
    "a typing error": (np.where(GREYS == 90, 10 * PHASE, PHASE), "turned back by 16 rad at grey 91"),
    "a step": (PHASE + 2 * (GREYS > 99), "jumps by 2 rad between greys 99 and 100"),
}


@pytest.mark.parametrize(("phase", "message"), IMPOSSIBLE.values(), ids=IMPOSSIBLE)
def test_a_bench_refuses_a_curve_that_no_panel_has(saved, phase, message):
    overrides = {"devices.slm.setup.gamma_table": saved("Grey,Phase (rad)", GREYS, phase)}
    with pytest.raises(hil.InputError, match=message), hil.open_bench("fibre-small", overrides=overrides):
        pass


def test_a_bench_chooses_among_curves(saved):
    path = saved("Grey,532 (rad),633 (rad)", GREYS, PHASE, 0.8 * PHASE)
    overrides = {"devices.slm.setup.gamma_table": path}
    with pytest.raises(hil.InputError, match="gamma_key"), hil.open_bench("fibre-small", overrides=overrides):
        pass
    with hil.open_bench(
        "fibre-small", overrides=overrides | {"devices.slm.setup.gamma_key": "633 (rad)"}
    ) as bench:
        assert bench.gamma["slm"].phase_rad == pytest.approx(0.8 * PHASE, abs=1e-5)
