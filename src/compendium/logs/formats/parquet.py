"""Apache Parquet files."""

from pathlib import Path

from pyarrow import parquet

from compendium.logs.formats.memory import read_memory
from compendium.logs.raw import RawTable, check_byte_count, check_row_count


def read_parquet(path: Path, _requested_names: tuple[str, ...]) -> list[RawTable]:
    with parquet.ParquetFile(path) as file:
        metadata = file.metadata
        check_row_count(metadata.num_rows)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        # The stated size is after run-length encoding, so the cells are counted too.
        check_byte_count(sum(group.total_byte_size for group in groups))
        check_byte_count(8 * metadata.num_rows * metadata.num_columns)
        return [read_memory(file.read().to_pandas())]
