"""Read a CSV, TSV, JSON Lines, Parquet or xlsx file as rows of text."""

import csv
import itertools
import json
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from bakeoff import files
from bakeoff.errors import DataError

MAX_BYTES = 4 * 2**30
MAX_XLSX_BYTES = 256 * 2**20
MAX_ROWS = 5_000_000
MAX_CELL_CHARS = 10_000_000
HEADER_SEARCH_ROWS = 50
SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".parquet", ".xlsx")

Rows = Iterator[tuple[int, list[str]]]  # the row's number as an editor shows it, and its cells


def fold(text: str) -> str:
    """The form in which headers and labels are compared."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def read(path: Path, columns: Sequence[str], encoding: str = "utf-8-sig") -> Rows:
    """The named columns of every row that is not empty."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise DataError(f"{path} is not a table; use a file ending in {', '.join(SUFFIXES)}.")
    limit = MAX_XLSX_BYTES if suffix == ".xlsx" else MAX_BYTES
    if path.stat().st_size > limit:
        raise DataError(f"{path} is over the limit of {limit // 2**20:,} MiB; use a part of it.")
    if suffix == ".parquet":
        rows = _parquet(path, columns)
    elif suffix == ".xlsx":
        rows = _xlsx(path, columns)
    elif suffix in (".jsonl", ".ndjson"):
        rows = _json_lines(path, columns, encoding)
    else:
        rows = _delimited(path, columns, encoding)
    try:
        with files.decoding(path, "save it as UTF-8, or name its encoding (--encoding)"):
            yield from itertools.islice(rows, MAX_ROWS)
            if next(rows, None):
                raise _too_many_rows(path)
    except (LookupError, UnicodeError) as error:
        raise DataError(f"{path} cannot be read as {encoding}: {error}.") from None


def has_columns(path: Path, columns: Sequence[str], encoding: str) -> bool:
    try:
        next(read(path, columns, encoding), None)
    except DataError:
        return False
    return True


def _too_many_rows(path: Path) -> DataError:
    return DataError(f"{path} is over the limit of {MAX_ROWS:,} rows; use a part of it.")


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    if value is None or value != value:  # NaN is how data frames spell an empty cell
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list | dict | bool):
        return msgspec.json.encode(value).decode()
    return value.decode() if isinstance(value, bytes) else str(value)


def _positions(path: Path, header: Sequence[str], columns: Sequence[str]) -> list[int]:
    folded = [fold(name) for name in header]
    for column in columns:
        if (count := folded.count(fold(column))) != 1:
            found = ", ".join(repr(name.strip()[:40]) for name in header[:30] if name.strip())
            problem = f"{count} columns named" if count else "no column"
            raise DataError(f"{path} has {problem} '{column}'; found {found or 'no columns'}.")
    return [folded.index(fold(column)) for column in columns]


def _find_header(rows: Iterable[Sequence[Any]], columns: Sequence[str]) -> tuple[Any, int]:
    """How well the best of the first rows serves as the header, and which row that is."""
    wanted = {fold(column) for column in columns}
    best = ((0, False), 0)
    for index, row in enumerate(itertools.islice(rows, HEADER_SEARCH_ROWS)):
        names = {fold(_text(cell)) for cell in row} - {""}
        if (fit := (len(wanted & names), len(names) > 1)) > best[0]:
            best = (fit, index)
        if wanted <= names:
            break
    return best


def _below_header(
    path: Path, rows: Iterator[tuple[int, list[str]]], header_index: int, columns: Sequence[str]
) -> Rows:
    _, header = next(itertools.islice(rows, header_index, None), (0, []))
    positions = _positions(path, header, columns)
    width = max(index + 1 for index, name in enumerate(header) if name.strip())
    for number, row in rows:
        if len(row) != len(header):
            if "".join(row[width:]).strip():
                raise DataError(
                    f"{path}, line {number}: {len(row)} cells under a header of {len(header)}; "
                    "put quotes around text that contains the separator."
                )
            row = row + [""] * width
        if row != header and any(map(str.strip, row)):
            yield number, [row[position] for position in positions]


