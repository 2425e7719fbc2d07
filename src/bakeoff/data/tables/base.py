"""What the readers of all formats share."""

import unicodedata
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

import msgspec

from bakeoff.errors import DataError

UTF8 = "utf-8-sig"
MAX_ROWS = 5_000_000
MAX_COLUMNS = 20_000
MAX_ROW_CHARS = 12_000_000
# Real tables pack to about a fifth. A file may unpack to the larger of these two.
MAX_EXPANSION = 100
FREE_BYTES = 256 * 2**20

# Its number as an editor shows it, one cell per column, and why it cannot be read whole, or "".
Row = tuple[int, list[str], str]


@dataclass(frozen=True)
class Request:
    path: Path
    columns: Sequence[str]  # names, or numbers from 1
    optional: Sequence[str]
    encoding: str
    whole: bool
    if_missing: str  # how to name another column


@dataclass(frozen=True)
class Table:
    header: list[str]
    positions: list[int]  # of the wanted columns
    optional: dict[str, int]  # the optional columns that it has, and their positions
    rows: Iterator[Row]  # without the empty ones
    headerless: bool = False  # then `header` counts from 1
    class_names: dict[int, list[str]] = field(default_factory=dict)  # what 0, 1, ... stand for
    notes: list[str] = field(default_factory=list)  # for the user; complete once the rows are read


# Yields one table, and keeps its file open until it is closed.
Reader = Generator[Table, None, None]


def fold(text: str) -> str:
    """The form in which headers and labels are compared."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if value is None or value != value:  # NaN is how data frames spell an empty cell
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(Decimal(repr(value))))  # int(1e23) would end in digits that nobody typed
    if isinstance(value, list | dict | bool):
        return msgspec.json.encode(value, enc_hook=str).decode()
    return value.decode() if isinstance(value, bytes) else str(value)


def allowance(path: Path) -> int:
    """The bytes that a packed file may unpack to."""
    return max(FREE_BYTES, MAX_EXPANSION * path.stat().st_size)


def expands(path: Path, limit: int) -> DataError:
    return DataError(
        f"{path} unpacks to over {limit // 2**20:,} MiB, the limit for a file of its size; "
        "use a part of it, or save it as CSV."
    )


def too_many_rows(path: Path) -> DataError:
    return DataError(f"{path} is over the limit of {MAX_ROWS:,} rows; use a part of it.")


def too_many_columns(path: Path) -> DataError:
    return DataError(f"{path} is over the limit of {MAX_COLUMNS:,} columns; use a part of it.")


def too_long(path: Path, where: str) -> DataError:
    return DataError(
        f"{path}, {where} is over the limit of {MAX_ROW_CHARS:,} characters for a row; "
        "check that the file is a table."
    )
