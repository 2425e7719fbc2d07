"""Decide a table's rows in batches, with a bounded number of them in memory."""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bakeoff.console import say
from bakeoff.data import tables
from bakeoff.data.wording import Wording
from bakeoff.deploy.decider import Decider
from bakeoff.deploy.member import failed
from bakeoff.errors import ConfigError
from bakeoff.measure.progress import Progress
from bakeoff.records import Answer

BATCH_S = 1.0  # about what a kill can lose
MOST_ROWS = 2048
MOST_CHARACTERS = 4_000_000
MOST_TOLD = 5  # of the rows that cannot be read


class Decided(NamedTuple):
    number: int
    cells: list[str]
    own_id: str | None
    answer: Answer


@dataclass(frozen=True)
class Sheet:
    """A table that has been read through once, so that a fault in it costs no request."""

    path: Path
    encoding: str
    names: dict[str, str]  # the table's for each of the task's columns
    id: str | None
    header: list[str]
    rows: int

    @classmethod
    def of(cls, path: Path, task: Wording, renamed: dict[str, str], encoding: str) -> "Sheet":
        names = {column: column for column in task.columns} | renamed
        with _opened(path, names, task.id, encoding) as table:
            rows = unreadable = 0
            for _, _, problem in table.rows:
                rows += 1
                unreadable += bool(problem)
                if problem and unreadable <= MOST_TOLD:
                    say(f"{path}, {problem}. That row gets no answer.")
            for note in table.notes:
                say(f"{path}, {note}.")
            return cls(path, encoding, names, task.id, table.header, rows)

    def decided(self, decider: Decider, skip: int = 0) -> Iterator[list[Decided]]:
        with _opened(self.path, self.names, self.id, self.encoding) as table:
            places = table.optional | dict(zip(self.names, table.positions, strict=True))
            id_place = places.get(self.id or "")
            rows, size = itertools.islice(table.rows, skip, None), 1
            while batch := _take(rows, max(size, 2 * decider.in_flight - 1)):
                start = time.monotonic()
                readable = [cells for _, cells, problem in batch if not problem]
                inputs = [{name: cells[at] for name, at in places.items()} for cells in readable]
                answers = iter(decider.answers(inputs))
                fitting = int(len(batch) * BATCH_S / max(time.monotonic() - start, 1e-6))
                size = min(fitting, 4 * len(batch), MOST_ROWS)
                yield [
                    Decided(
                        number,
                        cells,
                        None if id_place is None else cells[id_place],
                        failed("unreadable_row") if problem else next(answers),
                    )
                    for number, cells, problem in batch
                ]

    def with_progress(self, decider: Decider, skip: int = 0) -> Iterator[list[Decided]]:
        progress = Progress()
        progress.begin(self.path.name, self.rows - skip)
        try:
            for batch in self.decided(decider, skip):
                yield batch
                progress.advance(len(batch))
        finally:
            progress.close()


def renamed_columns(task: Wording, pairs: Sequence[str]) -> dict[str, str]:
    """From `--column TASKS=YOURS`."""
    known = {tables.fold(name): name for name in (*task.columns, task.id) if name}
    renamed = {}
    for pair in pairs:
        ours, _, yours = pair.partition("=")
        if tables.fold(ours) not in known or not yours:
            raise ConfigError(
                f"--column {pair} must be TASKS=YOURS, where TASKS is one of the columns of "
                f"{task.name}: {', '.join(known.values())}."
            )
        renamed[known[tables.fold(ours)]] = yours
    return renamed


def _opened(
    path: Path, names: dict[str, str], own_id: str | None, encoding: str
) -> AbstractContextManager[tables.Table]:
    optional = [own_id] if own_id else []
    advice = " If yours has another name, give it with --column TASKS=YOURS."
    columns = list(names.values())
    return tables.opened(path, columns, encoding, optional=optional, whole=True, if_missing=advice)


def _take(rows: Iterator[tables.Row], most: int) -> list[tables.Row]:
    batch, characters = [], 0
    for row in itertools.islice(rows, most):
        batch.append(row)
        characters += sum(map(len, row[1])) + len(row[1])
        if characters > MOST_CHARACTERS:
            break
    return batch
