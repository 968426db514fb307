"""A wrong file or option gets one line that names the cause, and `describe` tells the rest."""

import gzip
import json

import numpy as np
import pytest

from compendium.errors import InputError
from compendium.logs import ReadOptions, describe, raw, read_log, summary


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf \r\n", "empty"),
        (b"time,roll\n", "no rows"),
        (b"time,roll\n0,1\n", "fewer than two"),
        (b"Dear colleague,\nthe log is attached.\n", "not a log"),
        (b'{"roll": [1, 2, 3]}', "Export it as CSV"),
        (b"price,count\n1,2\n3,4\n5,6\n", '"price", "count"'),
        (np.random.default_rng(0).bytes(5000), "binary"),
        (bytes(5000), "binary"),
        (gzip.compress(b"time,roll\n"), "no rows"),
        (b"PK\x03\x04 and no more", "an archive"),
        (b"\x89HDF\r\n\x1a\n and no more", "NetCDF"),
        (b"MATLAB 5.0 MAT-file and no more", "MATLAB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_file(content, cause, write_file):
    with pytest.raises(InputError, match=f"^Cannot read trial.csv: .*{cause}[^\n]*$"):
        read_log(write_file(content))


def test_no_file(tmp_path):
    with pytest.raises(InputError, match="no file"):
        read_log(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="no readable file"):
        read_log(tmp_path)


def test_limits(ship, write_file, monkeypatch):
    path = write_file(ship.to_csv())
    monkeypatch.setattr(raw, "MAX_ROWS", 100)
    with pytest.raises(InputError, match="over 100 rows"):
        read_log(path)
    monkeypatch.setattr("compendium.logs.raw.MAX_BYTES", 1000)
    with pytest.raises(InputError, match="larger than the limit"):
        read_log(path)


def test_two_candidates(ship, write_file):
    table = ship.assign(heel=-ship["roll"])
    with pytest.raises(InputError, match=r'"roll", "heel" could each be roll.*columns='):
        read_log(table)
    assert read_log(table, options=ReadOptions(columns={"roll": "HEEL"})).columns["roll"] == "heel"
    with pytest.raises(InputError, match='"roll": "2"'):
        read_log(write_file(table.to_csv(index=False).replace("heel", "roll")))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rate": 0}, "rate must"),
        ({"rate": float("nan")}, "rate must"),
        ({"units": "grad"}, "units must"),
        ({"dates": "dmy"}, "dates must"),
        ({"columns": {"rol": "roll"}}, '"rol"'),
        ({"columns": {"roll": "absent"}}, 'no column "absent"'),
        ({"columns": {"roll": "gyro"}}, "no unit of angle"),
        ({"columns": {"roll": "pitch", "pitch": "pitch"}}, "both"),
    ],
)
def test_wrong_option(options, cause, ship):
    with pytest.raises(InputError, match=cause):
        read_log(ship.assign(**{"gyro (deg/s)": ship["roll"]}), options=ReadOptions(**options))


def test_description(ship, write_file, tmp_path):
    table = ship.drop([5, *range(100, 150)]).assign(**{"\x1b[31mnote": "calm"})
    log = read_log(write_file(table.to_csv(index=False) + ",,,,\n"))
    facts = json.loads(json.dumps(describe(log), allow_nan=False))
    assert (facts["samples"], facts["rate_hz"], facts["segments"]) == (250, 10, 2)
    assert facts["channels"]["roll"]["std"] == pytest.approx(np.std(log.table["roll"]))
    assert facts["gaps"] == [{"from_s": 9.9, "to_s": 15.0}]
    assert (facts["filled"], facts["dropped"]) == (1, {"empty row": 1})
    assert "9.9 to 15.0 s" in summary(log)
    assert "\x1b" not in summary(log)
    assert str(tmp_path) not in str(facts) + summary(log)
