"""One model, readout and cache policy: replay what the journal has, and measure the rest."""

from contextlib import ExitStack
from dataclasses import dataclass

import msgspec

from bakeoff import codehash, files
from bakeoff.config import Model, Params
from bakeoff.errors import ServerFault, SetupError, TooLong
from bakeoff.measure import interrupt, locks, loop, machine, power, preflight
from bakeoff.measure.ask import SMOKE, SMOKE_STATE, Asker, Method
from bakeoff.measure.conditions import Monitor
from bakeoff.measure.journal import Journal, revise
from bakeoff.measure.preflight import Item
from bakeoff.measure.progress import Progress
from bakeoff.measure.sighting import Sighting
from bakeoff.readouts.support import known_checks
from bakeoff.records import Answer, Checks, Identity, Row, Sample, Setup, Warmup, now
from bakeoff.servers.dialects import dialect
from bakeoff.servers.identity import Absent, identify
from bakeoff.servers.serving import Served, serve


@dataclass(frozen=True)
class Job:
    model: Model
    readout: str  # may be auto
    policy: str
    params: Params
    sample: Sample
    limit: int | None = None
    retime: bool = False  # ask again what was timed under other load or on battery

    @property
    def items(self) -> list[Item]:
        examples = self.sample.examples[: self.limit]
        return loop.schedule(examples, self.params.background_words, self.policy)

    @property
    def decisions(self) -> int:
        return len(self.sample.examples[: self.limit]) * len(self.params.background_words)

    def nonce_from(self, invocation: str) -> str | None:
        """Models share it. Jobs of one sweep that ask the same must not meet each other's cache."""
        if self.policy != "bust-prefix":
            return None
        p = self.params
        return files.digest(invocation, p.trial, p.concurrency, p.request)

    def __str__(self) -> str:
        return f"{self.model.name} ({self.readout}, {self.policy})"


