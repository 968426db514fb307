"""Compressed files, and the size limits after decompression."""

import bz2
import gzip
import io
import lzma
import tracemalloc
import zipfile

import netCDF4
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from compendium.errors import InputError
from compendium.logs import raw, read_log


def compress_zip(data, name="trial.csv"):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, data)
        archive.writestr("__MACOSX/._trial.csv", b"\0")
    return buffer.getvalue()


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, compress_zip])
def test_compressed_table(compress, ship, write_file, assert_reads_as):
    log = read_log(write_file(compress(ship.to_csv().encode()), "trial.csv.gz"))
    assert_reads_as(log, ship)
    assert log.name == "trial"


def test_truncated_gzip_gives_its_complete_rows(ship, write_file, assert_reads_as):
    data = gzip.compress(ship.to_csv(float_format="%.2f").encode())
    log = read_log(write_file(data[: len(data) // 2]))
    assert len(log.table) > 100 and any("truncated" in note for note in log.assumed)
    assert_reads_as(log, ship[: len(log.table)])


def test_member_path_is_not_followed(ship, write_file, tmp_path, assert_reads_as):
    outside = tmp_path / "outside.csv"
    assert_reads_as(
        read_log(write_file(compress_zip(ship.to_csv(), f"../../../..{outside}"))), ship
    )
    assert not outside.exists()


def test_deep_nesting_is_refused(write_file):
    with pytest.raises(InputError, match="nested"):
        read_log(write_file(gzip.compress(compress_zip(gzip.compress(b"roll\n1\n")))))


@pytest.mark.parametrize("compress", [gzip.compress, compress_zip])
@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 2 * 10**7), ("MAX_ROWS", 4 * 10**6)])
def test_expansion_is_refused_in_constant_memory(compress, limit, value, write_file, monkeypatch):
    path = write_file(compress(b"0,1.5\n" * 5 * 10**6))
    monkeypatch.setattr(raw, limit, value)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="limit"):
            read_log(path)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def write_netcdf(path, values):
    with netCDF4.Dataset(path, "w") as dataset:
        dataset.createDimension("time", len(values))
        dataset.createVariable("roll", "f8", "time", compression="zlib")[:] = values


@pytest.mark.parametrize(
    "write",
    [
        lambda path, values: savemat(path, {"log": {"roll": values}}, do_compression=True),
        lambda path, values: pd.DataFrame({"roll": values}).to_parquet(path),
        write_netcdf,
    ],
    ids=["matlab", "parquet", "netcdf"],
)
def test_limit_holds_inside_compressed_formats(write, tmp_path, monkeypatch):
    pytest.importorskip("pyarrow")
    write(tmp_path / "a.mat", np.zeros(10**5))
    assert (tmp_path / "a.mat").stat().st_size < 10**5
    monkeypatch.setattr(raw, "MAX_BYTES", 10**5)
    with pytest.raises(InputError, match="larger than the limit"):
        read_log(tmp_path / "a.mat")
