"""What a program's field names mean: the channel, its unit, its frame and the message's clock.

A native log and its CSV export share these modules, so both give the same table.
"""

from compendium.logs.conventions import autopilots, ros, sensors
from compendium.logs.raw import RawTable


def apply_conventions(tables: list[RawTable]) -> list[RawTable]:
    """Define the channels of each plain table that a known program exported."""
    for split_export in (autopilots.split_mavlink_export, ros.split_plotjuggler_export):
        tables = [part for t in tables for part in (split_export(t) if t.matches_names else [t])]
    autopilots.define_px4_exports(tables)
    for table in tables:
        if table.matches_names and not table.channels:
            ros.define_ros_export(table)
            sensors.define_sensor_export(table)
    return tables
