"""Time stamps in their many spellings."""

import numpy as np
import pandas as pd
import pytest

from compendium.errors import InputError
from compendium.logs import ReadOptions, read_log

# The 30 s cross midnight.
STAMPS = pd.Series(pd.date_range("2024-03-13 23:59:45", periods=300, freq="100ms", unit="ns"))
EPOCH = STAMPS.astype("int64") / 1e9


@pytest.mark.parametrize(
    "layout",
    [
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%d %H:%M:%S.%f+08:00",
        "%Y-%m-%d %H:%M:%S,%f",
        "%Y-%m-%d %I:%M:%S.%f %p",
        "%Y/%m/%d %H:%M:%S.%f",
        "%Y%m%d %H:%M:%S.%f",
        "%Y年%m月%d日 %H:%M:%S.%f",
        "%d/%m/%Y %H:%M:%S.%f",
        "%d.%m.%y %H:%M:%S,%f",
        "%m/%d/%Y %I:%M:%S.%f %p",
        "%d-%b-%Y %H:%M:%S.%f",
        "%a %b %d %H:%M:%S.%f %Y",
        "%y+%j:%H:%M:%S.%f",
        "%H:%M:%S.%f",
        "%H:%M:%S:%f",
        "%M:%S.%f",
        "%H%M%S.%f",
    ],
)
def test_written_times(layout, ship, write_file, assert_reads_as):
    text = ship.assign(time=STAMPS.dt.strftime(layout)).to_csv(index=False)
    assert_reads_as(read_log(write_file(text)), ship)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("timestamp", EPOCH),
        ("timestamp", (EPOCH * 1e3).round().astype("int64")),
        ("timestamp", STAMPS.astype("int64") // 1000),
        ("%time", STAMPS.astype("int64")),
        ("time", EPOCH / 86400 + 25569),
        ("time", EPOCH % 86400),
        ("Time (UTC)", STAMPS),
        ("time_ms", np.arange(300) * 100),
        ("millis", np.arange(300) * 100),
        ("t [min]", np.arange(300) / 600),
        ("SampleTimeFine", (2**32 - 5000 + np.arange(300) * 1000) % 2**32),
    ],
)
def test_counted_times(name, values, ship, assert_reads_as):
    assert_reads_as(read_log(ship.drop(columns="time").assign(**{name: values})), ship)


@pytest.mark.parametrize("separator", [";", " "])
def test_date_and_time_apart(separator, ship, write_file, assert_reads_as):
    separate = {"Date": STAMPS.dt.strftime("%d/%m/%Y"), "time": STAMPS.dt.strftime("%H:%M:%S.%f")}
    text = ship.assign(**separate).to_csv(index=False, sep=separator)
    assert_reads_as(read_log(write_file(text)), ship)


def test_space_inside_a_stamp_between_spaces(ship, write_file, assert_reads_as):
    text = ship.assign(time=STAMPS).to_csv(index=False).replace(",", " ")
    assert_reads_as(read_log(write_file(text)), ship)


def test_calendar_columns(ship, assert_reads_as):
    parts = {part: getattr(STAMPS.dt, part) for part in ("year", "month", "day", "hour", "minute")}
    table = ship.drop(columns="time").assign(**parts, second=EPOCH % 60)
    assert_reads_as(read_log(table), ship)


def test_day_or_month_first_is_required_only_where_it_matters(ship, assert_reads_as):
    stamps = (STAMPS - pd.Timedelta(days=9)).dt.strftime("%d/%m/%Y %H:%M:%S.%f")
    table = ship.assign(time=stamps)
    assert_reads_as(log := read_log(table[:100]), ship[:100])
    assert any("day first" in note for note in log.assumed)
    with pytest.raises(InputError, match='dates="day-first"'):
        read_log(table)
    assert_reads_as(read_log(table, options=ReadOptions(dates="day-first")), ship)
    assert read_log(table, options=ReadOptions(dates="month-first")).breaks == (150,)


def test_change_of_zone_is_no_gap(ship, assert_reads_as):
    stamps = pd.date_range("2024-03-31 00:59:45", periods=300, freq="100ms", tz="UTC")
    for layout in ("%Y-%m-%dT%H:%M:%S.%f%z", "%d/%m/%Y %H:%M:%S.%f %z"):
        local = stamps.tz_convert("Europe/Oslo").strftime(layout)
        assert_reads_as(read_log(ship.assign(time=local)), ship)


def test_no_time(ship, assert_reads_as):
    table = ship.drop(columns="time")
    with pytest.raises(InputError, match="with rate"):
        read_log(table)
    assert_reads_as(read_log(table, options=ReadOptions(rate=10)), ship)


