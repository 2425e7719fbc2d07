"""Parquet."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bakeoff.data.tables import header
from bakeoff.data.tables.base import (
    MAX_ROW_CHARS,
    MAX_ROWS,
    Reader,
    Request,
    Row,
    Table,
    allowance,
    as_text,
    expands,
    too_long,
    too_many_rows,
)
from bakeoff.errors import DataError

BATCH_ROWS = 8192
BATCH_BYTES = 64 * 2**20
_BYTES_A_VALUE = 32  # in a list, once Python holds it


def opened(request: Request) -> Reader:
    import pyarrow.parquet

    path = request.path
    try:
        file = pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False)
        names = file.schema_arrow.names
    except _unreadable() as error:
        raise _refusal(path, error) from None
    with file:
        if file.metadata.num_rows > MAX_ROWS:
            raise too_many_rows(path)
        positions, optional = header.locate(request, names)
        spill = header.spill_position(names, positions)
        wanted = {*positions, *optional.values(), *([] if spill is None else [spill])}
        if request.whole and len(set(names)) < len(names):
            raise DataError(f"{path} has two columns of one name; rename one.")
        needed = set(range(len(names))) if request.whole else wanted
        rows = _rows(path, file, names, needed, positions, spill)
        named = {p: found for p in positions if (found := _class_names(file, names[p]))}
        yield Table(names, positions, optional, rows, class_names=named)


def _unreadable() -> tuple[type[Exception], ...]:
    import pyarrow

    return pyarrow.ArrowException, OSError, ValueError, OverflowError, LookupError


def _refusal(path: Path, error: Exception) -> DataError:
    return DataError(f"{path} is not a readable Parquet file: {' '.join(str(error).split())}.")


def _class_names(file: Any, column: str) -> list[str]:
    """Hugging Face saves a class as its number, and the names beside the schema."""
    try:
        feature = json.loads(file.schema_arrow.metadata[b"huggingface"])["info"]["features"][column]
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        return [as_text(name) for name in inner["names"]]
    except (LookupError, TypeError, ValueError, AttributeError):
        return []


def _rows(
    path: Path,
    file: Any,
    names: list[str],
    needed: set[int],
    positions: list[int],
    spill: int | None,
) -> Iterator[Row]:
    left = limit = allowance(path)
    number = 0
    try:
        for batch in _batches(path, file, [names[position] for position in needed], limit):
            blank = [""] * batch.num_rows
            columns = [
                _texts(batch[name], wanted=position in positions) if position in needed else blank
                for position, name in enumerate(names)
            ]
            for row in zip(*columns, strict=True):
                number += 1
                if (size := sum(map(len, row))) > MAX_ROW_CHARS:
                    raise too_long(path, f"row {number}")
                if (left := left - size) < 0:
                    raise expands(path, limit)
                if not size and len(needed) > 1:
                    continue
                spilt = spill is not None and row[spill].strip()
                yield number, list(row), header.spilt(f"row {number}") if spilt else ""
        if number != file.metadata.num_rows:
            raise ValueError(f"it holds {number:,} of its {file.metadata.num_rows:,} rows")
    except _unreadable() as error:
        raise _refusal(path, error) from None


def _texts(column: Any, *, wanted: bool) -> list[str]:
    try:
        return [as_text(value) for value in column.to_pylist()]
    except (ValueError, OverflowError):
        return [_text(cell, wanted=wanted) for cell in column]


def _text(cell: Any, *, wanted: bool) -> str:
    try:
        return as_text(cell.as_py())
    except UnicodeDecodeError as error:
        if wanted:
            raise ValueError(f"{error.object[:40]!r} is not UTF-8 text") from None
        return error.object.hex()  # an image, say
    except (ValueError, OverflowError):  # a time that Python cannot hold, such as in nanoseconds
        return as_text(cell.cast("string").as_py())


def _batches(path: Path, file: Any, columns: list[str], limit: int) -> Iterator[Any]:
    """A value that is stored once can fill every row, so the longest sets a batch's size."""
    import pyarrow.parquet

    schema = [file.schema.column(index) for index in range(file.metadata.num_columns)]
    leaves = {
        index: leaf
        for index, leaf in enumerate(schema)
        if any(f"{leaf.path}.".startswith(f"{column}.") for column in columns)
    }
    for number in range(file.num_row_groups):
        # Damaged metadata ends the process if asked for directly, but reading no rows raises.
        next(file.reader.iter_batches(0, [number], list(leaves), use_threads=False), None)
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    if sum(g.column(index).total_uncompressed_size for g in groups for index in leaves) > limit:
        raise expands(path, limit)
    texts = [leaf.path for leaf in leaves.values() if leaf.physical_type == "BYTE_ARRAY"]
    with pyarrow.parquet.ParquetFile(
        path, metadata=file.metadata, read_dictionary=texts, buffer_size=2**20, pre_buffer=False
    ) as packed:
        for number, group in enumerate(groups):
            row_bytes = 1
            for index, leaf in leaves.items():
                chunk = group.column(index)
                in_lists = max(chunk.num_values - group.num_rows, 0)
                if in_lists * _BYTES_A_VALUE > limit:
                    raise expands(path, limit)
                longest = _longest(packed, number, leaf, chunk) if group.num_rows else 0
                if in_lists * longest > limit:
                    raise expands(path, limit)
                row_bytes += (longest + _BYTES_A_VALUE) * (1 + in_lists // max(group.num_rows, 1))
            size = max(1, min(BATCH_ROWS, BATCH_BYTES // row_bytes))
            yield from file.iter_batches(size, [number], columns, use_threads=False)


def _longest(packed: Any, group: int, leaf: Any, chunk: Any) -> int:
    """A bound on the bytes of a value that takes next to none in the file."""
    import pyarrow
    import pyarrow.compute

    if leaf.physical_type != "BYTE_ARRAY":
        return int(max(leaf.length, 0))
    if "DELTA_BYTE_ARRAY" in chunk.encodings:  # a value may repeat all of the one before it
        return int(chunk.total_uncompressed_size)
    if not any("DICTIONARY" in encoding for encoding in chunk.encodings):
        return 0
    if (
        first := next(packed.iter_batches(1, [group], [leaf.path], use_threads=False), None)
    ) is None:
        return 0
    values = first.column(0)
    while pyarrow.types.is_nested(values.type):
        values = values.field(0) if pyarrow.types.is_struct(values.type) else values.values
    if not pyarrow.types.is_dictionary(values.type):
        return int(chunk.total_uncompressed_size)
    return int(pyarrow.compute.max(pyarrow.compute.binary_length(values.dictionary)).as_py() or 0)
