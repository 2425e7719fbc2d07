"""Find a table's header, and the wanted columns in it."""

import re
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bakeoff.data.tables.base import Request, Row, fold
from bakeoff.errors import DataError

SEARCH_ROWS = 50
ONLY_DOUBLE_QUOTES = "only double quotes count as quotes, and single ones are text"
_NUMBER = re.compile(r"[1-9][0-9]{0,5}")
_UNNAMED = re.compile(r"\s*(Unnamed: \d+)?\s*")  # as pandas saves a column without a name


class Found(NamedTuple):
    fit: tuple[int, bool]  # the wanted columns that it has, and whether it has several columns
    at: int  # which of the rows
    headerless: bool = False  # then that row is the first of the data


def find(rows: Sequence[Sequence[str]], columns: Sequence[str]) -> Found:
    """The best of the first rows to serve as the header."""
    names = {fold(column) for column in columns if not _NUMBER.fullmatch(column)}
    numbers = {column for column in columns if _NUMBER.fullmatch(column)}
    best = Found((0, False), 0)
    for at, row in enumerate(rows[:SEARCH_ROWS]):
        cells = {fold(cell) for cell in row} - {""}
        if not cells:
            continue
        there = sum(number in cells or int(number) <= len(row) for number in numbers)
        fit = (len(names & cells) + there, len(cells) > 1)
        if not names:
            return Found(fit, at, headerless=not _names_by_number(row, numbers))
        if len(names & cells) == 1 and _is_data(rows, at):  # such as "text" in a column of types
            continue
        if fit > best.fit:
            best = Found(fit, at)
        if names <= cells:
            break
    return best


def _is_data(rows: Sequence[Sequence[str]], at: int) -> bool:
    """Whether this row looks like data, below one that is full enough to be its header."""
    row = rows[at]
    if not any(_filled(above) >= max(_filled(row), 2) for above in rows[:at]):
        return False
    others = [other for other in rows if other != row]
    return any(cell.strip().isdecimal() for cell in row) or _shares_a_value(row, others)


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _shares_a_value(row: Sequence[str], others: Sequence[Sequence[str]]) -> bool:
    pairs = (pair for other in others for pair in zip(row, other, strict=False))
    return any(ours.strip() and ours == theirs for ours, theirs in pairs)


def _names_by_number(row: Sequence[str], numbers: set[str]) -> bool:
    """Whether this is a header such as `0,1`, which a data frame without names is saved with."""
    cells = [cell.strip() for cell in row if cell.strip()]
    counts_up = len(cells) > 1 and cells == [str(n) for n in range(len(cells))]
    return counts_up or (all(map(str.isdecimal, cells)) and numbers <= set(cells))


def locate(request: Request, header: Sequence[str]) -> tuple[list[int], dict[str, int]]:
    """The positions of the wanted columns, and of those optional ones that are there."""
    folded = [fold(name) for name in header]
    # Numbers are all names or all places, so that two of them never mean one column.
    by_place = not all(column in folded for column in request.columns if _NUMBER.fullmatch(column))

    def matches(column: str) -> list[int]:
        if _NUMBER.fullmatch(column) and (by_place or column not in folded):
            return [int(column) - 1] if int(column) <= len(header) else []
        return [position for position, name in enumerate(folded) if name == fold(column)]

    for column in request.columns:
        if len(found := matches(column)) != 1:
            problem = f"{len(found)} columns named" if found else "no column"
            names = ", ".join(repr(name.strip()[:40]) for name in header[:30] if name.strip())
            raise DataError(
                f"{request.path} has {problem} '{column}'; found {names or 'no columns'}."
                f"{request.if_missing if names else ''}"
            )
    optional = {name: found[0] for name in request.optional if len(found := matches(name)) == 1}
    return [matches(column)[0] for column in request.columns], optional


def hint(request: Request, header: Sequence[str], below: Sequence[Sequence[str]]) -> str:
    """Why a row of a file may lack the wanted names."""
    names = {fold(name) for name in header} - {""}
    wanted = {fold(column) for column in request.columns if not _NUMBER.fullmatch(column)}
    if any(f"'{name}'" in names for name in wanted):
        return f" Note that {ONLY_DOUBLE_QUOTES}."
    if not names or not wanted or wanted & names:
        return ""
    by_number = "give the columns by number, from 1, such as 2 for the second"
    if _shares_a_value(header, below):
        return f" That row looks like data, so the header is missing: add one, or {by_number}."
    return f" If the header is missing, add one, or {by_number}."


def named_width(header: Sequence[str], positions: Sequence[int]) -> int:
    """The number of columns, less those at the end that are neither named nor wanted."""
    named = [position for position, name in enumerate(header) if not _UNNAMED.fullmatch(name)]
    return max([*named, *positions]) + 1


def spill_position(header: Sequence[str], positions: Sequence[int]) -> int | None:
    """Where the rest of a text lies, if the table was made from a CSV file that had split it."""
    width = named_width(header, positions)
    return width if positions[0] == width - 1 and width < len(header) else None


def spilt(where: str) -> str:
    return (
        f"{where}: the text seems to go on in the next column, which has no name; join the two, "
        "or name that column"
    )


def settle(
    request: Request, rows: Sequence[Sequence[str]], found: Found
) -> tuple[list[str], list[int], dict[str, int]]:
    """The header among a file's first rows, and what `locate` finds in it."""
    header = list(rows[found.at]) if rows else []
    if found.headerless:
        header = _numbered(rows[found.at :], request.columns)
    try:
        return header, *locate(request, header)
    except DataError as error:
        raise DataError(f"{error}{hint(request, header, rows[found.at + 1 :])}") from None


def notes(rows: Sequence[Sequence[str]], found: Found, where: str) -> list[str]:
    """What was assumed about the first rows. `where` is the place of the one that was found."""
    if found.headerless:
        return [f"{where} is read as data, since the columns are given by number"]
    if any(map(_filled, rows[: found.at])):
        return [f"{where} is read as the header, and what is above it is skipped"]
    return []


def _numbered(rows: Sequence[Sequence[str]], columns: Sequence[str]) -> list[str]:
    """Columns that most rows leave empty get no name, so that text which spills there is seen."""
    filled = [max((n for n, cell in enumerate(row, 1) if cell.strip()), default=0) for row in rows]
    wanted = [int(column) for column in columns if int(column) <= max(map(len, rows))]
    named = max([min(statistics.multimode(filter(None, filled)), default=0), *wanted])
    usual = min(statistics.multimode(len(row) for row in rows if row))
    return [str(number) for number in range(1, named + 1)] + [""] * (usual - named)


def without_repeats(request: Request, header: list[str], rows: Iterator[Row]) -> Iterator[Row]:
    """Drop the header that joining two files leaves in the middle, with its byte-order mark."""
    names = [fold(name) for name in header]
    starts = {spelling for name in header for spelling in (name, name.lower(), name.title())}
    for row in rows:
        number, cells, _ = row
        if cells and (cells[0] in starts or cells[0].startswith("\ufeff")):
            again = [fold(cell.removeprefix("\ufeff").strip('"')) for cell in cells]
            if cells == header or again == names:
                continue
            if sorted(again) == sorted(names):
                raise DataError(
                    f"{request.path}, row {number} is the header again, in another order; "
                    "give the rows below it the columns of those above."
                )
        yield row


def can_repeat(header: list[str], found: Found) -> bool:
    """With one column, a row that equals the header may be a text."""
    return not found.headerless and _filled(header) > 1
