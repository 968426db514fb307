"""The registry, downloads from a loopback server, and the records where they are present."""

import hashlib
import socket
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import pooch
import pytest

from compendium.errors import InputError
from compendium.logs import (
    RECORDS,
    ReadOptions,
    RecordMissing,
    download,
    fetch,
    load_logs,
    read_log,
)
from compendium.logs.registry import Record, RecordFile

CONTENT = b"roll\n1\n2\n4\n3\n"


def require_record(name):
    if not all(path.is_file() for path in RECORDS[name].paths):
        pytest.skip(f"{name} has not been fetched")
    return name


@pytest.fixture
def responses():
    """The server's next failures: an HTTP status, or None to close the connection."""
    return []


@pytest.fixture
def served_file(tmp_path, monkeypatch, responses):
    """The file behind a record `trial`, which is then the only record."""

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if not responses:
                super().do_GET()
            elif status := responses.pop(0):
                self.send_error(status)

    monkeypatch.setattr(download, "RETRY_DELAYS_S", (0.001,) * 3)
    source = tmp_path / "server" / "trial.csv"
    source.parent.mkdir()
    source.write_bytes(CONTENT)
    server = HTTPServer(("127.0.0.1", 0), partial(Handler, directory=source.parent))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/trial.csv"
    file = RecordFile("trial.csv", url, hashlib.sha256(CONTENT).hexdigest(), "train")
    for name in list(RECORDS):
        monkeypatch.delitem(RECORDS, name)
    record = Record("trial", "ship", "", "", "", (file,), ReadOptions(rate=2))
    monkeypatch.setitem(RECORDS, "trial", record)
    monkeypatch.setenv("COMPENDIUM_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield source
    server.shutdown()
    server.server_close()


def test_fetch_then_load(served_file, tmp_path):
    with pytest.raises(RecordMissing, match="compendium fetch"):
        load_logs("trial", "ship")
    assert fetch() == [tmp_path / "data/trial/trial.csv"]
    (log,), test = load_logs("trial", "ship")
    assert (log.name, log.origin, log.rate_hz, test) == ("trial", "measured", 2, [])
    served_file.unlink()
    assert fetch(["trial"])[0].read_bytes() == CONTENT


def test_altered_copy_is_refused_then_replaced(served_file):
    (path,) = fetch()
    path.write_bytes(CONTENT + b"5\n")
    with pytest.raises(InputError, match="hash differs"):
        load_logs("trial", "ship")
    assert fetch()[0].read_bytes() == CONTENT


@pytest.mark.parametrize(("content", "cause"), [(b"other", "SHA-256"), (None, "HTTP 404")])
def test_failed_download_leaves_no_file(content, cause, served_file, tmp_path):
    served_file.write_bytes(content) if content else served_file.unlink()
    with pytest.raises(InputError, match=cause):
        fetch()
    assert not any(path.is_file() for path in (tmp_path / "data").rglob("*"))


def add_record(monkeypatch, name, url=None):
    (file,) = RECORDS["trial"].files
    record = replace(RECORDS["trial"], name=name, files=(replace(file, url=url or file.url),))
    monkeypatch.setitem(RECORDS, name, record)


def test_transient_errors_are_retried(served_file, responses):
    responses += [503, None, 429]
    assert fetch()[0].read_bytes() == CONTENT


@pytest.mark.parametrize("failures", [[404], [502] * 4])
def test_failed_record_does_not_stop_the_others(failures, served_file, responses, monkeypatch):
    add_record(monkeypatch, "second")
    responses += failures
    with pytest.raises(InputError, match=rf"Could not fetch trial \(HTTP {failures[0]} [^;]*$"):
        fetch()
    assert RECORDS["second"].present


def test_unreachable_host_is_tried_once(served_file, monkeypatch):
    urls, retrieve = [], pooch.retrieve
    monkeypatch.setattr(
        pooch, "retrieve", lambda url, *a, **k: urls.append(url) or retrieve(url, *a, **k)
    )
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        for name in ("first", "second"):
            add_record(monkeypatch, name, f"http://127.0.0.1:{unlistening.getsockname()[1]}/a")
        with pytest.raises(InputError, match=r"fetch first, second \(cannot connect"):
            fetch(["first", "second", "trial"])
    assert len(urls) == 2 and RECORDS["trial"].present


def test_record_name_reads_like_a_path(served_file):
    fetch()
    assert read_log("trial").table["roll"].tolist() == [1, 2, 4, 3]


def test_record_with_its_own_reader(served_file, monkeypatch):
    def read_trial(record, options, max_rate_hz):
        table = 2 * pd.read_csv(record.paths[0])
        return [], [read_log(table, record.kind, options, max_rate_hz)]

    monkeypatch.setattr(download, "read_trial", read_trial, raising=False)
    record = replace(RECORDS["trial"], reader="compendium.logs.download:read_trial")
    monkeypatch.setitem(RECORDS, "trial", record)
    fetch()
    _, (log,) = load_logs("trial", None)
    assert (log.name, log.origin, log.sha256) == ("trial", "measured", record.files[0].sha256)
    assert log.table["roll"].tolist() == [2, 4, 8, 6]


def test_unknown_record_or_wrong_kind(served_file):
    with pytest.raises(InputError, match="no record 'trail'"):
        fetch(["trail"])
    with pytest.raises(InputError, match="is a ship record"):
        load_logs("trial", "vehicle")


def test_every_record_has_terms_credit_and_hashes():
    for record in RECORDS.values():
        assert record.terms and record.credit and record.description
        assert all(len(bytes.fromhex(file.sha256)) == 32 for file in record.files)
        assert any(file.role == "train" for file in record.files)


@pytest.mark.parametrize(
    ("name", "rate", "samples", "filled", "channel", "sd"),
    [
        ("palmer", 1, 1632, 0, "pitch", 1.70),
        ("gould", 1, 2000, 0, "roll", 1.07),
        ("morro-buoy", 10, 17_914, 4, "roll", 2.76),
        ("ooi-buoy", 10, 12_009, 0, "roll", 2.66),
    ],
)
def test_ship_records(name, rate, samples, filled, channel, sd):
    (log,), _ = load_logs(require_record(name), "ship")
    assert (log.rate_hz, len(log.table), len(log.filled), log.breaks) == (rate, samples, filled, ())
    assert log.units[channel] == "deg"
    assert log.table[channel].std() == pytest.approx(sd, abs=0.006)


@pytest.mark.parametrize(
    ("name", "split", "inputs"),
    [
        ("bluerov2", (4, 1), ("Fx", "Fy", "Fz", "Tx", "Ty", "Tz")),
        ("esso-osaka", (2, 2), ("n_prop", "delta_rudder", "wind_speed", "wind_direction")),
    ],
)
def test_vehicle_records(name, split, inputs):
    train, test = load_logs(require_record(name), "vehicle")
    assert (len(train), len(test)) == split
    for log in train + test:
        assert (log.rate_hz, log.inputs) == (10, inputs)
        assert np.abs(np.diff(log.table["yaw"])).max() < np.pi


def test_ais_faults():
    (log,), _ = load_logs(require_record("solent-ais"), None)
    assert (len(log.table), log.table["mmsi"].nunique()) == (18_619, 91)
    assert log.table["lon"].max() < 0


@pytest.mark.parametrize("name", [name for name, record in RECORDS.items() if not record.reader])
def test_last_run_reads_by_path(name):
    record = RECORDS[require_record(name)]
    runs = [p for f, p in zip(record.files, record.paths, strict=True) if f.role != "auxiliary"]
    assert read_log(runs[-1]).kind == record.kind
