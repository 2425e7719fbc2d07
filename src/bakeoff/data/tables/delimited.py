"""CSV and TSV."""

import csv
import itertools
import statistics
from collections.abc import Iterator

from bakeoff.data.tables import header, quoting
from bakeoff.data.tables.base import MAX_COLUMNS, Reader, Request, Row, Table
from bakeoff.data.tables.lines import Lines

SAMPLE_CHARS = 2**20
EVEN_SHARE = 0.8


def opened(request: Request) -> Reader:
    path = request.path
    with path.open(encoding=request.encoding, newline="") as file:
        start = _start(Lines(path, file, ","))
        # The separator is the one under which the wanted columns appear.
        is_csv = path.suffix.lower() == ".csv"
        delimiters = ",;\t|" if is_csv else "\t,;|"
        samples = {each: _sample(start, each) for each in delimiters}
        found = {
            each: header.find([row for _, row in sample], request.columns)
            for each, sample in samples.items()
        }

        def merit(each: str) -> tuple[int, bool, float]:
            wanted, several = found[each].fit
            if not found[each].headerless:
                return wanted, several, 0
            even = _even(samples[each])
            in_prose = not is_csv and each != "\t" and even < EVEN_SHARE  # of plain lines
            return wanted, several and not in_prose, even

        delimiter = max(delimiters, key=merit)
        sample, best = [row for _, row in samples[delimiter]], found[delimiter]
        names, positions, optional = header.settle(request, sample, best)
        skipped = best.at + (not best.headerless)
        above = samples[delimiter][skipped - 1][0] if skipped else 0

        def below() -> Lines:
            lines = Lines(path, file, delimiter)
            for _ in itertools.islice(lines, above):
                pass
            return lines

        if delimiter == "\t":
            all_quoted = above and start[above - 1].startswith('"')
            quotes = quoting.Quotes.QUOTES if all_quoted else quoting.judge(below(), len(names))
            records = quoting.tab_records(below(), len(names), quotes)
        else:
            records = quoting.records(below(), sample[skipped:])
        usual = statistics.mode([len(row) for row in sample[skipped:] if row] or [0])
        if header.can_repeat(names, best):
            records = header.without_repeats(request, names, records)
        line = samples[delimiter][best.at - 1][0] + 1 if best.at else 1
        notes = header.notes(sample, best, f"line {line}")
        rows = _fitted(records, names, positions, delimiter, usual, best.headerless, notes)
        yield Table(names, positions, optional, rows, best.headerless, notes=notes)


def _start(lines: Lines) -> list[str]:
    start: list[str] = []
    size = 0
    for _, line in itertools.islice(lines, 4 * header.SEARCH_ROWS):
        start.append(line)
        if (size := size + len(line)) > SAMPLE_CHARS:
            break
    return start


def _sample(start: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    """The first rows, read leniently, each with the number of its last line."""
    reader = csv.reader(start, delimiter=delimiter, skipinitialspace=True)
    try:
        return [(reader.line_num, row[:MAX_COLUMNS]) for row in reader]
    except csv.Error:
        return []


def _even(sample: list[tuple[int, list[str]]]) -> float:
    """The share of rows that have the commonest number of cells."""
    widths = [len(row) for _, row in sample if row]
    return widths.count(statistics.mode(widths)) / len(widths)


def _fitted(
    records: Iterator[Row],
    names: list[str],
    positions: list[int],
    delimiter: str,
    usual: int,
    headerless: bool,
    notes: list[str],
) -> Iterator[Row]:
    """Give every row the header's width, and say where that is not what it had."""
    full, named = len(names), header.named_width(names, positions)
    short = False
    for number, cells, problem in records:
        if not "".join(cells).strip():
            continue
        if len(cells) > named:
            # Text that spills into an unwanted column pushes that column's empty cell out.
            pushed = len(cells) > max(full, usual) and named - 1 not in positions
            if "".join(cells[named - 1 if pushed else named :]).strip():
                problem = problem or _spilt(number, cells, named, headerless)
            if len(cells) > full:
                last = delimiter.join(cells[full - 1 :]) if problem else cells[full - 1]
                cells = [*cells[: full - 1], last]
        if len(cells) < full:
            if not short and len(cells) < named <= usual:  # it may only lack empty cells
                short = True
                notes.append(
                    f"line {number} is the first with fewer cells than most; if a line break has "
                    "split a text there, put double quotes around such texts"
                )
            cells += [""] * (full - len(cells))
        yield number, cells, problem


def _spilt(number: int, cells: list[str], named: int, headerless: bool) -> str:
    where = "where most rows have" if headerless else "under a header of"
    fix = "put double quotes around text that contains the separator, or name the other columns"
    if any(cell.lstrip().startswith("'") for cell in cells[:named]) and any(
        cell.rstrip().endswith("'") for cell in cells[1:]
    ):
        fix = f"{header.ONLY_DOUBLE_QUOTES}, so put double quotes in their place"
    return f"line {number}: {len(cells)} cells {where} {named}; {fix}"
