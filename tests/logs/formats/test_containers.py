"""Workbooks, MATLAB and NetCDF files, and tables in memory."""

import struct

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from compendium.errors import InputError
from compendium.logs import ReadOptions, read_log

STAMPS = pd.date_range("2024-03-13 23:59:45", periods=300, freq="100ms")


def get_vectors(table):
    return {name: values.to_numpy() for name, values in table.items()}


def write_workbook(path, **sheets):
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame({"Trial notes": ["calm"]}).to_excel(writer, sheet_name="Notes", index=False)
        for title, table in sheets.items():
            table.to_excel(writer, sheet_name=title, index=False, startrow=2, startcol=1)
            writer.sheets[title]["A1"] = "Sea trial 4"
    return path


@pytest.mark.parametrize("time", [np.arange(300) / 10, STAMPS, STAMPS.time])
def test_workbook(time, ship, tmp_path, assert_reads_as):
    assert_reads_as(read_log(write_workbook(tmp_path / "a.xlsx", Run=ship.assign(time=time))), ship)


def test_two_sheets(ship, tmp_path, assert_reads_as):
    path = write_workbook(tmp_path / "a.xlsx", First=ship[:50], Second=ship)
    with pytest.raises(InputError, match='"roll": "First/roll"'):
        read_log(path)
    assert_reads_as(read_log(path, options=ReadOptions(columns={"roll": "Second/roll"})), ship)


@pytest.mark.parametrize(
    "contents",
    [
        lambda t: get_vectors(t) | {"ship": "Ada", "gains": [1.0, 2.0]},
        lambda t: {"trial": {"imu": get_vectors(t)}},
        lambda t: {"t": t["time"].to_numpy(), "imu": get_vectors(t.drop(columns="time"))},
        lambda t: get_vectors(t.drop(columns="time")) | {"fs": 10},
        lambda t: {"samples": t.to_records(index=False)},
    ],
    ids=["vectors", "nested struct", "time outside", "rate", "struct array"],
)
def test_matlab(contents, ship, tmp_path, assert_reads_as):
    savemat(tmp_path / "a.mat", contents(ship))
    assert_reads_as(read_log(tmp_path / "a.mat"), ship)


def test_matlab_matrix(ship, tmp_path, assert_reads_as):
    savemat(tmp_path / "a.mat", {"data": ship.to_numpy().T})
    with pytest.raises(InputError, match=r'columns={"roll"'):
        read_log(tmp_path / "a.mat")
    log = read_log(tmp_path / "a.mat", options=ReadOptions(columns={"time": "1", "roll": "data.2"}))
    assert_reads_as(log, ship[["time", "roll"]])


def test_matlab_struct_array_of_runs(ship, tmp_path, assert_reads_as):
    runs = np.empty(2, dtype=[("t", object), ("roll", object)])
    for index, name in enumerate(["pitch", "roll"]):
        runs[index] = ship["time"].to_numpy(), ship[name].to_numpy()
    savemat(tmp_path / "a.mat", {"output": {"run": runs}}, do_compression=True)
    with pytest.raises(InputError, match=r'"roll": "output.run.1/roll"'):
        read_log(tmp_path / "a.mat")
    log = read_log(tmp_path / "a.mat", options=ReadOptions(columns={"roll": "output.run.2/roll"}))
    assert_reads_as(log, ship[["time", "roll"]])


def test_workbook_clock_that_passes_24_hours(ship, tmp_path, assert_reads_as):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        ship.assign(time=1 + (ship["time"] - 15) / 86400).to_excel(writer, index=False)
        for cell in writer.sheets["Sheet1"]["A"][1:]:
            cell.number_format = "hh:mm:ss.000"
    assert_reads_as(read_log(tmp_path / "a.xlsx"), ship)


def test_parquet(ship, tmp_path, assert_reads_as):
    pytest.importorskip("pyarrow")
    ship.drop(columns="time").set_axis(STAMPS).to_parquet(tmp_path / "a")
    assert_reads_as(read_log(tmp_path / "a"), ship)


def test_gsf(ship, write_file, assert_reads_as):
    def encode_record(record_id, payload):
        return struct.pack(">II", len(payload), record_id) + payload

    data = encode_record(1, b"GSF-v03.09\0\0")
    for second, rows in ship.groupby(ship.index // 10):
        payload = struct.pack(">IIH", 1_700_000_000 + second, 0, len(rows))
        for i, values in enumerate((100 * rows[["pitch", "roll", "heave"]]).round().to_numpy(int)):
            payload += struct.pack(">HhhhH", 100 * i, *values, 9000)
        data += encode_record(12, payload + bytes(2))
    assert_reads_as(read_log(write_file(data)), ship)
    with pytest.raises(InputError, match=r"GSF file.*truncated"):
        read_log(write_file(data[:-9]))


def test_matlab_7_3(ship, tmp_path, assert_reads_as):
    path = tmp_path / "a.mat"
    with h5py.File(path, "w", userblock_size=512) as file:
        group = file.create_group("trial")
        group.attrs["MATLAB_class"] = np.bytes_("struct")
        for name, values in get_vectors(ship).items():
            group.create_dataset(name, data=values[None]).attrs["MATLAB_class"] = np.bytes_(
                "double"
            )
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert_reads_as(read_log(path), ship)


@pytest.mark.parametrize("version", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_netcdf(version, ship, tmp_path, assert_reads_as):
    with netCDF4.Dataset(tmp_path / "a.nc", "w", format=version) as dataset:
        dataset.createDimension("obs", len(ship))

        def add_variable(name, values, kind="f8", **attributes):
            variable = dataset.createVariable(name, kind, "obs", fill_value=-77)
            variable.setncatts(attributes)
            variable[:] = values

        add_variable("time", 9000 + ship["time"] / 60, units="minutes since 2024-01-01 00:00:00")
        roll = np.radians(ship["roll"]).mask(ship.index == 10, -77)
        add_variable("ch1", roll, units="radian", standard_name="platform_roll")
        add_variable("pitch", ship["pitch"], units="degree", ancillary_variables="qc")
        add_variable(
            "qc", 1 + 3 * (ship.index == 20), "i2", flag_values=[1, 4], flag_meanings="good bad"
        )
        add_variable("heave", -ship["heave"], units="m", positive="up")
    log = read_log(tmp_path / "a.nc")
    ship.loc[10, "roll"], ship.loc[20, "pitch"] = ship["roll"][9], ship["pitch"][19]
    assert_reads_as(log, ship)
    assert log.dropped == {"fill value": 1, "flagged invalid": 1}


@pytest.mark.parametrize("index", [STAMPS, STAMPS - STAMPS[0], pd.Index(np.arange(300) / 10)])
def test_frame_with_time_in_its_index(index, ship, assert_reads_as):
    table = ship.drop(columns="time").set_axis(index)
    assert_reads_as(read_log(table), ship)
    assert_reads_as(read_log(table["roll"]), ship[["time", "roll"]])


def test_arrays(ship, assert_reads_as):
    assert_reads_as(read_log(ship.to_records(index=False)), ship)
    options = ReadOptions(rate=10, columns={"roll": "1"})
    assert_reads_as(read_log(ship["roll"].to_numpy(), options=options), ship[["time", "roll"]])


def test_callers_table_is_not_changed(ship):
    ship.loc[3, "roll"] = -999
    original = ship.copy()
    read_log(ship, options=ReadOptions(units="rad"))
    pd.testing.assert_frame_equal(ship, original)


def test_a_log_table_reads_back(ship, assert_reads_as):
    assert_reads_as(read_log(read_log(ship).table), ship)
