"""Make decisions through the very predictor that was measured."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, Self

from bakeoff import environment
from bakeoff.candidates.base import Predictor
from bakeoff.candidates.cascade import Cascade, CascadePredictor
from bakeoff.candidates.members import Member
from bakeoff.data.examples import tidy_cell
from bakeoff.data.tables.base import as_text
from bakeoff.deploy.answers import typed
from bakeoff.deploy.member import Down, InProcess, Served, failed
from bakeoff.deploy.winner import Winner, load
from bakeoff.errors import DataError
from bakeoff.records import Answer, Case
from bakeoff.servers import keys

Input = str | Mapping[str, Any]  # a text, or the columns where the task reads several


class Decider:
    """Use it in a `with` block, or call `close`. Threads may share one.

    `in_flight` fixes the number of requests that a server gets at once. With `may_be_down` it
    starts even if a server is not there yet.
    """

    def __init__(
        self, path: str | Path | Winner, *, in_flight: int | None = None, may_be_down: bool = False
    ) -> None:
        environment.load()
        self.winner = won = path if isinstance(path, Winner) else load(Path(path))
        self.columns = won.task.columns
        with ExitStack() as stack:
            stack.enter_context(keys.among(keys.claims(each.model for each in won.members)))
            self._members: list[InProcess | Served] = []
            for spec in won.members:
                self._members.append(stack.enter_context(closing(self._start(spec, in_flight))))
                with suppress(*([Down] if may_be_down else [])):
                    self._members[-1].check()
            self._open = stack.pop_all()
        self._predictor: Predictor = self._members[0]
        if isinstance(won.model, Cascade):
            self._predictor = CascadePredictor(won.model, *self._members)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._open.close()

    @property
    def in_flight(self) -> int:
        return max(member.in_flight for member in self._members)

    def check(self) -> None:
        """Raises unless every model is there, and is the one that was measured."""
        for member in self._members:
            member.check()

    def decide(self, row: Input) -> dict[str, Any]:
        return typed(self.winner, self.answers([row])[0])

    def decide_many(self, rows: Iterable[Input]) -> list[dict[str, Any]]:
        """What `decide` gives for each, in order. A row's failure is that row's `error`."""
        if isinstance(rows, str | Mapping):
            raise DataError("decide_many takes a list of rows; give a single one to decide.")
        return [typed(self.winner, answer) for answer in self.answers(rows)]

    def answers(self, rows: Iterable[Input]) -> list[Answer]:
        prepared = [self._case(row) for row in rows]
        cases = [each for each in prepared if isinstance(each, Case)]
        decided = iter(self._predictor.decide(cases) if cases else [])
        return [next(decided) if isinstance(each, Case) else each for each in prepared]

    def cells(self, row: Input) -> Mapping[str, Any]:
        """Raises unless the row has every column that the task reads."""
        cells = row if isinstance(row, Mapping) else {self.columns[0]: row}
        if lacking := [column for column in self.columns if column not in cells]:
            name = self.winner.task.name
            raise DataError(f"Task {name} also needs the columns {', '.join(lacking)}.")
        return cells

    def _start(self, spec: Member, in_flight: int | None) -> InProcess | Served:
        if spec.onnx or spec.tfidf:
            return InProcess(spec)
        return Served(spec, self.winner.artificial_case(), in_flight)

    def _case(self, row: Input) -> Case | Answer:
        """The row's case, or the answer of a row that has none."""
        task = self.winner.task
        cells = self.cells(row)
        try:
            inputs = [as_text(cells[column]) for column in self.columns]
            own_id = as_text(cells.get(task.id)).strip() if task.id else ""
            "".join([*inputs, own_id]).encode()
        except UnicodeError:
            return failed("not_unicode")
        if not task.pinned:
            inputs = [tidy_cell(cell) for cell in inputs]
        if not any(cell.strip() for cell in inputs[: len(task.text)]):
            return failed("empty_text")
        return task.case(inputs, own_id)