class Work:
    """A job against its journal."""

    def __init__(self, job: Job, journal: Journal, sighting: Sighting) -> None:
        self.job = job
        self.sighting = sighting
        self.new = 0
        self._journal = journal
        self._items = job.items
        self._machine = machine.name(job.model)
        model = job.model
        self._model_key = files.digest(
            sighting.identity,
            model.server.url,
            model.extra,
            model.allow_thinking,
            codehash.of(*codehash.ANSWER),
        )
        known = known_checks(model, job.readout)
        readout = known.readout if known else job.readout
        checks = journal.get(self._checks_key(readout), Checks)
        if not checks and readout == "auto":
            logprobs = journal.get(self._checks_key("logprobs"), Checks)
            checks = None if logprobs and logprobs.impossible else logprobs
        self._use(checks or known)

    def pending(self) -> list[Item]:
        if self.checks and self.checks.impossible:
            return []
        answers = zip(self._items, self._answers(), strict=True)
        return [
            i for i, a in answers if a is None or (self.job.retime and (a.busy or a.on_battery))
        ]

    def measure(self, nonce: str, later: int = 0) -> None:
        job, model = self.job, self.job.model
        assert self.sighting.absent is None, "a remembered identity is only for replay"
        try:
            with (
                locks.machine(f"measuring {model.name}"),
                serve(model, job.params.concurrency, policy=job.policy) as up,
                power.meter(model) as meter,
            ):
                self._confirm_identity()
                monitor = Monitor(up)
                checks = preflight.check_model(up, job.readout, job.params.request, interrupt.pause)
                checks = msgspec.structs.replace(checks, power_sources=meter.sources)
                for name in {job.readout, checks.readout}:
                    self._journal.put(self._checks_key(name), checks)
                self._use(checks)
                if todo := self.pending():
                    if job.retime:
                        revise(model.name)
                    method = Method(model, checks, job.params.request, job.nonce_from(nonce))
                    self._ask_all(up, method, todo, monitor, meter, later)
        except ServerFault as fault:
            raise ServerFault(
                f"{model.name} cannot be measured: {fault} No outage is scored; "
                f"{dialect(model.server.kind).start}, and the run resumes where it stopped."
            ) from None

    def setup(self) -> Setup:
        job = self.job
        return Setup(
            model=job.model.name,
            readout=self._readout,
            cache_policy=job.policy,
            concurrency=job.params.concurrency,
            trial=job.params.trial,
            machine=self._machine,
            identity=self.sighting.identity,
            checks=self.checks,
            request=msgspec.structs.asdict(job.params.request),
            url_hash=files.digest(job.model.server.url),
            extra_hash=files.digest(job.model.extra),
            code=codehash.of(*codehash.ANSWER),
            hash=self._setup_key,
        )

    def rows(self) -> list[Row]:
        job = self.job
        return [
            Row(
                **{k: v for k, v in msgspec.structs.asdict(answer).items() if k != "embedding"},
                model=job.model.name,
                readout=self._readout,
                cache_policy=job.policy,
                background_words=item.words,
                target_position=job.params.target_position,
                concurrency=job.params.concurrency,
                trial=job.params.trial,
                seed=job.params.seed,
                machine=self._machine,
                task=item.example.task,
                example_id=item.example.id,
                gold=item.example.gold,
                labels=item.example.question.labels,
                option_order=item.example.question.order,
                baseline=item.example.baseline,
                state_hash=files.sha256(item.state),
                text_hash=item.example.text_hash,
            )
            for item, answer in zip(self._items, self._answers(), strict=True)
            if answer
        ]

    def warmups(self) -> list[Warmup]:
        return self._journal.get(f"warmups:{self._setup_key}", list[Warmup]) or []

    @property
    def expected(self) -> int:
        return 0 if self.checks and self.checks.impossible else len(self._items)

    def _checks_key(self, readout: str) -> str:
        return f"checks:{readout}:{self.job.params.trial}:{self._model_key}"

    def _use(self, checks: Checks | None) -> None:
        """Settle the journal's keys, which depend on the readout that `auto` turns out to be."""
        params = self.job.params
        self.checks = checks
        self._readout = checks.readout if checks else self.job.readout
        self._setup_key = files.digest(
            self._model_key,
            self._readout,
            self.job.policy,
            params.request,
            params.concurrency,
            params.trial,
            self._machine,
        )
        self._keys = {
            (item.example.id, item.words): files.digest(
                self._setup_key, item.state, item.example.question, item.example.seed
            )[:32]
            for item in self._items
        }

    def _answers(self) -> list[Answer | None]:
        return [self._journal.get(key, Answer) for key in self._keys.values()]

    def _ask_all(
        self,
        served: Served,
        method: Method,
        todo: list[Item],
        monitor: Monitor,
        meter: power.Meter,
        later: int,
    ) -> None:
        assert self.sighting.identity
        size = method.checks.context_window or self.sighting.identity.context_window
        window = preflight.Window(method, size, todo)
        asker = Asker(served.client, method, interrupt.pause)
        progress = Progress(str(self.job), len(todo), later)
        unconfirmed: list[str] = []

        def keep(asker: Asker, item: Item, answer: Answer) -> None:
            # A server that has failed may have come back with other weights.
            if any(attempt.kind == "server_fault" for attempt in answer.attempts):
                self._confirm_identity(unconfirmed)
            window.check_answer(asker, item, answer)
            self._journal.put(key := self._keys[item.example.id, item.words], answer)
            unconfirmed.append(key)
            self.new += 1
            progress.advance()

        with ExitStack() as stack:
            stack.callback(progress.close)
            try:
                window.check_longest(asker)
                self._warm_up(asker)
                others = range(self.job.params.concurrency - 1)
                clients = [stack.enter_context(served.client.twin()) for _ in others]
                askers = [asker, *(Asker(client, method, interrupt.pause) for client in clients)]
                stack.callback(self._confirm_identity, unconfirmed, may_be_gone=True)
                progress.start()
                loop.run(todo, askers, keep, monitor, meter)
            except TooLong as error:
                raise window.explain(asker, error) from None

    def _warm_up(self, asker: Asker) -> None:
        job = self.job
        done = self.warmups()
        for _ in range(job.params.request.warmups):
            interrupt.check()
            answer = asker.ask(SMOKE, SMOKE_STATE, len(done))
            done.append(
                Warmup(
                    model=job.model.name,
                    readout=self._readout,
                    cache_policy=job.policy,
                    answer=msgspec.structs.replace(answer, measured_at=now()),
                )
            )
        self._journal.put(f"warmups:{self._setup_key}", done)

    def _confirm_identity(
        self, unconfirmed: list[str] | None = None, *, may_be_gone: bool = False
    ) -> None:
        """Answers since the last look are withdrawn if other weights may have given them."""
        found: Identity | Absent = identify(self.job.model)
        if isinstance(found, Absent):
            if not may_be_gone:
                raise ServerFault(f"{found.reason}.")
        elif found != self.sighting.identity:
            while unconfirmed:
                self._journal.put(unconfirmed.pop(), None)
                self.new -= 1
            raise SetupError(
                f"The weights or server behind {self.job.model.name} changed during the run; "
                "run the same command to measure what is there now."
            )
        elif unconfirmed:
            unconfirmed.clear()
