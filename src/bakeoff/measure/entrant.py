"""A candidate in a run: the decisions that it may be asked for, and the rows that they make."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from bakeoff import files
from bakeoff.candidates.predictor import Spec
from bakeoff.config import Model, Params
from bakeoff.data.sample import Sample
from bakeoff.data.wording import Wording
from bakeoff.measure.bench import Bench
from bakeoff.measure.item import Item, items
from bakeoff.records import KEY_FIELDS, Answer, Candidate, Checks, Decision, Row, Setup, Warmup

Wanted = Mapping[str, int]  # by task, how many of the sample's first rows


@dataclass(frozen=True)
class Entry:
    """What is entered, and under which conditions."""

    model: Model
    readout: str  # may be auto
    variant: str | None
    policy: str
    params: Params
    sample: Sample
    limit: int | None = None


class Entrant:
    """What one model and a cascade have in common."""

    def __init__(self, entry: Entry, bench: Bench) -> None:
        self.entry, self.bench = entry, bench
        self.wordings: dict[str, Wording] = {
            task: wording
            for task, found in entry.sample.wordings.items()
            for wording in found
            if wording.variant == entry.variant
        }
        examples = entry.sample.examples[: entry.limit]
        self.items = items(self.wordings, examples, entry.params.background_words)
        self._rows: dict[Item, tuple[Answer, Row]] = {}

    @property
    def candidate(self) -> Candidate:
        checks = self.checks()
        readout = checks.readout if checks else self.entry.readout
        return Candidate(self.entry.model.name, readout, self.entry.variant)

    @property
    def models(self) -> list[Model]:
        """Those that it puts questions to."""
        return [self.entry.model]

    def checks(self, task: str | None = None) -> Checks | None:
        """How it is read, or why it cannot be; None until that has been found out."""
        raise NotImplementedError

    def spec(self, task: str) -> Spec | None:
        """What is judged on `task`, if that is known without a request."""
        raise NotImplementedError

    def fitted(self, task: str) -> Spec | None:
        """The same, asking whatever it takes; None where the candidate is impossible."""
        raise NotImplementedError

    def answer(self, item: Item) -> Answer | None:
        """As the exported winner would give it, if the journal has what it takes."""
        raise NotImplementedError

    def ask(self, wanted: list[Item], *, retime: bool = False) -> None:
        """With `retime`, also ask again what was timed under other load or on battery."""
        raise NotImplementedError

    def setup(self, task: str) -> Setup:
        raise NotImplementedError

    def warmups(self) -> list[Warmup]:
        return []

    def switch_ms(self) -> float:
        raise NotImplementedError

    def possible(self, task: str) -> bool:
        checks = self.checks(task)
        return not (checks and checks.impossible)

    def first(self, wanted: Wanted) -> list[Item]:
        return [item for item in self.items if item.example.rank < wanted.get(item.example.task, 0)]

    def everything(self) -> dict[str, int]:
        return {task: self.entry.sample.tasks[task].sampled_rows or 0 for task in self.wordings}

    def expected(self) -> int:
        tasks = set(filter(self.possible, self.wordings))
        return sum(item.example.task in tasks for item in self.items)

    def answered(self, items: Sequence[Item]) -> list[Item]:
        tasks = set(filter(self.spec, self.wordings))
        return [item for item in items if item.example.task in tasks and self.answer(item)]

    def rows(self) -> list[Row]:
        """In a race, each task's rows up to the first that is missing.

        The answers beyond it may have been asked by a cascade, which picks the hard rows.
        """
        setups = {task: self.setup(task) for task in self.wordings if self.spec(task)}
        found = []
        for item in self.items:
            if setup := setups.get(item.example.task):
                if answer := self.answer(item):
                    found.append(self._row(item, answer, setup))
                elif self.entry.params.race:
                    del setups[item.example.task]
        return found

    def _setup(self, task: str, machine: str, **own: Any) -> Setup:
        entry, checks, wording = self.entry, self.checks(task), self.wordings[task]
        return Setup(
            **self.candidate._asdict(),
            task=task,
            kind=entry.model.kind,
            members=entry.model.cascade,
            seed=entry.params.seed,
            target_position=entry.params.target_position,
            cache_policy=entry.policy,
            concurrency=entry.params.concurrency,
            trial=entry.params.trial,
            machine=machine,
            checks=checks and msgspec.structs.replace(checks, quirks={}),
            wording=files.digest(wording.question, wording.descriptions, wording.shots)[:16],
            **own,
        )

    def _row(self, item: Item, answer: Answer, setup: Setup) -> Row:
        if (known := self._rows.get(item)) and (known[0] is answer or known[0] == answer):
            return known[1]
        example = item.example
        row = Row(
            **{name: getattr(answer, name) for name in Decision.__struct_fields__},
            **{name: getattr(setup, name) for name in _FROM_SETUP},
            background_words=item.words,
            task=example.task,
            example_id=example.id,
            rank=example.rank,
            gold=example.gold,
            labels=item.wording.labels,
            option_order=item.case.question.order,
            baseline=example.baseline,
            state_hash=files.sha256(item.case.state),
            text_hash=files.sha256(item.text)[:16],
        )
        self._rows[item] = (answer, row)
        return row


_FROM_SETUP = [name for name in KEY_FIELDS if name != "background_words"]
