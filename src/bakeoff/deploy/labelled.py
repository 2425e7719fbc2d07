"""Write a table with its answers. The file appears only when it is whole, and a rerun resumes."""

import csv
import io
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import filelock
import msgspec

from bakeoff import files
from bakeoff.candidates.cascade import Cascade
from bakeoff.console import say
from bakeoff.data.tables import fold
from bakeoff.deploy.answers import clears_threshold
from bakeoff.deploy.decider import Decider
from bakeoff.deploy.privacy import keep_out_of_results
from bakeoff.deploy.table import Decided, Sheet
from bakeoff.deploy.winner import Winner, fingerprint
from bakeoff.errors import ConfigError, DataError
from bakeoff.project import git
from bakeoff.text import spreadsheet_cell

_OUR_HEADER = re.compile(rb'"bakeoff\d*_probability","bakeoff\d*_clears_threshold"')


class Tally(msgspec.Struct):
    """How much of the unfinished file is sure to be whole."""

    job: str  # a hash of the winner, the table and how it is read
    size: int = 0  # in bytes
    rows: int = 0
    cleared: int = 0
    failed: int = 0


def check_place(out: Path, table: Path) -> None:
    if out.suffix.lower() != ".csv":
        raise ConfigError(f"--out writes CSV; name a file such as {out.stem or 'labelled'}.csv.")
    keep_out_of_results(out)
    if out.exists():
        if out.samefile(table):
            raise ConfigError(f"{out} is the table to be read; choose another --out.")
        with out.open("rb") as file:
            if not _OUR_HEADER.search(file.read(2**20)):
                raise ConfigError(
                    f"{out} exists and `decide` did not write it; choose another --out."
                )


def write(out: Path, sheet: Sheet, decider: Decider) -> Tally:
    winner = decider.winner
    partial, note = Path(f"{out}.partial"), Path(f"{out}.resume")
    read_as = (files.file_sha256(sheet.path), sheet.names, sheet.encoding)
    out.parent.mkdir(parents=True, exist_ok=True)
    with _alone(out):
        tally = _resumed(partial, note, files.digest(fingerprint(winner), read_as))
        with partial.open("ab") as file:
            git.exclude(partial)
            file.truncate(tally.size)
            if tally.rows:
                say(f"Resuming {out} after {tally.rows:,} of {sheet.rows:,} rows.")
            else:
                header = [*sheet.header, *_added_columns(sheet.header, winner)]
                file.write(_lines([header], "utf-8-sig"))  # Excel needs the mark to read UTF-8
            for batch in sheet.with_progress(decider, tally.rows):
                file.write(_lines([*row.cells, *_added_cells(row, winner)] for row in batch))
                file.flush()
                os.fsync(file.fileno())
                tally.size = file.tell()
                tally.rows += len(batch)
                tally.cleared += sum(clears_threshold(winner, row.answer) for row in batch)
                tally.failed += sum(not row.answer.ok for row in batch)
                files.write_json(note, tally)
        partial.replace(out)
        note.unlink(missing_ok=True)
    git.exclude(out)
    return tally


@contextmanager
def _alone(out: Path) -> Iterator[None]:
    path = files.cache_dir() / "locks" / files.digest(os.fsencode(out.resolve()))
    try:
        with filelock.FileLock(path, timeout=0):
            yield
    except filelock.Timeout:
        raise ConfigError(f"Another `decide` is writing {out}; choose another --out.") from None


def _resumed(partial: Path, note: Path, job: str) -> Tally:
    if not (partial.is_file() and note.is_file()):
        note.unlink(missing_ok=True)
        return Tally(job)
    try:
        tally = files.read_json(note, Tally)
    except DataError:  # a power cut can empty it
        say(f"{note} is damaged, so the table is begun again.")
        return Tally(job)
    if tally.job != job:
        raise DataError(
            f"{partial} was begun with another table, winner or columns; delete it to start "
            "again, or choose another --out."
        )
    if partial.stat().st_size < tally.size:
        raise DataError(f"{partial} has been cut short; delete it to start again.")
    return tally


def _added_columns(header: Sequence[str], winner: Winner) -> list[str]:
    names = ["label", "probability", "clears_threshold", "error"]
    if isinstance(winner.model, Cascade):
        names.append("decided_by")
    taken = {fold(name).partition("_")[0] for name in header if "_" in name}
    prefixes = itertools.chain(["bakeoff"], (f"bakeoff{n}" for n in itertools.count(2)))
    prefix = next(each for each in prefixes if each not in taken)
    return [f"{prefix}_{name}" for name in names]


def _added_cells(row: Decided, winner: Winner) -> list[object]:
    answer = row.answer
    cells: list[object] = ["", "", "false", answer.error]
    if answer.prediction is not None and answer.probabilities:
        clears = "true" if clears_threshold(winner, answer) else "false"
        label = winner.task.labels[answer.prediction]
        cells = [label, answer.probabilities[answer.prediction], clears, ""]
    if isinstance(winner.model, Cascade):
        cells.append(answer.decided_by or "")
    return cells


def _lines(rows: Iterable[Sequence[object]], encoding: str = "utf-8") -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(spreadsheet_cell, row) for row in rows)
    return text.getvalue().encode(encoding, "backslashreplace")