def _delimited(path: Path, columns: Sequence[str], encoding: str) -> Rows:
    csv.field_size_limit(MAX_CELL_CHARS)
    with path.open(encoding=encoding, newline="") as file:

        def rows(delimiter: str, *, strict: bool) -> Rows:
            file.seek(0)
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=strict)
            line = 1
            try:
                for row in reader:
                    yield line, row
                    line = reader.line_num + 1
            except csv.Error as error:
                raise DataError(
                    f"{path}, line {line}: {error}; a cell that starts with a quote must end with "
                    f"one, double the quotes inside it, and stay under {MAX_CELL_CHARS:,} "
                    "characters."
                ) from None

        # The separator is the one under which the wanted columns appear.
        delimiters = "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|"
        headers = {
            delimiter: _find_header((row for _, row in rows(delimiter, strict=False)), columns)
            for delimiter in delimiters
        }
        delimiter = max(headers, key=lambda each: headers[each][0])
        yield from _below_header(path, rows(delimiter, strict=True), headers[delimiter][1], columns)


def _xlsx(path: Path, columns: Sequence[str]) -> Rows:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = {
                n: book.get_sheet_by_name(n, load_merged_cells=False) for n in book.sheet_names
            }
    except CalamineError as error:
        raise DataError(f"{path} is not a readable xlsx file: {error}.") from None
    headers = {
        name: _find_header(sheet.iter_rows(), columns)
        for name, sheet in sheets.items()
        if sheet.height
    }
    if not headers:
        raise DataError(f"{path} is empty.")
    wanted = len(set(map(fold, columns)))
    if len(full := [name for name, (fit, _) in headers.items() if fit[0] == wanted]) > 1:
        raise DataError(f"{path} has these columns on sheets {', '.join(full)}; keep only one.")
    name = max(headers, key=lambda each: headers[each][0])
    rows = enumerate(([_text(cell) for cell in row] for row in sheets[name].iter_rows()), 1)
    yield from _below_header(path, rows, headers[name][1], columns)


def _parquet(path: Path, columns: Sequence[str]) -> Rows:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            if file.metadata.num_rows > MAX_ROWS:
                raise _too_many_rows(path)
            header = file.schema_arrow.names
            names = [header[position] for position in _positions(path, header, columns)]
            rows = (
                row
                for batch in file.iter_batches(8192, columns=list(set(names)))
                for row in zip(*(map(_text, batch[n].to_pylist()) for n in names), strict=True)
            )
            yield from ((number, list(row)) for number, row in enumerate(rows, 1) if any(row))
    except pyarrow.ArrowException as error:
        raise DataError(f"{path} is not a readable Parquet file: {error}.") from None


def _json_lines(path: Path, columns: Sequence[str], encoding: str) -> Rows:
    with path.open(encoding=encoding) as file:
        records = ((n, _record(path, n, line)) for n, line in enumerate(file, 1) if line.strip())
        first = list(itertools.islice(records, HEADER_SEARCH_ROWS))
        _positions(path, list({fold(key): key for _, r in first for key in r}.values()), columns)
        layouts: dict[tuple[str, ...], list[str]] = {}  # a line's keys: those that are the columns
        for number, record in itertools.chain(first, records):
            if (keys := tuple(record)) not in layouts:
                # Some writers drop the key of an empty cell.
                present = set(map(fold, keys))
                header = [*keys, *(c for c in set(map(fold, columns)) if c not in present)]
                layouts[keys] = [header[p] for p in _positions(path, header, columns)]
            if record:
                yield number, [_text(record.get(key)) for key in layouts[keys]]


def _record(path: Path, number: int, line: str) -> dict[str, Any]:
    try:
        record = json.loads(line)  # it takes the NaN that Python writes for an empty cell
        if "\\u" in line:
            msgspec.json.encode(record)  # fails on half of a character, which no model can be sent
    except (ValueError, RecursionError) as error:
        problem = getattr(error, "msg", error)
        raise DataError(f"{path}, line {number} is not a JSON object: {problem}.") from None
    if not isinstance(record, dict):
        raise DataError(f"{path}, line {number} is not a JSON object; write one object per line.")
    return record
