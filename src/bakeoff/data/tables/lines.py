"""The lines of a delimited file, gathered into records where double quotes join them."""

import csv
import functools
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from bakeoff.data.tables.base import (
    MAX_COLUMNS,
    MAX_ROW_CHARS,
    MAX_ROWS,
    too_long,
    too_many_columns,
    too_many_rows,
)
from bakeoff.errors import DataError

MAX_LINES = 20 * MAX_ROWS
MAX_REREAD_LINES = 10_000_000  # or quotes that never close could take quadratic time


class Lines:
    """Numbered lines from the start of a file. Those read in vain can be put back."""

    def __init__(self, path: Path, file: TextIO, delimiter: str) -> None:
        file.seek(0)
        csv.field_size_limit(MAX_ROW_CHARS)
        self.path = path
        self.delimiter = delimiter
        read = functools.partial(file.readline, MAX_ROW_CHARS + 1)
        first = read().removeprefix("\ufeff")
        self._fresh = enumerate(itertools.chain([first], iter(read, "")), 1)
        self._put_back: list[tuple[int, str]] = []  # the next is the last
        self._reread = 0
        self._spaced_quote = f'{delimiter} "'
        # Most records are one line, and making a reader for each would take longer than reading.
        self._line: list[str] = []
        self._one_line = csv.reader(iter(self._line.pop, ""), delimiter=delimiter, strict=True)

    def __iter__(self) -> Iterator[tuple[int, str]]:
        while line := self._put_back.pop() if self._put_back else next(self._fresh, None):
            if len(line[1]) > MAX_ROW_CHARS:
                raise too_long(self.path, f"line {line[0]}")
            if line[0] > MAX_LINES:
                raise too_many_rows(self.path)
            yield line

    def split(self, line: str) -> list[str]:
        """Its cells, with any quotes as text."""
        cells = line.rstrip("\r\n").split(self.delimiter, MAX_COLUMNS)
        if len(cells) > MAX_COLUMNS:
            raise too_many_columns(self.path)
        return cells

    def record(self, first: str) -> tuple[list[str], list[str], str]:
        """The cells of the record that starts with this line, its lines, and what breaks it."""
        if self._spaced_quote not in first:
            self._line.append(first)
            try:
                if len(cells := next(self._one_line)) <= MAX_COLUMNS:
                    return cells, [first], ""
            except (csv.Error, IndexError):  # the latter: it asked for a second line
                pass
        return self._any_record(first)

    def _any_record(self, first: str) -> tuple[list[str], list[str], str]:
        taken = [first]

        def feed() -> Iterator[str]:
            yield first
            size = len(first)
            for _, line in self:
                taken.append(line)
                if (size := size + len(line)) > MAX_ROW_CHARS:
                    return
                yield line

        # Typed by hand, a quoted cell often follows a space. Otherwise spaces are text.
        spaced = self._spaced_quote in first and any(
            cell.startswith(' "') for cell in next(csv.reader([first], delimiter=self.delimiter))
        )
        reader = csv.reader(feed(), delimiter=self.delimiter, strict=True, skipinitialspace=spaced)
        try:
            cells = next(reader)
        except csv.Error as error:
            return [], taken, str(error)
        if len(cells) > MAX_COLUMNS:
            raise too_many_columns(self.path)
        return cells, taken, ""

    def put_back(self, number: int, taken: list[str]) -> None:
        """Return all but the first of the lines that `record` took from line `number` on."""
        if len(taken) == 1:
            return
        self._reread += len(taken)
        if self._reread > MAX_REREAD_LINES + 10 * number:
            raise DataError(
                f"{self.path}, line {number}: too many quotes are never closed; save the file "
                "with double quotes around such cells, and those inside them doubled."
            )
        self._put_back += reversed(list(enumerate(taken[1:], number + 1)))
