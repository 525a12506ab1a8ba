import numpy as np
import pytest

from hil.files.curves import read_curve, read_gamma
from hil.files.power_log import read_power_log
from hil_devices.errors import InputError

GREYS = np.arange(256)
PHASE = 2.2 * np.pi * (GREYS / 255) ** 1.3


def table(values, header="", greys=GREYS):
    return header + "".join(f"{grey},{value:.9g}\n" for grey, value in zip(greys, values, strict=True))


LOG = """Optical Power Monitor
1.2.3.4
Delimiter Used: , ','

Serialnumber, 42
Wavelength / Responsivity, 532 nm

,,,PM100D 42,
Samples ,Date (MM/dd/yyyy) ,Time of day (hh:mm:ss) ,Power (W),
0, 02/01/2025, 23:59:58.500,1.5E-03
1, 02/01/2025, 23:59:59.750,-2E-06
2, 02/02/2025, 00:00:01.000,1.25E-03
"""

VARIANTS = {
    "clean": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "titles": lambda text: "Bench 2, east table\n2025-02-01\n\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n\n,,\n"),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "no final newline": str.rstrip,
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="file.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize("variant", VARIANTS.values(), ids=VARIANTS)
def test_variants_read_like_the_clean_file(saved, variant):
    curve = saved(variant(table(PHASE / np.pi, "Grey,Phase [pi rad]\n")))
    np.testing.assert_allclose(read_gamma(curve), PHASE, atol=1e-7)
    assert read_curve(saved(variant(table(1000 + 3 * GREYS)), "a.lut")).values[128] == 1384
    log = read_power_log(saved(variant(LOG)))
    assert log.times_s.tolist() == [0, 1.25, 2.5]
    assert log.power_w.tolist() == [1.5e-3, -2e-6, 1.25e-3]
    assert log.wavelength_m == 532e-9


@pytest.mark.parametrize(
    ("name", "per_rad"), [("phase_rad", 1), ("Phase (deg)", 180 / np.pi), ("phase / 2pi", 0.5 / np.pi)]
)
def test_a_wrapped_phase_in_any_unit(saved, name, per_rad):
    path = saved(table(PHASE % (2 * np.pi) * per_rad, f"grey,{name}\n"))
    np.testing.assert_allclose(read_gamma(path), PHASE, atol=1e-6)


@pytest.mark.parametrize("order", [np.sin, np.cos], ids=["first order", "zero order"])
@pytest.mark.parametrize("step", [1, 5])
def test_a_noisy_sweep_gives_the_gamma_curve(saved, order, step):
    power = 3 + 40 * order(PHASE / 2) ** 2 + np.random.default_rng(1).normal(0, 0.1, 256)
    error = read_gamma(saved(table(power[::step], greys=GREYS[::step]))) - PHASE
    assert error.std() < 0.02 and np.abs(error).max() < 0.08  # one code is 0.03 rad


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table(PHASE), "choose a kind"),
        (table(PHASE, "grey,phase\n"), "no unit"),
        (table(PHASE[:200], "grey,phase_rad\n", GREYS[:200]), "truncated"),
        (table(PHASE, "grey,phase_rad\n").replace("\n9,", "\n9,about "), "line 11: 'about"),
        (table(PHASE, "grey,phase_rad\n").replace("\n0,", "\n#REF!,"), "line 2: '#REF!'"),
        (table(GREYS * np.nan, "grey,phase_rad\n").replace("nan", ""), "a value is missing|no values"),
        (table(np.sin(PHASE / 6) ** 2, "grey,power\n"), "π cannot be placed"),
        ("g\0r\0e\0y\0", "UTF-16"),
    ],
    ids=range(8),
)
def test_a_doubtful_curve_gets_a_message(saved, text, message):
    with pytest.raises(InputError, match=rf"file\.csv.*({message})"):
        read_gamma(saved(text))


