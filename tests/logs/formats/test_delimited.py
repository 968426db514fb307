"""A text file as people save it reads like a clean one."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from compendium.errors import InputError
from compendium.logs import ReadOptions, read_log

SEEDED = settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def format_csv(table, **layout):
    return table.to_csv(**{"index": False, "lineterminator": "\n", "float_format": "%.2f"} | layout)


def insert_line(text, index, line):
    lines = text.split("\n")
    return "\n".join([*lines[:index], line, *lines[index:]])


LAYOUTS = {
    "clean": format_csv,
    "semicolons, decimal commas": lambda t: format_csv(t, sep=";", decimal=","),
    "spaces, decimal commas": lambda t: format_csv(t, sep=" ", decimal=","),
    "quoted decimal commas": lambda t: format_csv(t, decimal=","),
    "tabs": lambda t: format_csv(t, sep="\t"),
    "bars": lambda t: format_csv(t, sep="|"),
    "aligned": lambda t: t.to_string(index=False),
    "all quoted": lambda t: format_csv(t, quoting=1),
    "space after comma": lambda t: format_csv(t).replace(",", ", "),
    "trailing separator": lambda t: format_csv(t).replace("\n", ",\n"),
    "old Mac line ends": lambda t: format_csv(t, lineterminator="\r"),
    "no final line end": lambda t: format_csv(t).rstrip(),
    "capitals": lambda t: format_csv(t).upper(),
    "row numbers": lambda t: format_csv(t, index=True),
    "reversed columns": lambda t: format_csv(t.iloc[:, ::-1]),
    "newest first": lambda t: format_csv(t.iloc[::-1]),
    "title": lambda t: "Sea trial 4; leg 2, north\n\nExported,2024-03-04\n" + format_csv(t),
    "long preamble": lambda t: (
        "".join(f"# setting {i}: {i * 7}\n" for i in range(120)) + format_csv(t)
    ),
    "commented header": lambda t: "# " + format_csv(t, sep=" "),
    "group names": lambda t: "Clock,Motion,Motion,Motion\n" + format_csv(t),
    "separator hint": lambda t: "sep=;\n" + format_csv(t, sep=";"),
    "empty rows": lambda t: insert_line(format_csv(t), 9, ",,,\n\n  ") + ",,,\n" * 200,
    "repeated header": lambda t: insert_line(format_csv(t), 50, ",".join(t.columns)),
    "comment among rows": lambda t: insert_line(format_csv(t), 50, "# turned to port"),
    "totals": lambda t: format_csv(t) + "Total,1,2,3\n",
    "typographic minus": lambda t: format_csv(t).replace("-", "−"),
    "minus in brackets": lambda t: re.sub(r"-([\d.]+)", r"(\1)", format_csv(t)),
    "table of particulars": lambda t: "Lpp,B,D,Cb\n" + "93,18,6,0.6\n" * 3 + "\n" + format_csv(t),
    "names with spaces": lambda t: (
        "Time (s)  Roll angle  Pitch angle  Heave\n" + format_csv(t, sep=" ", header=False)
    ),
    "names lined up with tabs": lambda t: (
        "\t\t".join(t) + "\n" + format_csv(t, sep="\t", header=False)
    ),
    "time named a row higher": lambda t: "Time,Motion,,\n" + format_csv(t).removeprefix("time"),
    "notes": lambda t: format_csv(t.assign(note='calm, "mostly"\nflat')),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_ship_layouts(layout, ship, write_file, assert_reads_as):
    assert_reads_as(read_log(write_file(LAYOUTS[layout](ship))), ship)


@pytest.mark.parametrize("layout", list(LAYOUTS)[:17])
def test_vehicle_and_bearings_layouts(layout, vehicle, bearings, write_file, assert_reads_as):
    assert_reads_as(read_log(write_file(LAYOUTS[layout](bearings))), bearings)
    vehicle = vehicle.round(2)
    log = read_log(write_file(LAYOUTS[layout](vehicle)), options=ReadOptions(inputs=["thrust"]))
    assert_reads_as(log, vehicle)


@SEEDED
@given(
    seed=st.integers(0, 2**16),
    rows=st.integers(5, 80),
    rate=st.sampled_from([0.5, 1, 4, 10, 50]),
    dialect=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", " .", "|."]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "gbk", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    title=st.sampled_from(["", "Trial 7\n", "# one, two; three\n\n"]),
    order=st.permutations(range(3)),
)
def test_any_dialect_round_trips(
    write_file, assert_reads_as, seed, rows, rate, dialect, encoding, line_end, title, order
):
    angles = np.random.default_rng(seed).normal(0, 5, (2, rows)).round(2)
    table = pd.DataFrame({"t": np.arange(rows) / rate, "roll": angles[0], "pitch": angles[1]})
    named = table.set_axis(["Time[s]", "Roll[°]", "Pitch[°]"], axis=1).iloc[:, order]
    text = (title + format_csv(named, sep=dialect[0], decimal=dialect[1])).replace("\n", line_end)
    log = read_log(write_file(text, encoding=encoding))
    assert_reads_as(log, table)
    assert log.units == {"roll": "deg", "pitch": "deg"}


@settings(SEEDED, max_examples=150)
@given(
    st.lists(st.tuples(st.integers(0, 400), st.integers(0, 30), st.binary(max_size=4)), max_size=5),
    st.integers(0, 400),
)
def test_corruption_gives_a_valid_log_or_one_line_error(ship, write_file, edits, length):
    data = format_csv(ship).encode()[:length]
    for index, cut, insert in edits:
        data = data[:index] + insert + data[index + cut :]
    try:
        log = read_log(write_file(data))
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert np.isfinite(log.table.to_numpy()).all()
        assert log.table.index.is_monotonic_increasing


@pytest.mark.parametrize("encoding", ["gbk", "utf-8", "utf-16"])
@pytest.mark.parametrize(
    "names",
    [["时间", "横摇（°）", "纵摇角/度", "垂荡(米)"], ["时间", "角度X(°)", "角度Y(°)", "升沉(m)"]],
)
def test_chinese_names(names, encoding, ship, write_file, assert_reads_as):
    table = ship.set_axis(names, axis=1).assign(**{"角速度X(°/s)": ship["pitch"]})
    log = read_log(write_file(format_csv(table), "试验.txt", encoding))
    assert_reads_as(log, ship.assign(roll_rate=ship["pitch"]))
    assert (log.name, list(log.units.values())) == ("试验", ["deg", "deg", "m", "deg/s"])


@pytest.mark.parametrize(
    "name",
    [
        "Rolling",
        "HEEL",
        "phi",
        "φ",
        "RollAngle",
        "roll_deg",
        "Roll angle [deg]",
        "roll°",
        "imu.roll",
    ],
)
def test_names_of_roll(name, ship):
    assert read_log(ship.rename(columns={"roll": name})).columns["roll"] == name


@pytest.mark.parametrize(
    "name",
    ["roll_rate", "roll (deg/s)", "RollRate", "roll_dps", "roll_std", "roll (cmd)", "scroll"],
)
def test_names_that_are_not_roll(name, ship):
    log = read_log(ship.rename(columns={"roll": name}))
    assert "roll" not in log.table
    assert log.unused == (name,) or log.columns["roll_rate"] == name


def test_units_row_converts_and_excludes_a_rate(ship, write_file, assert_reads_as):
    table = ship.assign(time=ship["time"] * 1000, roll=np.radians(ship["roll"]), heel=1.5)
    table["heave"] *= -100
    text = format_csv(table.rename(columns={"heave": "heave up"}), float_format="%.12f")
    log = read_log(write_file(insert_line(text, 1, "ms,[rad],°,cm,deg/s")))
    assert_reads_as(log, ship)
    assert log.units == {"roll": "deg", "pitch": "deg", "heave": "m"}


def test_unit_in_the_name_overrides_a_row_of_placeholders(ship, write_file):
    text = insert_line(format_csv(ship.rename(columns={"roll": "roll (deg)"})), 1, "s,-,-,m")
    assert read_log(write_file(text)).units == {"roll": "deg", "pitch": "as logged", "heave": "m"}


def test_unit_typed_in_the_cells(ship, write_file, assert_reads_as):
    log = read_log(
        write_file(format_csv(ship.assign(heave=[f"{100 * h:.0f} cm" for h in ship["heave"]])))
    )
    assert_reads_as(log, ship)


def test_unlabelled_angles_stay_as_logged_until_a_unit_is_given(ship):
    assert read_log(ship).units["roll"] == "as logged"
    log = read_log(ship, options=ReadOptions(units="rad"))
    np.testing.assert_allclose(log.table["roll"], np.degrees(ship["roll"]))


@pytest.mark.parametrize(("marks", "separator"), [(",.", ","), (".,", ";"), (" ,", ";")])
def test_thousands_separators(marks, separator, bearings, write_file, assert_reads_as):
    formatted = bearings.map(lambda x: f"{x:,.2f}".translate(str.maketrans(",.", marks)))
    assert_reads_as(read_log(write_file(format_csv(formatted, sep=separator))), bearings)


def test_comma_that_could_be_either(write_file):
    text = "t;roll\n" + "".join(f"{i};{1 + i % 7},{100 + i}\n" for i in range(50))
    with pytest.raises(InputError, match="decimals or thousands"):
        read_log(write_file(text))


def test_point_that_could_be_either_in_a_file_with_both_marks(write_file):
    rows = [f"50.{100 + i};{i % 7},5;{i % 5}.25\n" for i in range(50)]
    with pytest.raises(InputError, match=r'point in "50.100" could mark decimals or thousands'):
        read_log(write_file("time_ms;roll;pitch\n" + "".join(rows)))
    log = read_log(write_file("other;roll;pitch\n" + "".join(rows)), options=ReadOptions(rate=1))
    assert log.table.iloc[1].tolist() == [1.5, 1.25]


def test_one_column_with_decimal_commas(ship, write_file, assert_reads_as):
    text = format_csv(ship[["roll"]], sep=";", decimal=",")
    assert_reads_as(
        read_log(write_file(text), options=ReadOptions(rate=10)), ship[["time", "roll"]]
    )


def test_unquoted_decimal_commas_between_commas(ship, write_file):
    with pytest.raises(InputError, match="decimal commas"):
        read_log(write_file(format_csv(ship).replace(".", ",")))


def test_no_header(ship, write_file, assert_reads_as):
    path = write_file("Roll test\n" + format_csv(ship, header=False))
    with pytest.raises(InputError, match='"roll": "1"'):
        read_log(path)
    log = read_log(path, options=ReadOptions(columns={"time": "1", "pitch": "3"}))
    assert_reads_as(log, ship[["time", "pitch"]])


@pytest.mark.parametrize("cut", [2, 6])
def test_cut_off_last_line(cut, ship, write_file, assert_reads_as):
    log = read_log(write_file(format_csv(ship)[:-cut]))
    assert_reads_as(log, ship[:-1])
    assert log.dropped == {"cut-off last line": 1}


@pytest.mark.parametrize(
    ("separator", "line", "reason"),
    [(",", "4.90,1,2,3,4,5", "too many cells"), (" ", "4.90 8 8", "too few cells")],
)
def test_damaged_row_is_rejected(separator, line, reason, ship, write_file):
    log = read_log(write_file(insert_line(format_csv(ship.drop(49), sep=separator), 50, line)))
    assert (log.dropped, log.filled) == ({reason: 1}, (49,))
    assert log.table.iloc[49].equals(log.table.iloc[48])


def test_comment_takes_no_time_but_a_lost_sample_does(ship, write_file):
    lines = format_csv(ship.drop(columns="time")).split("\n")
    lines[21] = "NaN,NaN,NaN"
    lines.insert(5, "restarted")
    log = read_log(write_file("\n".join(lines)), options=ReadOptions(rate=10))
    assert (len(log.table), log.filled) == (300, (20,))


def test_xsens_export_with_empty_time_and_a_lost_packet(ship, write_file):
    table = pd.DataFrame({"PacketCounter": (65_400 + ship.index) % 2**16, "SampleTimeFine": None})
    table[["Roll", "Pitch"]] = ship[["roll", "pitch"]]
    log = read_log(
        write_file(
            "// Update Rate: 100.0Hz\n// Firmware 1.2\n" + format_csv(table.drop(200), sep="\t")
        )
    )
    assert (log.rate_hz, len(log.table), log.filled) == (100, 300, (200,))


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "utf-16-le"])
@pytest.mark.parametrize("shift", range(3))
def test_long_file_with_chinese_on_every_row(shift, encoding, ship, write_file):
    """Detection sees only the start of a file, which may end inside a character."""
    table = ship.rename(columns={"roll": "横摇"}).assign(note="海况良好，风浪不大。" * 40)
    assert "roll" in read_log(write_file("\n" * shift + format_csv(table), encoding=encoding)).table


def test_group_name_distinguishes_a_rate_from_an_angle(ship, write_file, assert_reads_as):
    table = ship.assign(a=ship["pitch"], b=ship["roll"]).iloc[:, [0, 4, 5, 1, 2, 3]]
    header = ",Angular rate,,Motion,,\ntime,roll,pitch,roll,pitch,heave\n"
    assert_reads_as(
        read_log(write_file(header + format_csv(table, header=False))),
        ship.assign(roll_rate=ship["pitch"], pitch_rate=ship["roll"]),
    )


def test_names_that_spaces_would_shift_are_refused(ship, write_file):
    with pytest.raises(InputError, match="spaces inside names"):
        read_log(
            write_file("time roll rate pitch heave\n" + format_csv(ship, sep=" ", header=False))
        )


@pytest.mark.parametrize("times", [["10.00"], ["10.00", "20.00"]])
def test_stray_quotation_marks(times, ship, write_file):
    with pytest.raises(InputError, match="quotation mark"):
        read_log(write_file(re.sub(f"\n({'|'.join(times)})", r'\n"\1', format_csv(ship))))
