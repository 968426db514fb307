"""Tables in text, separated by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import re
import warnings
from collections import Counter
from itertools import islice

import pandas as pd

from compendium.errors import InputError
from compendium.logs.formats.header import HEAD_ROWS, find_header, is_value
from compendium.logs.names import match_channel
from compendium.logs.raw import RawTable, sanitize_text

# In order of preference: semicolons come with decimal commas, and commas with spaces in dates.
_SEPARATORS = "\t;|, "
_MAX_LINE_BYTES = 100_000
_COMMENT_MARK = re.compile(r"^\s*(#+|%+|//)\s*")
_SPACED_DECIMAL_COMMA = re.compile(r"(?<!\S)([-+]?\d+),(?=\d+(?!\S))")


def read_delimited(text: bytes, requested_names: tuple[str, ...]) -> RawTable:
    """Read UTF-8 text with LF line ends."""
    head = list(islice(io.BytesIO(text), HEAD_ROWS))
    if max(map(len, head)) > _MAX_LINE_BYTES or text.lstrip()[:1] in (b"{", b"<"):
        raise InputError("it is not a table with one sample to a line. Export it as CSV.")
    lines = [line.decode().rstrip("\n") for line in head]
    separator = ";" if _is_one_column(lines) else _detect_separator(lines)
    rows = [_split_cells(line, separator) for line in lines]
    widths = Counter(len(row) for row in rows[len(rows) // 2 :] if any(map(is_value, row)))
    cell_count = max(widths, key=widths.__getitem__, default=1)
    if separator in " \t":
        rows = [_align_names(line, row, cell_count) for line, row in zip(lines, rows, strict=True)]
    header = find_header(rows, max(map(len, rows)), requested_names)
    name_count = max((i for i, name in enumerate(header.names, 1) if name != str(i)), default=0)
    if name_count:
        _check_width(rows[header.first_row :], name_count, cell_count, separator)
    width = max(cell_count, name_count)
    del header.names[width:], header.units[width:]

    start, stop = (
        sum(map(len, head[: header.first_row])),
        _find_end_of_complete_lines(text, separator),
    )
    body, overlong_count = _parse_rows(
        memoryview(text)[start:stop], separator, width, header.decimal
    )
    raw = header.build_table(body)
    if separator == " ":
        # With spaces, a lost cell shifts the rest of its row into the wrong columns.
        is_incomplete = raw.columns[cell_count - 1].cells.isna().to_numpy()
        for column in raw.columns:
            column.faults["too few cells"] = is_incomplete
    raw.count_dropped("too many cells", overlong_count)
    raw.count_dropped("cut-off last line", stop < len(text))
    return raw


def _is_one_column(lines: list[str]) -> bool:
    """Test for one name above rows such as 1,25, whose commas are decimal marks."""
    name, *rows = [line.strip() for line in lines if line.strip()] or [""]
    single = bool(match_channel(name)) and "," not in name
    return single and all(re.fullmatch(r"[-+]?\d+(,\d+)?", row) for row in rows)


def _detect_separator(lines: list[str]) -> str:
    """Sniff the data line of median length, which is neither a title nor a damaged row."""
    lines = [line.strip(" ") for line in lines if re.search(r"\d", line)]
    lines = sorted(lines[len(lines) // 2 :], key=len) or [""]
    # In "0,5 1,25" the commas are decimal marks.
    line = (
        _SPACED_DECIMAL_COMMA.sub(r"\1.", line) if " " in (line := lines[len(lines) // 2]) else line
    )
    if not set(line) & set(_SEPARATORS):
        return ";"  # One column, which any separator reads.
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        return sniffer.sniff(line[:20_000], _SEPARATORS).delimiter
    except csv.Error as error:
        raise InputError("nothing separates its columns consistently. Save it as CSV.") from error


def _split_cells(line: str, separator: str) -> list[str]:
    if not is_value(uncommented := _COMMENT_MARK.sub("", line)):
        # A header may be commented out, as NumPy writes it.
        line = uncommented
    if separator == " ":
        # "roll (deg)" is one name.
        line = re.sub(r"(?<=\w) +(?=[(\[]\D)", "", line.strip())
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _align_names(line: str, row: list[str], cell_count: int) -> list[str]:
    """Split names that are aligned with spaces or tabs into one for each column."""
    if len(row) == cell_count or any(map(is_value, row)):
        return row
    line = _COMMENT_MARK.sub("", line).strip()
    for names in (re.split(r"\s*\t\s*| {2,}", line), _split_cells(line, " ")):
        if len(names) == cell_count:
            return names
    # Spaces split "2024-03-04 12:00:00" in two, under a single heading.
    split_stamp = len(row) == cell_count - 1 and "\t" not in line and "time" in line[:12].casefold()
    return ["date", *row] if split_stamp else row


def _check_width(rows: list[list[str]], name_count: int, cell_count: int, separator: str) -> None:
    """Refuse a header whose names may be above the wrong columns."""
    unnamed_values = sum(any(map(is_value, row[name_count:])) for row in rows) > len(rows) / 2
    has_extra_names = all(len(row) < name_count for row in rows)
    if (unnamed_values and separator in ", ") or (has_extra_names and separator == " "):
        cause = "decimal commas" if separator == "," else "spaces inside names"
        raise InputError(
            f"its rows have {cell_count} cells but its header names {name_count}, as happens "
            f"with {cause}. Save it with semicolons, and one name to each column."
        )


def _find_end_of_complete_lines(text: bytes, separator: str) -> int:
    """Find the end of the text, excluding a last line that the logger did not finish."""
    *earlier, last = text[-_MAX_LINE_BYTES:].decode(errors="replace").split("\n")[-11:]
    rows, cells = (
        [_split_cells(line, separator) for line in earlier[1:]],
        _split_cells(last, separator),
    )
    if not last.strip() or len(rows) < 3 or not all(rows):
        return len(text)
    # Decimals are evidence only in a file that always writes the same number of them.
    decimals = [len(re.sub(r"^[^.,]*", "", row[-1])) for row in [*rows, cells]]
    is_truncated = len(cells) < min(map(len, rows)) or (
        len(set(decimals[:-1])) == 1
        and decimals[-1] < decimals[0]
        and is_value(rows[-1][-1])
        and re.search(rb"[.,]\d+0\n", text[-_MAX_LINE_BYTES:])
    )
    return text.rindex(b"\n") + 1 if is_truncated else len(text)


def _parse_rows(
    body: memoryview, separator: str, width: int, decimal: str
) -> tuple[pd.DataFrame, int]:
    """Parse the rows, and count those with too many cells."""
    # pandas takes the table's width from its first row, so that row must be complete.
    source = separator.join("0" * width).encode() + b"\n" + body
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            frame = pd.read_csv(
                io.BytesIO(source),
                sep=r"\s+" if separator == " " else separator,
                header=None,
                decimal="," if decimal == "," and separator != "," else ".",
                skipinitialspace=True,
                # A row of "nan" is a lost sample, which takes time; an empty row is not.
                keep_default_na=False,
                na_values=[""],
                dtype=str if decimal in (separator, ",.") else None,
                on_bad_lines="warn",
            )
        except pd.errors.ParserError as error:
            raise InputError(
                f"its quotation marks do not pair up ({sanitize_text(error)})."
            ) from error
    if b'"' in source and source.count(b"\n") > len(frame) + 1:
        _check_no_rows_inside_quotes(frame)
    skipped = sum(str(warning.message).count("Skipping line") for warning in caught)
    return frame.iloc[1:].reset_index(drop=True), skipped


def _check_no_rows_inside_quotes(frame: pd.DataFrame) -> None:
    """Two stray quotation marks turn every row between them into one cell."""
    for _, cells in frame.select_dtypes(exclude="number").items():
        multiline_cells = cells[cells.astype(str).str.contains(r"\n[-+]?\d.*\d\n", na=False)]
        if len(multiline_cells):
            start = sanitize_text(multiline_cells.iloc[0], 30)
            raise InputError(f"a stray quotation mark before {start} encloses whole rows.")