def test_a_lookup_table_is_never_taken_for_phase(saved):
    with pytest.raises(InputError, match="drive code, which holds no phase"):
        read_gamma(saved(table(GREYS), "a.lut"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LOG[:-5], "truncated"),
        (LOG[:-16], "truncated"),
        (LOG.replace(" (MM/dd/yyyy)", ""), "ambiguous"),
        (LOG.replace("Power (W)", "Power"), "needs a unit"),
        (LOG.replace("02/02", "01/31"), "line 12: the time goes backwards"),
    ],
    ids=range(5),
)
def test_a_doubtful_log_gets_a_message(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_power_log(saved(text))


def test_a_log_follows_its_header(saved):
    assert read_power_log(saved(LOG.replace("MM/dd", "dd/MM"))).times_s[-1] == 30 * 86400 + 2.5
    log = read_power_log(saved("time_min,power_mW\n1,3\n2,-1\n4,3\n"))
    assert log.times_s.tolist() == [0, 60, 180]
    assert log.power_w[0] == 3e-3
    assert log.relative_power().tolist() == [1.5, 0, 1.5]


@pytest.mark.parametrize(
    ("delimiter", "powers"),
    [
        ("\t", ["998", "999", "1,000", "1,001"]),
        ("\t", ["1,200", "1,201", "1,202", "1,203"]),
        (";", ["998", "999", "1,000", "1,001"]),
        (",", ["998", "999", "1,000", "1,001"]),
        ("\t", ["998", "999", "1.000", "1.001"]),
        (";", ["998", "999", "1.000", "1.001"]),
    ],
)
def test_a_mark_that_could_be_for_thousands_is_refused(saved, delimiter, powers):
    rows = [("Time (s)", "Power (uW)"), *((str(time), power) for time, power in enumerate(powers))]
    with pytest.raises(InputError, match=r"line [24]: .*thousands"):
        read_power_log(saved("".join(delimiter.join(row) + "\n" for row in rows)))


@pytest.mark.parametrize(
    "rows", ["0\t0,999\n1\t1,001\n", "0,5\t1,001\n1,5\t1,001\n", "0;1,001\n1;1,001\n", "0,1.001\n1,1.001\n"]
)
def test_three_decimals_are_read_where_the_file_settles_it(saved, rows):
    delimiter = next(mark for mark in "\t;," if mark in rows)
    assert read_power_log(saved(f"Time (s){delimiter}Power (W)\n{rows}")).power_w[1] == 1.001


def test_points_among_semicolons_are_decimals_unless_the_times_raise_doubt(saved):
    header = "Time (s);Power (W)\n"
    assert list(read_power_log(saved(header + "0;1.200\n1;1.201\n")).power_w) == [1.2, 1.201]
    with pytest.raises(InputError, match=r"point in '1\.200'.*thousands"):
        read_power_log(saved(header + "1,125;1.200\n2,125;1.201\n"))
    with pytest.raises(InputError, match=r"point in '1\.000'.*thousands"):
        read_power_log(saved(header + "1.000;12.990\n1.100;12.997\n"))


@pytest.mark.parametrize(
    "name", ["Power (W/cm2)", "Power (W x 1e-3)", "Power (milli watts)", "Power (10 mW)"]
)
def test_a_scaled_or_compound_unit_is_not_the_plain_one(saved, name):
    with pytest.raises(InputError, match="needs a unit"):
        read_power_log(saved(f"Time (s),{name}\n0,1.2\n1,1.3\n"))


def test_a_unit_that_cannot_be_decoded_names_the_encoding(tmp_path):
    (tmp_path / "a.csv").write_text("Time (s),Power (µW)\n0,1.2\n1,1.2\n", encoding="cp1252")
    with pytest.raises(InputError, match="encoding is not UTF-8"):
        read_power_log(tmp_path / "a.csv")
    (tmp_path / "a.csv").write_text("At 25 °C\nTime (s),Power (uW)\n0,1.2\n1,1.2\n", encoding="cp1252")
    assert read_power_log(tmp_path / "a.csv").power_w.tolist() == [1.2e-6, 1.2e-6]


@pytest.mark.parametrize(
    "header", ["Time (sec)\tPower (mW) (head 2)", "Time / s\tPower at 532 nm [mW]", "Time (s) Power (mW)"]
)
def test_a_log_takes_its_units_from_their_places(saved, header):
    rows = "0 2\n3 4\n".replace(" ", "\t" if "\t" in header else " ")
    log = read_power_log(saved(f"{header}\n{rows}"))
    assert (log.times_s.tolist(), log.power_w.tolist()) == ([0, 3], [2e-3, 4e-3])


def test_an_overrange_reading_is_no_power(saved):
    with pytest.raises(InputError, match=r"line 11: .*out of range"):
        read_power_log(saved(LOG.replace("-2E-06", "9.9E+37")))


def test_a_ragged_table_is_refused_before_it_is_filled_out(saved):
    with pytest.raises(InputError, match=r"the limit is .* cells"):
        read_curve(saved("1,2\n" * 2000 + "1," * 70_000 + "\n"))
