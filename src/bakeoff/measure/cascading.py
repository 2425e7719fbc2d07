"""A cascade as an entrant. It has no journal: its answers are made of its members'."""

from contextlib import suppress

from bakeoff import files
from bakeoff.candidates import cascade
from bakeoff.candidates.cascade import Cascade
from bakeoff.candidates.predictor import Frozen
from bakeoff.config import Model
from bakeoff.measure.bench import Bench, Unanswered
from bakeoff.measure.entrant import Entrant, Entry
from bakeoff.measure.item import Item
from bakeoff.measure.single import Single
from bakeoff.records import Answer, Checks, Identity, Setup
from bakeoff.store import private


class Cascading(Entrant):
    def __init__(self, entry: Entry, bench: Bench, first: Single, then: Single) -> None:
        super().__init__(entry, bench)
        self.first_member, self.then_member = first, then
        self.items = first.items
        self._twin = dict(zip(first.items, then.items, strict=True))
        self._specs: dict[str, tuple[Cascade, str]] = {}

    @property
    def models(self) -> list[Model]:
        return [self.first_member.entry.model, self.then_member.entry.model]

    def checks(self, task: str | None = None) -> Checks:
        if task and not self.entry.sample.training[task]:
            return Checks(readout="cascade", impossible="it has no training rows for its threshold")
        for member in (self.first_member, self.then_member):
            if (own := member.checks(task)) and own.impossible:
                why = f"its member {member.entry.model.name} cannot answer, as {own.impossible}"
                return Checks(readout="cascade", impossible=why)
        return Checks(readout="cascade")

    def answer(self, item: Item) -> Answer | None:
        spec, first = self.spec(item.example.task), self.first_member.answer(item)
        if not (spec and first):
            return None
        if not spec.passes_on(item.case, first):
            return spec.joined(first, None)
        then = self.then_member.answer(self._twin[item])
        return then and spec.joined(first, then)

    def ask(self, wanted: list[Item], *, retime: bool = False) -> None:
        wanted = [item for item in wanted if self.possible(item.example.task)]
        self.first_member.ask(wanted, retime=retime)
        for task in dict.fromkeys(item.example.task for item in wanted):
            self.fitted(task)
        unsure = [
            self._twin[item]
            for item in wanted
            if (spec := self.spec(item.example.task))
            and (first := self.first_member.answer(item))
            and spec.passes_on(item.case, first)
        ]
        self.then_member.ask(unsure, retime=retime)

    def fitted(self, task: str) -> Cascade | None:
        if not self.spec(task):
            for member in (self.then_member, self.first_member):
                member.check()
            if self.possible(task):
                self._fit(task)
        return self.spec(task)

    def setup(self, task: str) -> Setup:
        first, then = self.first_member.setup(task), self.then_member.setup(task)
        spec = self.spec(task)
        told = [(s.identity, s.url_hash, s.extra_hash, s.request, s.code) for s in (first, then)]
        members = ",".join(self.entry.model.cascade)
        return self._setup(
            task,
            "+".join(dict.fromkeys([first.machine, then.machine])),
            identity=Identity(
                server="cascade", id=members, weights=files.digest(told), sees_swaps=True
            ),
            training_rows=spec.training_rows if spec else 0,
            training=first.training,
            frozen=self._specs[task][1] if spec else None,
        )

    def switch_ms(self) -> float:
        return self.first_member.switch_ms() + self.then_member.switch_ms()

    def spec(self, task: str) -> Cascade | None:
        """The cascade of the members as they are now, if that takes no request."""
        first, then = self.first_member.spec(task), self.then_member.spec(task)
        spec = self._specs[task][0] if task in self._specs else None
        if spec and spec.first is first and spec.then is then:
            return spec
        if first and then and self.possible(task):
            with suppress(Unanswered), self.bench.replaying():
                return self._fit(task)
        return None

    def _fit(self, task: str) -> Cascade:
        members = (self.first_member, self.then_member)
        rows = min(cascade.TRAINING_ROWS, *(len(each.training(task).cases) for each in members))
        training = self.first_member.training(task).first(rows)
        seconds = self.then_member.held_out(task, rows)
        choice = cascade.choose(training, self.first_member.held_out(task, rows), seconds)
        first, then = self.first_member.spec(task), self.then_member.spec(task)
        assert first and then
        spec = Cascade(
            name=self.entry.model.name,
            first=first,
            then=then,
            threshold=choice.threshold,
            training_rows=len(training.cases),
        )
        self._specs[task] = (spec, private.keep(Frozen(task=self.wordings[task], model=spec)))
        return spec
