"""One model behind its journal: it is asked only what the journal lacks."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from bakeoff import files
from bakeoff.candidates.base import SMOKE_TEXT, Source
from bakeoff.candidates.predictor import build, unfinished
from bakeoff.config import Model, Params
from bakeoff.data import background
from bakeoff.errors import ServerFault, SetupError, TooLong
from bakeoff.measure import interrupt, loop, machine, overflow, power
from bakeoff.measure.bench import Bench, Unanswered
from bakeoff.measure.conditions import Monitor
from bakeoff.measure.item import Item
from bakeoff.measure.refusals import Refusals
from bakeoff.measure.sighting import Sighting
from bakeoff.migrations import journal as earlier
from bakeoff.records import Answer, Case, now
from bakeoff.servers import identity
from bakeoff.servers.dialects import dialect
from bakeoff.servers.runtimes import Runtimes

BATCH = 512  # training rows that are embedded between two writes to the journal

Asking = tuple[Source, Item]


class NotLoaded(SetupError):
    """The model has work to do, and its server does not offer it now."""


class Recorder:
    def __init__(self, model: Model, params: Params, bench: Bench) -> None:
        self.model, self.params, self.bench = model, params, bench
        self.journal = bench.journals[model.name]
        self.machine = machine.name(model)
        self._room_checked: set[str] = set()
        self._refusals = Refusals(model.name, self.journal)

    @property
    def sighting(self) -> Sighting:
        return self.bench.sighting(self.model)

    def conditions(self, spec: Source) -> str:
        """All that can change an answer or its time, apart from what was asked."""
        p = self.params
        return files.digest(spec.identity, spec.server["url"], self.machine, p.trial, p.concurrency)

    def key(self, spec: Source, case: Case) -> str:
        return files.digest(self.conditions(spec), spec.asked(case))[:32]

    def stored(self, spec: Source, case: Case, key: str) -> Answer | None:
        answer = self.journal.get(key, Answer)
        if answer is None and (answer := earlier.answer(self, spec, case)):
            self.journal.put(key, answer)
        if answer and self.params.learn and not spec.can_learn_from(answer):
            return None
        return answer

    def start(self) -> Runtimes:
        """Anything that is sent to the model comes after this."""
        if not self.bench.asking:
            raise Unanswered
        interrupt.check()
        if not self.sighting.absent:
            self.bench.take_machine(self.model)
            with self.naming_outages():
                self.bench.settle(self.model)
        if absent := self.sighting.absent:
            raise NotLoaded(
                f"Load {self.model.name} next, and run the same command, which keeps every "
                f"answer so far: {absent.reason}."
            )
        return self.bench.runtimes(self.model, self.params.concurrency)

    def singly(self, spec: Source, items: Sequence[Item], title: str) -> list[Answer]:
        """Raw answers on training rows, asked just as judged rows are."""
        keyed = [(self.key(spec, item.case), item) for item in items]
        lacking = {
            key: (spec, item) for key, item in keyed if not self.stored(spec, item.case, key)
        }
        self.measure(lacking, list(lacking.values()), title)
        return [self._known(key) for key, _ in keyed]

    def in_batches(self, spec: Source, cases: Sequence[Case], title: str) -> list[Answer]:
        """These have no time of their own, so their keys are not those of timed answers."""
        source = files.digest("batch", spec.identity, spec.server["url"], self.params.trial)
        keys = [files.digest(source, spec.asked(case))[:32] for case in cases]
        lacking = {
            key: case for key, case in zip(keys, cases, strict=True) if key not in self.journal
        }
        if todo := list(lacking):
            reader = spec.reader(self.start())
            self.bench.last_turn = None
            self.bench.progress.begin(title, len(todo))
            with self.naming_outages(), self._confirming(spec) as unconfirmed:
                for first in range(0, len(todo), BATCH):
                    interrupt.check()
                    batch = todo[first : first + BATCH]
                    answers = reader.decide([lacking[key] for key in batch])
                    self.journal.put_all(dict(zip(batch, answers, strict=True)))
                    unconfirmed += batch
                    self.bench.progress.advance(len(batch))
        return [self._known(key) for key in keys]

    def measure(self, todo: dict[str, Asking], coming: Sequence[Asking], title: str) -> None:
        """One turn: ask `todo`, which is by key. All that is `coming` must fit the model."""
        if not todo:
            return
        runtimes = self.start()
        spec = next(iter(todo.values()))[0]
        with self.naming_outages():
            try:
                self._get_ready(runtimes, next(iter(todo.values())), coming, title)
                self.bench.progress.begin(title, len(todo))
                self._ask_each(runtimes, todo)
            except TooLong as error:
                own = [item for _, item in coming]
                raise overflow.explained(error, spec, runtimes, own) from None

    def warmups(self, spec: Source, title: str) -> list[Answer]:
        return self.journal.get(f"warmups:{title}:{self.conditions(spec)}", list[Answer]) or []

    def switch_ms(self, spec: Source) -> float:
        """What it took to get the model ready again after another's turn."""
        return self.journal.get(f"switch:{self.conditions(spec)}", float) or 0.0

    @contextmanager
    def naming_outages(self) -> Iterator[None]:
        try:
            yield
        except ServerFault as fault:
            raise ServerFault(
                f"{self.model.name} cannot be measured: {fault} No outage is scored; "
                f"{dialect(self.model.server.kind).start}, and the run resumes where it stopped."
            ) from None

    def _get_ready(
        self, runtimes: Runtimes, first: Asking, coming: Sequence[Asking], title: str
    ) -> None:
        """Loading the model and reading its shared prefix are no part of any decision's time."""
        spec, item = first
        turn = (self, title, item.example.task)
        if self.bench.last_turn == turn:
            return
        started, returning = time.perf_counter(), title in self._room_checked
        if not returning:
            spec.check_room(runtimes, [each.case for _, each in coming])
        predictor = build(spec, runtimes)
        done = self.warmups(spec, title)
        for _ in range(1 if returning else self.params.request.warmups):
            interrupt.check()
            (answer,) = predictor.decide([_artificial(item)])
            done.append(replace(unfinished(answer), embedding=None, words=None, measured_at=now()))
        if returning:
            elapsed_ms = (time.perf_counter() - started) * 1000
            self.journal.put(f"switch:{self.conditions(spec)}", round(elapsed_ms, 1))
        else:
            self.journal.put(f"warmups:{title}:{self.conditions(spec)}", done)
        self._room_checked.add(title)
        self.bench.last_turn = turn

    def _ask_each(self, runtimes: Runtimes, todo: dict[str, Asking]) -> None:
        specs = {id(spec): spec for spec, _ in todo.values()}
        predictors = {name: build(spec, runtimes) for name, spec in specs.items()}
        spec = next(iter(specs.values()))

        def decide(key: str) -> Answer:
            own, item = todo[key]
            try:
                return predictors[id(own)].decide([item.case])[0]
            except SetupError as error:
                error.args = (f"Row {item.example.id}: {error}",)
                raise

        def keep(key: str, answer: Answer) -> None:
            # A server that has failed may have come back with other weights.
            if any(attempt.kind == "server_fault" for attempt in answer.attempts):
                self._confirm(spec, unconfirmed, may_be_gone=False)
            self.journal.put(key, unfinished(answer))
            unconfirmed.append(key)
            self._refusals.count(key, todo[key][1].example.id, answer)
            self.bench.progress.advance()

        monitor = Monitor(self.model)
        with power.meter(self.model) as meter, self._confirming(spec) as unconfirmed:
            loop.run(list(todo), decide, keep, self.params.concurrency, monitor, meter)

    @contextmanager
    def _confirming(self, spec: Source) -> Iterator[list[str]]:
        unconfirmed: list[str] = []
        try:
            yield unconfirmed
        finally:
            self._confirm(spec, unconfirmed, may_be_gone=True)

    def _confirm(self, spec: Source, unconfirmed: list[str], *, may_be_gone: bool) -> None:
        """Answers since the last look are withdrawn if other weights may have given them."""
        same = self.model.embedded or identity.unchanged(self.model, spec.identity)
        if spec.identity.replies:  # it was asked other questions, so its prefix must be read again
            self.bench.last_turn = None
        if isinstance(same, identity.Absent):
            if not may_be_gone:
                raise ServerFault(f"{same.reason}.")
            return
        if not same:
            self.journal.put_all(dict.fromkeys(unconfirmed))
            raise SetupError(
                f"The weights or server behind {self.model.name} changed during the run; "
                "run the same command to measure what is there now."
            )
        unconfirmed.clear()

    def _known(self, key: str) -> Answer:
        answer = self.journal.get(key, Answer)
        assert answer
        return answer


def _artificial(item: Item) -> Case:
    """The item's question about a text of no task, which leaves its prefix in a server's cache."""
    question = replace(item.case.question, text=item.wording.question)
    return Case(question=question, state=background.state(SMOKE_TEXT), text=SMOKE_TEXT)
