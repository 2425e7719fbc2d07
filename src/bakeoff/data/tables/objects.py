"""JSON and JSON Lines: rows whose keys are the columns."""

import functools
from collections.abc import Iterator

import msgspec

from bakeoff.data.tables import header
from bakeoff.data.tables.base import (
    MAX_COLUMNS,
    Reader,
    Request,
    Row,
    Table,
    as_text,
    fold,
    too_many_columns,
)
from bakeoff.data.tables.json_shapes import Record, records
from bakeoff.errors import DataError


def opened(request: Request) -> Reader:
    with request.path.open(encoding=request.encoding) as file:
        names = _keys(request, records(request, file))
        positions, optional = header.locate(request, names)
        needed = set(range(len(names))) if request.whole else {*positions, *optional.values()}
        yield Table(names, positions, optional, _rows(records(request, file), names, needed))


def _keys(request: Request, found: Iterator[Record]) -> list[str]:
    """Some writers drop the key of an empty cell, so any row may bring a new column."""
    names: dict[str, str] = {}
    seen: set[str] = set()
    missing = {fold(column) for column in (*request.columns, *request.optional)}
    first_problem = ""
    for _, record, problem in found:
        first_problem = first_problem or problem
        if not seen.issuperset(record):
            own: set[str] = set()
            for key in record:  # keys that differ in case are one column, unless a row has both
                names.setdefault(f" {key}" if fold(key) in own else fold(key), _spelt(key))
                own.add(fold(key))
            seen.update(record)
            missing -= own
            if len(seen) > MAX_COLUMNS:
                raise too_many_columns(request.path)
        if not missing and not request.whole:
            break
    if not names:
        raise DataError(
            f"{request.path}, {first_problem}." if first_problem else f"{request.path} has no rows."
        )
    return list(names.values())


def _spelt(key: str) -> str:
    return key.encode(errors="backslashreplace").decode()


def _rows(found: Iterator[Record], names: list[str], needed: set[int]) -> Iterator[Row]:
    exact = {name: position for position, name in enumerate(names)}
    folded = {fold(name): position for position, name in enumerate(names)}

    @functools.lru_cache(256)
    def layout(keys: tuple[str, ...]) -> dict[str, int]:
        placed = {key: exact.get(key, folded.get(fold(key), -1)) for key in keys}
        return {key: position for key, position in placed.items() if position in needed}

    for number, record, problem in found:
        if not record and not problem:
            continue
        cells = [""] * len(names)
        placed = layout(tuple(record))
        if len(set(placed.values())) < len(placed):
            problem = f"row {number} has two keys for one column; keep one"
        for key, position in placed.items():
            try:
                cells[position] = cell = as_text(record[key])
                if not cell.isascii():
                    cell.encode()  # fails on half of a character, which no model can be sent
            except (UnicodeError, RecursionError, msgspec.EncodeError) as error:
                cells[position] = _spelt(record[key]) if isinstance(record[key], str) else ""
                cause = getattr(error, "reason", "nested too deeply")
                problem = f"line {number} holds what is not text ({cause}); correct it"
        yield number, cells, problem
