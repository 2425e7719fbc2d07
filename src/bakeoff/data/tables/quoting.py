"""Whether a double quote at the start of a cell is a quote or text.

In a CSV file it is a quote. TSV comes both ways: spreadsheets and data frames quote, while most
published files just join their cells with tabs. So a TSV file's own lines are the evidence.
"""

import itertools
from collections.abc import Iterator, Sequence
from enum import Enum

from bakeoff.data.tables.base import Row
from bakeoff.data.tables.lines import Lines
from bakeoff.errors import DataError

EVIDENCE_ROWS = 5_000
_HOW_TO_QUOTE = "a cell that starts with a quote must end with one, and double the quotes inside it"


class Quotes(Enum):
    TEXT = "text"
    QUOTES = "quotes"
    UNSURE = "unsure"  # taken for quotes, until they join lines that look like rows


def judge(lines: Lines, width: int) -> Quotes:
    """How a TSV file whose header has `width` cells uses quotes."""
    quoted = text = joined = 0
    with_quotes = ((number, line) for number, line in lines if '"' in line)
    for number, line in itertools.islice(with_quotes, EVIDENCE_ROWS):
        cells, taken, error = lines.record(line)
        if error or len(cells) != width:
            text += len(lines.split(line)) == width
            lines.put_back(number, taken)
        elif _are_rows(lines, taken, width):
            joined += 1
        elif cells == lines.split(line):
            text += 1  # a writer that quotes would have quoted this cell
        elif len(taken) > 1 or any('"' in cell or "\t" in cell for cell in cells):
            quoted += 1
    if (text and text + joined >= quoted) or (joined and not quoted):
        return Quotes.TEXT
    return Quotes.QUOTES if quoted and not text else Quotes.UNSURE


def tab_records(lines: Lines, width: int, quotes: Quotes) -> Iterator[Row]:
    for number, line in lines:
        if '"' not in line:
            yield number, lines.split(line), ""
            continue
        plain = lines.split(line)
        cells, taken, error = lines.record(line)
        joined = not error and _are_rows(lines, taken, width)
        if quotes is Quotes.TEXT:
            # Text pasted from a spreadsheet has quotes only where a cell has a tab or a break.
            needed = len(cells) == width and (len(taken) > 1 or len(plain) != width)
            if needed and not joined:
                # With one column, nothing tells such a cell from several rows.
                yield number, cells, _joins(number, taken) if width == 1 < len(taken) else ""
            else:
                lines.put_back(number, taken)
                yield number, plain, ""
        elif error:
            yield _broken(lines, number, taken, error)
        elif joined and quotes is Quotes.UNSURE:
            yield number, cells, _joins(number, taken)
        else:
            yield number, cells, ""


def records(lines: Lines, sample: Sequence[Sequence[str]]) -> Iterator[Row]:
    """Those of a CSV file. `sample` holds some of its rows, to know a row by."""
    firsts = {row[0] for row in sample if len(row) > 1 and row[0].strip()}
    lasts = {row[-1] for row in sample if len(row) > 1 and row[-1].strip()}

    def is_row(line: str, side: int) -> bool:
        cells = lines.split(line)
        if len(cells) < 2:
            return False
        if side == 0:  # in prose, a space follows the comma
            return cells[0] in firsts and not cells[1].startswith(" ")
        return cells[-1] in lasts

    for number, line in lines:
        if '"' not in line:
            yield number, lines.split(line), ""
            continue
        cells, taken, error = lines.record(line)
        if error:
            yield _broken(lines, number, taken, error)
        elif len(taken) > 1 and any(
            all(is_row(each, side) for each in taken if each.strip()) for side in (0, -1)
        ):
            yield number, cells, _joins(number, taken)
        else:
            yield number, cells, ""


def _are_rows(lines: Lines, taken: list[str], width: int) -> bool:
    """Whether the lines that a pair of quotes joins would be rows without it."""
    if len(taken) == 1 or width == 1:
        return False
    fit = [line.count(lines.delimiter) >= width - 1 for line in taken if line.strip()]
    return fit[0] and fit[-1] and 2 * sum(fit) > len(fit)


def _joins(number: int, taken: list[str]) -> str:
    return (
        f"line {number}: quotes make one cell of lines {number} to {number + len(taken) - 1}, "
        f"which look like rows of their own; {_HOW_TO_QUOTE}"
    )


def _broken(lines: Lines, number: int, taken: list[str], error: str) -> Row:
    problem = f"line {number}: {error}; {_HOW_TO_QUOTE}"
    if len(taken) > 1 or taken[0].count('"') % 2:  # where the next row starts is then unknown
        raise DataError(f"{lines.path}, {problem}.")
    return number, lines.split(taken[0]), problem
