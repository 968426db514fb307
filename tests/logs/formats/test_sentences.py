"""NMEA and TSS1 logs."""

from functools import reduce
from operator import xor

import numpy as np
import pandas as pd
import pynmea2
import pytest

from compendium.errors import InputError
from compendium.logs import ReadOptions, read_log

TEN_HZ = ReadOptions(rate=10)
STAMPS = pd.date_range("2024-03-13 23:59:45", periods=300, freq="100ms")
PREFIXES = {
    "none": lambda timestamp: "",
    "iso": lambda timestamp: f"{timestamp:%Y-%m-%dT%H:%M:%S.%fZ} ",
    "day of year": lambda timestamp: f"{timestamp:%y+%j:%H:%M:%S.%f} ",
    "fields": lambda timestamp: f"{timestamp:%m/%d/%Y,%H:%M:%S.%f},",
    "labelled": lambda timestamp: f"MRU {timestamp:%Y/%m/%d %H:%M:%S.%f} POSMV ",
    "clock": lambda timestamp: f"[{timestamp:%H:%M:%S.%f}] ",
    "epoch": lambda timestamp: f"{timestamp.timestamp():.3f}\t",
}


def format_nmea(body):
    return f"${body}*{reduce(xor, body.encode()):02X}"


def format_psxn(row, _timestamp):
    return format_nmea(f"PSXN,23,{row.roll:.2f},{row.pitch:.2f},90.00,{row.heave:.2f}")


def format_pashr(row, timestamp, status=1):
    motion = f"{row.roll:+.2f},{row.pitch:+.2f},{row.heave:+.2f}"
    return format_nmea(
        f"PASHR,{f'{timestamp:%H%M%S.%f}'[:9]},90.00,T,{motion},0.02,0.02,0.05,1,{status}"
    )


def format_prdid(row, _timestamp):
    return f"$PRDID,{row.pitch:+.2f},{row.roll:+.2f},090.00"


def format_tss1(row, _timestamp):
    heave, roll, pitch = (f"{round(100 * x): 05d}" for x in (-row.heave, row.roll, row.pitch))
    return f":0A01F4 {heave}F{roll} {pitch}"


def format_lines(ship, sentence, prefix="none"):
    rows = zip(ship.itertuples(), STAMPS, strict=True)
    return [PREFIXES[prefix](timestamp) + sentence(row, timestamp) for row, timestamp in rows]


def join_lines(log_lines):
    return "\r\n".join(log_lines) + "\r\n"


def insert_zda(log_lines, every):
    zda = [
        format_nmea(f"GPZDA,{f'{timestamp:%H%M%S.%f}'[:9]},{timestamp:%d,%m,%Y},,") + "\n"
        for timestamp in STAMPS
    ]
    return [zda[i] * (i % every == 0) + line for i, line in enumerate(log_lines)]


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("sentence", [format_psxn, format_pashr, format_prdid, format_tss1])
def test_sentences(sentence, prefix, ship, write_file, assert_reads_as):
    path = write_file(join_lines(format_lines(ship, sentence, prefix)), "motion.log")
    untimed = prefix == "none" and sentence is not format_pashr
    if untimed:
        with pytest.raises(InputError, match="with rate"):
            read_log(path)
    log = read_log(path, options=TEN_HZ if untimed else ReadOptions())
    assert_reads_as(log, ship.drop(columns="heave") if sentence is format_prdid else ship)
    assert (log.units["roll"], log.dropped) == ("deg", {})


@pytest.mark.parametrize("every", [1, 10])
def test_gnss_clock_overrides_the_timestamps_of_a_replay(every, ship, write_file, assert_reads_as):
    replayed = [
        f"{1.7e9 + 0.4 * i:.1f} {line}" for i, line in enumerate(format_lines(ship, format_psxn))
    ]
    assert_reads_as(read_log(write_file(join_lines(insert_zda(replayed, every)))), ship)


def test_lost_time_sentence_drops_no_sample(ship, write_file, assert_reads_as):
    log_lines = insert_zda(format_lines(ship, format_psxn), 1)
    log_lines[40] = log_lines[40].replace("GPZDA,2", "GPZDA,1")
    assert_reads_as(read_log(write_file(join_lines(log_lines))), ship)


def test_faults_are_counted_and_keep_their_index(ship, write_file):
    log_lines = format_lines(ship, format_psxn)
    log_lines[10] = log_lines[10].replace("90.00", "91.00")
    log_lines[20] = log_lines[20][:-4]
    log_lines[30] = (
        f"{format_nmea('PSXN,20,0,0,0,2')}\n{log_lines[30]}\n{format_nmea('PSXN,20,1,0,0,0')}"
    )
    log = read_log(write_file(join_lines(log_lines)[:-7]), options=TEN_HZ)
    assert (len(log.table), log.filled) == (299, (10, 20, 30))
    assert log.dropped == {
        "bad checksum or damaged sentence": 2,
        "flagged invalid": 1,
        "cut-off last line": 1,
    }


@pytest.mark.parametrize("sentence", [format_psxn, format_prdid, format_tss1])
def test_whole_last_line_needs_no_line_end(sentence, ship, write_file):
    assert (
        len(read_log(write_file("\n".join(format_lines(ship, sentence))), options=TEN_HZ).table)
        == 300
    )


