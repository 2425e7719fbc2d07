"""Excel workbooks."""

import itertools
from collections.abc import Iterator
from typing import Any

from bakeoff.data.tables import header
from bakeoff.data.tables.base import Reader, Request, Row, Table, as_text, fold
from bakeoff.errors import DataError


def opened(request: Request) -> Reader:
    from python_calamine import CalamineError, CalamineWorkbook

    from bakeoff.data.tables import xlsx_size

    path = request.path
    try:
        xlsx_size.check(path)
        with CalamineWorkbook.from_path(path) as book:
            sheets = {
                n: book.get_sheet_by_name(n, load_merged_cells=False) for n in book.sheet_names
            }
    except (CalamineError, *xlsx_size.UNREADABLE) as error:
        raise DataError(f"{path} is not a readable xlsx file: {error}.") from None
    samples = {
        name: list(itertools.islice(_cells(request, sheet), header.SEARCH_ROWS))
        for name, sheet in sheets.items()
        if sheet.height
    }
    if not samples:
        raise DataError(f"{path} is empty.")
    found = {name: header.find(sample, request.columns) for name, sample in samples.items()}
    wanted = len(set(map(fold, request.columns)))
    if len(full := [name for name, each in found.items() if each.fit[0] == wanted]) > 1:
        raise DataError(f"{path} has these columns on sheets {', '.join(full)}; keep only one.")
    name = max(found, key=lambda each: found[each].fit)
    best = found[name]
    names, positions, optional = header.settle(request, samples[name], best)
    numbered = enumerate(_cells(request, sheets[name]), 1)
    below = itertools.islice(numbered, best.at + (not best.headerless), None)
    rows = _rows(below, header.spill_position(names, positions))
    if header.can_repeat(names, best):
        rows = header.without_repeats(request, names, rows)
    notes = header.notes(samples[name], best, f"row {best.at + 1}")
    yield Table(names, positions, optional, rows, best.headerless, notes=notes)


def _cells(request: Request, sheet: Any) -> Iterator[list[str]]:
    """Every row from A1 on, so that rows and columns have the numbers that Excel shows."""
    margin = [""] * sheet.start[1]
    try:
        for row in sheet.iter_rows():
            yield [*margin, *map(as_text, row)]
    except (ValueError, OverflowError) as error:
        raise DataError(f"{request.path} is not a readable xlsx file: {error}.") from None


def _rows(below: Iterator[tuple[int, list[str]]], spill: int | None) -> Iterator[Row]:
    for number, cells in below:
        if "".join(cells).strip():
            spilt = spill is not None and cells[spill].strip()
            yield number, cells, header.spilt(f"row {number}") if spilt else ""
