"""One model as an entrant: find out how to read it, fit it, and ask it."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from bakeoff import codehash, files
from bakeoff.candidates.base import Ask, Source, Training
from bakeoff.candidates.members import Member, draft, impossible
from bakeoff.candidates.predictor import Frozen, finish
from bakeoff.measure import checking
from bakeoff.measure.bench import Bench, Unanswered
from bakeoff.measure.entrant import Entrant, Entry
from bakeoff.measure.item import Item, by_prefix
from bakeoff.measure.journal import revise
from bakeoff.measure.recorder import Recorder
from bakeoff.records import Answer, Case, Checks, Identity, Row, Setup, Warmup
from bakeoff.store import private


@dataclass
class _Known:
    """What holds for as long as the model's identity and checks do."""

    identity: Identity | None
    checks: Checks | None
    specs: dict[str, tuple[Member, str]] = field(default_factory=dict)  # with their private names
    keys: dict[Item, str] = field(default_factory=dict)
    answers: dict[Item, Answer] = field(default_factory=dict)


class Single(Entrant):
    def __init__(self, entry: Entry, bench: Bench) -> None:
        super().__init__(entry, bench)
        self.recorder = Recorder(entry.model, entry.params, bench)
        self._known = _Known(None, None)
        self._training: dict[str, tuple[Training, list[Item], str]] = {}
        self._recall()

    def checks(self, task: str | None = None) -> Checks | None:
        checks = self._known.checks
        if task and checks and not checks.impossible:
            rows = len(self.entry.sample.training[task])
            if why := impossible(self.entry.model, checks, self.wordings[task], rows):
                return Checks(readout=checks.readout, impossible=why)
        return checks

    def answer(self, item: Item) -> Answer | None:
        known = self._known
        spec = None if item in known.answers else self.spec(item.example.task)
        if spec and (raw := self.recorder.stored(spec, item.case, self._key(spec, item))):
            known.answers[item] = finish(spec, item.case, raw)
        return known.answers.get(item)

    def ask(self, wanted: list[Item], *, retime: bool = False) -> None:
        self._recall()
        doubted = checking.in_doubt(self.recorder, self._known.checks)
        if not doubted and not self._lacking(wanted, retime):
            return
        if not doubted and self._refit_suffices(wanted, retime):
            return
        self.check()
        tasks = dict.fromkeys(item.example.task for item in wanted)
        specs = {task: spec for task in tasks if (spec := self.fitted(task))}
        if not (lacking := self._lacking(wanted, retime)):
            return
        if retime:
            revise(self.entry.model.name)
        coming = [(specs[i.example.task], i) for i in self.items if i.example.task in specs]
        for turn in self._turns(lacking):
            asked = [(specs[item.example.task], item) for item in turn]
            for item in turn:
                self._known.answers.pop(item, None)
            self.recorder.measure({self._key(*each): each for each in asked}, coming, self._title)

    def check(self) -> None:
        """Make sure of the model's identity and checks, which every request to it relies on."""
        wordings = itertools.chain.from_iterable(self.entry.sample.wordings.values())
        questions = [wording.general_question() for wording in wordings]
        checking.check(self.recorder, self.entry.readout, self.entry.policy, questions)
        self._recall()

    def fitted(self, task: str) -> Member | None:
        if not self.spec(task):
            self.check()
            if self.possible(task):
                self._fit(task)
        return self.spec(task)

    def spec(self, task: str) -> Member | None:
        if task not in self._known.specs and self._known.checks and self.possible(task):
            with suppress(Unanswered), self.bench.replaying():
                self._fit(task, stored_only=True)
        return self._known.specs[task][0] if task in self._known.specs else None

    def training(self, task: str) -> Training:
        return self._training_of(task)[0]

    def held_out(self, task: str, rows: int) -> list[list[float] | None]:
        """Answers on the first training rows, each from a fit that did not see it."""
        self._fit(task)
        spec, name = self._known.specs[task]
        key = f"held out:{files.digest(name, self._training_of(task)[2], rows)}"
        found = self.recorder.journal.get(key, list[list[float] | None])
        if found is None:
            if self.bench.stopped:
                raise Unanswered
            found = spec.held_out(self.training(task), self._asker(task), rows)
            self.recorder.journal.put(key, found)
        return found

    def setup(self, task: str) -> Setup:
        model, spec = self.entry.model, self.spec(task)
        return self._setup(
            task,
            self.recorder.machine,
            identity=self._known.identity,
            request=spec.request_settings if spec else {},
            url_hash=files.digest(model.server.url),
            extra_hash=files.digest(model.extra),
            code=spec.revision if spec else None,
            hash=self.recorder.conditions(spec) if spec else None,
            training_rows=spec.training_rows if spec else 0,
            training=self._training_of(task)[2] if spec and spec.training_rows else None,
            frozen=self._known.specs[task][1] if spec else None,
        )

    def warmups(self) -> list[Warmup]:
        about = {"model": self.entry.model.name, "cache_policy": self.entry.policy}
        return [
            Warmup(**about, readout=self.candidate.readout, answer=answer)
            for spec, _ in list(self._known.specs.values())[:1]
            for answer in self.recorder.warmups(spec, self._title)
        ]

    def switch_ms(self) -> float:
        costs = [self.recorder.switch_ms(spec) for spec, _ in self._known.specs.values()]
        return max(costs, default=0.0)

    def rows(self) -> list[Row]:
        self._recall()
        return super().rows()

    @property
    def _title(self) -> str:
        several = len(self.entry.params.cache_policies) > 1
        return f"{self.candidate}, {self.entry.policy}" if several else str(self.candidate)

    def _recall(self) -> None:
        """Another entrant of the same model may have found out more about it."""
        identity = self.recorder.sighting.identity
        checks = checking.recalled(self.recorder, self.entry.readout)
        if (identity, checks) != (self._known.identity, self._known.checks):
            self._known = _Known(identity, checks)

    def _lacking(self, wanted: Sequence[Item], retime: bool) -> list[Item]:
        tasks = set(filter(self.possible, self.wordings))
        known = {item: self.answer(item) for item in self.answered(wanted)}
        good = {i for i, a in known.items() if a and not (retime and (a.busy or a.on_battery))}
        return [item for item in wanted if item.example.task in tasks and item not in good]

    def _turns(self, items: list[Item]) -> list[list[Item]]:
        """Under shared-prefix each task has its own turn, so that its prefix is read once."""
        if self.entry.policy != "shared-prefix":
            return [items]
        ordered = sorted(items, key=by_prefix)
        return [list(own) for _, own in itertools.groupby(ordered, lambda item: item.example.task)]

    def _refit_suffices(self, wanted: Sequence[Item], retime: bool) -> bool:
        """Whether a refit on stored answers is all that is lacking, as after a corrected label."""
        if not (self._known.checks and self._known.identity):
            return False
        with suppress(Unanswered), self.bench.replaying():
            for task in filter(self.possible, {item.example.task for item in wanted}):
                self._fit(task)
            return not self._lacking(wanted, retime)
        return False

    def _key(self, spec: Source, item: Item) -> str:
        if item not in self._known.keys:
            self._known.keys[item] = self.recorder.key(spec, item.case)
        return self._known.keys[item]

    def _fit(self, task: str, *, stored_only: bool = False) -> None:
        known, entry, journal = self._known, self.entry, self.recorder.journal
        if task in known.specs:
            return
        if not (known.identity and known.checks):
            raise Unanswered
        unfitted = draft(entry.model, known.identity, known.checks, entry.params, entry.policy)
        training, _, rows_hash = self._training_of(task)
        code = codehash.of(type(unfitted).__module__) if training.cases else None
        inputs = (unfitted, self.wordings[task], rows_hash, code, entry.params.trial)
        key = f"fit:{files.digest(inputs)}"
        name = journal.get(key, str)
        if name and (frozen := private.load(name, Frozen)):
            known.specs[task] = (frozen.model, name)
            return
        if training.cases and (stored_only or self.bench.stopped):
            raise Unanswered
        if training.cases and not unfitted.asked_singly:
            self.bench.take_machine(entry.model)  # fitting would disturb another run's times
            self.bench.progress.note(f"{self._title}: learning {task}.")
        spec = unfitted.fitted(training, self._asker(task))
        name = private.keep(Frozen(task=self.wordings[task], model=spec))
        journal.put(key, name)
        known.specs[task] = (spec, name)

    def _asker(self, task: str) -> Ask:
        items = {id(item.case): item for item in self._training_of(task)[1]}

        def ask(spec: Source, cases: Sequence[Case]) -> list[Answer]:
            title = f"{self._title}, training rows"
            if spec.asked_singly:
                return self.recorder.singly(spec, [items[id(case)] for case in cases], title)
            return self.recorder.in_batches(spec, cases, title)

        return ask

    def _training_of(self, task: str) -> tuple[Training, list[Item], str]:
        """The training rows less those that are shown as examples, and a hash of them."""
        if task not in self._training:
            wording, examples = self.wordings[task], self.entry.sample.training[task]
            if self.entry.model.kind == "chat":  # a pilot is to send few requests
                examples = examples[: self.entry.limit]
            shown = {shot.state for shot in wording.shots}
            items = [Item(wording, example) for example in examples]
            items = [item for item in items if item.case.state not in shown]
            gold, folds = [i.example.gold for i in items], [i.example.fold for i in items]
            training = Training(wording.general_question(), [i.case for i in items], gold, folds)
            rows_hash = files.digest([item.example.inputs for item in items], gold, folds)
            self._training[task] = (training, items, rows_hash)
        return self._training[task]
