"""Read a CSV, TSV, JSON, JSON Lines, Parquet or xlsx file as rows of text."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bakeoff import files
from bakeoff.data.tables import delimited, objects, parquet, xlsx
from bakeoff.data.tables.base import MAX_ROWS, UTF8, Request, Row, Table, fold, too_many_rows
from bakeoff.errors import DataError

__all__ = ["SUFFIXES", "UTF8", "Row", "Table", "fold", "opened", "read"]

MAX_BYTES = 4 * 2**30
MAX_XLSX_BYTES = 256 * 2**20
_READERS = {
    ".csv": delimited.opened,
    ".tsv": delimited.opened,
    ".txt": delimited.opened,
    ".json": objects.opened,
    ".jsonl": objects.opened,
    ".ndjson": objects.opened,
    ".parquet": parquet.opened,
    ".xlsx": xlsx.opened,
}
SUFFIXES = tuple(_READERS)


@contextmanager
def opened(
    path: Path,
    columns: Sequence[str],
    encoding: str = UTF8,
    *,
    optional: Sequence[str] = (),
    whole: bool = False,
    if_missing: str = "",
) -> Iterator[Table]:
    """A table with these columns and at least one row. Without `whole`, others may stay blank."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise DataError(f"{path} is not a table; use a file ending in {', '.join(SUFFIXES)}.")
    limit = MAX_XLSX_BYTES if suffix == ".xlsx" else MAX_BYTES
    if path.stat().st_size > limit:
        raise DataError(f"{path} is over the limit of {limit // 2**20:,} MiB; use a part of it.")
    request = Request(path, columns, optional, encoding, whole, if_missing)
    reader = _READERS[suffix](request)
    try:
        with _decoding(request):
            table = next(reader)
            first = next(table.rows, None)
        if first is None:
            raise DataError(f"{path} has a header and no rows.")
        rows = _limited(request, itertools.chain([first], table.rows))
        yield dataclasses.replace(table, rows=rows)
    finally:
        reader.close()


def read(
    path: Path, columns: Sequence[str], encoding: str = UTF8
) -> Iterator[tuple[int, list[str]]]:
    """The number and the wanted cells of every row. A row that cannot be read is an error."""
    with opened(path, columns, encoding) as table:
        for number, cells, problem in table.rows:
            if problem:
                raise DataError(f"{path}, {problem}.")
            yield number, [cells[position] for position in table.positions]


def _limited(request: Request, rows: Iterator[Row]) -> Iterator[Row]:
    with _decoding(request):
        yield from itertools.islice(rows, MAX_ROWS)
        if next(rows, None):
            raise too_many_rows(request.path)


@contextmanager
def _decoding(request: Request) -> Iterator[None]:
    try:
        with files.decoding(request.path, "save it as UTF-8, or name its encoding (--encoding)"):
            yield
    except (LookupError, UnicodeError) as error:
        raise DataError(f"{request.path} cannot be read as {request.encoding}: {error}.") from None