def test_pashr_without_its_imu(ship, write_file):
    log_lines = format_lines(ship, format_pashr)
    log_lines[50] = format_pashr(ship.iloc[50], STAMPS[50], status=0)
    log = read_log(write_file(join_lines(log_lines)))
    assert log.dropped == {"flagged invalid": 1}
    assert any("sign" in note for note in log.assumed)


def test_unsettled_and_damaged_tss1(ship, write_file):
    log_lines = format_lines(ship, format_tss1)
    log_lines[:5] = [line[:13] + "f" + line[14:] for line in log_lines[:5]]
    log_lines[99] = log_lines[99][:16]
    log = read_log(write_file(join_lines(log_lines)), options=TEN_HZ)
    assert len(log.table) == 295
    assert log.dropped == {"sensor not settled": 5, "damaged sentence": 1}


def test_two_kinds_of_sentence(ship, write_file, assert_reads_as):
    both = zip(format_lines(ship, format_pashr), format_lines(-ship, format_prdid), strict=True)
    path = write_file(join_lines([line for pair in both for line in pair]))
    with pytest.raises(InputError, match='"roll": "PASHR/roll"'):
        read_log(path)
    assert_reads_as(read_log(path, options=ReadOptions(columns={"roll": "PASHR/roll"})), ship)


@pytest.mark.parametrize("sentence", [format_psxn, format_pashr, format_prdid])
def test_fields_agree_with_pynmea2(sentence, ship, write_file):
    lines = format_lines(ship, sentence)
    table = read_log(write_file(join_lines(lines)), options=TEN_HZ).table
    for channel in table.columns.intersection(["roll", "pitch", "heave"]):
        expected = [float(getattr(pynmea2.parse(line), channel)) for line in lines]
        np.testing.assert_array_equal(table[channel], expected)


@pytest.mark.parametrize(
    "bodies",
    [
        ["IIXDR,A,{roll},D,HEEL,A,{pitch},D,TRIM"],
        ["YXXDR,C,21.5,C,AIRTEMP", "YXXDR,A,{pitch},D,PTCH,A,{roll},D,ROLL,A,5,D,RUDDER"],
        ["IIXDR,A,{pitch},D,Pitch", "IIXDR,A,{roll},D,Roll"],
    ],
)
def test_xdr(bodies, ship, write_file, assert_reads_as):
    lines = [
        PREFIXES["iso"](timestamp) + format_nmea(body.format(**row))
        for row, timestamp in zip(ship.to_dict("records"), STAMPS, strict=True)
        for body in bodies
    ]
    assert_reads_as(read_log(write_file(join_lines(lines))), ship.drop(columns="heave"))


@pytest.mark.parametrize("scale", [1, 1000])
def test_tag_block_time_is_its_c_field(scale, ship, write_file, assert_reads_as):
    lines = [
        f"\\s:IN0001,n:{i},c:{int(scale * (1_709_553_600 + i / 10))}*00\\{line}"
        for i, line in enumerate(format_lines(ship, format_psxn))
    ]
    assert_reads_as(read_log(write_file(join_lines(lines))), ship)


@pytest.mark.parametrize("sentence", [format_psxn, format_pashr, format_tss1])
@pytest.mark.parametrize(
    "clock",
    ["GPZDA,{time},{t:%d,%m,%Y},,", "GPRMC,{time},A,,,,,,,{t:%d%m%y},,", "GPGGA,{time},,,,,1"],
)
def test_gap_of_over_a_day_is_kept(sentence, clock, ship, write_file):
    """GGA has no date, so the logger's is used."""
    lines = []
    for row, t in zip(ship.itertuples(), STAMPS, strict=True):
        t += pd.Timedelta(hours=25 * (row.Index >= 200))
        prefix = PREFIXES["iso"](t) if "GGA" in clock else ""
        lines.append(prefix + format_nmea(clock.format(t=t, time=f"{t:%H%M%S.%f}"[:9])))
        lines.append(prefix + sentence(row, t))
    log = read_log(write_file(join_lines(lines)))
    assert log.breaks == (200,) and log.table.index[-1] == pytest.approx(25 * 3600 + 29.9)
    assert log.start_time == "2024-03-13T23:59:45.000"


def test_empty_zda_gives_way_to_gga(ship, write_file, assert_reads_as):
    lines = []
    for line, t in zip(format_lines(ship, format_psxn), STAMPS, strict=True):
        lines += [format_nmea("GPZDA,,,,,,"), format_nmea(f"GPGGA,{t:%H%M%S.%f},,,,,1"), line]
    assert_reads_as(read_log(write_file(join_lines(lines))), ship)


def test_trimble_alignment_status(ship, write_file):
    rows = zip(ship.itertuples(), STAMPS, strict=True)
    lines = [format_pashr(row, t, 1 if row.Index < 60 else 4) for row, t in rows]
    log = read_log(write_file(join_lines(lines)))
    assert log.dropped == {"flagged invalid": 60}
    assert any("1 in 60 rows, 4 in 240 rows" in note for note in log.assumed)


def test_nmea_without_attitude(write_file):
    with pytest.raises(InputError, match="no \\$PSXN,23"):
        read_log(write_file(join_lines([format_nmea("GPHDT,236.03,T")] * 20)))