def test_seconds_or_milliseconds(ship, assert_reads_as):
    table = ship.assign(time=np.arange(300) * 100)
    with pytest.raises(InputError, match=r"time\(ms\).* for milliseconds \(10 Hz\)"):
        read_log(table)
    log = read_log(table, options=ReadOptions(rate=10))
    assert_reads_as(log, ship)
    assert any("rate=10" in note for note in log.assumed)


def test_rate_that_agrees_with_the_timestamps_keeps_their_gaps(ship):
    assert read_log(ship.drop(range(100, 150)), options=ReadOptions(rate=10)).breaks == (100,)


def test_two_clocks_must_agree(ship, assert_reads_as):
    assert_reads_as(read_log(ship.assign(timestamp=EPOCH)), ship)
    with pytest.raises(InputError, match="could each be time"):
        read_log(ship.assign(timestamp=ship["time"] * 2))


def test_timestamps_of_whole_seconds_at_ten_hertz(ship, assert_reads_as):
    stamps = (STAMPS + pd.Timedelta(milliseconds=300)).dt.strftime("%H:%M:%S")
    assert_reads_as(read_log(ship.assign(time=stamps)), ship)


def test_two_sensors_in_one_column_are_not_taken_for_a_faster_one(ship):
    both = pd.concat([ship, ship.assign(roll=ship["roll"] + 2)]).sort_values("time", kind="stable")
    with pytest.raises(InputError, match="different sensors"):
        read_log(both)


def test_timestamps_in_bursts_need_the_rate(ship, assert_reads_as):
    table = ship.assign(time=ship.index // 8 * 0.8 + ship.index % 8 * 0.001)
    with pytest.raises(InputError, match="with rate"):
        read_log(table)
    assert_reads_as(read_log(table, options=ReadOptions(rate=10)), ship)


@pytest.mark.parametrize(
    ("rows", "dropped"),
    [
        (np.r_[:50, 49:300], {"repeated time": 1}),
        (np.r_[:150, 100:300], {"repeated time": 50}),
        (np.r_[:50, 51, 50, 52:300], {}),
        (np.random.default_rng(0).permutation(300), {}),
    ],
)
def test_rows_repeated_or_out_of_order(rows, dropped, ship, assert_reads_as):
    log = read_log(ship.iloc[rows])
    assert_reads_as(log, ship)
    assert log.dropped == dropped


def test_outlier_timestamp_is_dropped(ship):
    ship.loc[70, "time"] = 9000.0
    log = read_log(ship)
    assert (len(log.table), log.filled, log.breaks) == (300, (70,), ())


def test_clock_set_back_starts_a_segment(ship):
    log = read_log(pd.concat([ship, ship.assign(roll=-ship["roll"] - 1)]))
    assert log.breaks == (300,)
    np.testing.assert_allclose(log.segments[0]["roll"], ship["roll"])


def test_two_fields_are_read_at_a_credible_rate(ship, bearings):
    def format_times(seconds, layout):
        return pd.to_datetime(seconds, unit="s").strftime(layout)

    assert read_log(ship.assign(time=format_times(ship.index, "%M:%S"))).rate_hz == 1
    assert read_log(ship.assign(time=format_times(ship.index, "%H:%M"))).rate_hz == 1
    each_minute = read_log(bearings.assign(time=format_times(60 * bearings.index, "%H:%M")))
    assert each_minute.table.index[1] == 60
    with pytest.raises(InputError, match="hh:mm:ss"):
        read_log(bearings[:60].assign(time=format_times(20 * bearings.index[:60], "%M:%S")))


def test_fields_without_leading_zeros(ship, assert_reads_as):
    late = STAMPS + pd.Timedelta(milliseconds=50)
    format_times = [f"{s.hour}:{s.minute}:{s.second}:{s.microsecond // 1000}" for s in late]
    assert_reads_as(read_log(ship.assign(time=format_times)), ship)


def test_timestamps_rounded_more_coarsely_than_the_step(ship):
    log = read_log(ship.assign(time=np.round(ship.index / 25, 1)))
    assert (log.rate_hz, len(log.table), log.filled) == (25, 300, ())


def test_rate_that_changes(ship):
    with pytest.raises(InputError, match="varies from 10 to 20 Hz"):
        read_log(ship.assign(time=np.r_[np.arange(151) / 10, 15 + np.arange(1, 150) / 20]))


@pytest.mark.parametrize("constant_time", [5.0, "12:00:00"])
def test_clock_that_never_advances(constant_time, ship, assert_reads_as):
    with pytest.raises(InputError, match="with rate"):
        read_log(ship.assign(time=constant_time))
    assert_reads_as(read_log(ship.assign(time=constant_time), options=ReadOptions(rate=10)), ship)
