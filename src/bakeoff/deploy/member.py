"""One model in production: it answers only while it is the one that was measured."""

import math
import threading
import time
from collections.abc import Sequence

from bakeoff.candidates.base import Predictor
from bakeoff.candidates.chat.reader import served
from bakeoff.candidates.chat.spec import Chat
from bakeoff.candidates.members import Member
from bakeoff.candidates.predictor import build
from bakeoff.console import say
from bakeoff.deploy.flight import Flight
from bakeoff.deploy.repeats import Repeats
from bakeoff.errors import BakeoffError, ServerFault, SetupError, TooLong
from bakeoff.records import Answer, Case, Identity
from bakeoff.servers import encoder, identity
from bakeoff.servers.dialects import dialect
from bakeoff.servers.runtimes import Runtimes

RETRY_S = 0.5  # for which a model that is down is not looked for again


class Down(SetupError):
    """The model's server cannot be reached, or does not offer it."""


def failed(cause: str) -> Answer:
    return Answer(ok=False, error=cause, elapsed_ms=0)


class InProcess:
    """A head that needs no server. It keeps what it loaded, so one look at that is enough."""

    in_flight = 1

    def __init__(self, spec: Member) -> None:
        if spec.onnx and encoder.identity(spec.model).weights != spec.identity.weights:
            raise _replaced(spec)
        self._runtimes = Runtimes()
        self.decide = build(spec, self._runtimes).decide

    def check(self) -> None:
        pass

    def close(self) -> None:
        self._runtimes.close()


class Served:
    """A model behind a server, which may be the embedded engine."""

    def __init__(self, spec: Member, artificial: Case, in_flight: int | None) -> None:
        self._spec, self._artificial = spec, artificial
        self._runtimes = Runtimes(in_flight or 1)
        self._flight = Flight(spec, self._decide_one, in_flight)
        self._repeats = Repeats()
        self._predictor: Predictor | None = None
        self._engine_pid: int | None = None
        self._looking = threading.Lock()
        self._next_look = -math.inf
        self._trouble: BakeoffError | None = None
        self._told_too_long = False

    @property
    def in_flight(self) -> int:
        return self._flight.width

    def decide(self, cases: Sequence[Case]) -> list[Answer]:
        return list(map(self._repeats.steadied, cases, self._flight.decide(cases)))

    def check(self) -> None:
        """Raises unless it can answer now. A model that has been answering is asked nothing."""
        if self._trouble or not self._predictor:
            self._flight.in_turn(self._ready)
            return
        try:
            self._confirm(identity.without_replies(self._spec.identity))
        except BakeoffError as error:
            self._note(error)
            raise

    def close(self) -> None:
        self._flight.close()
        self._runtimes.close()

    def _decide_one(self, case: Case) -> Answer:
        predictor = self._ready()
        try:
            answer = self._ask(predictor, case)
            # A server that has failed may have come back with other weights.
            if any(attempt.kind == "server_fault" for attempt in answer.attempts):
                self._confirm(self._spec.identity)
        except (ServerFault, SetupError) as error:
            self._note(error)
            raise
        return answer

    def _ask(self, predictor: Predictor, case: Case) -> Answer:
        try:
            return predictor.decide([case])[0]
        except TooLong:
            if not self._told_too_long:
                self._told_too_long = True
                advice = dialect(self._spec.model.server.kind).window
                say(f"A text is too long for {self._spec.name}; {advice}.")
            return failed("too_long")

    def _ready(self) -> Predictor:
        with self._looking:
            if time.monotonic() >= self._next_look:
                try:
                    self._look()
                except BakeoffError as error:
                    self._note(error)
                else:
                    self._trouble, self._next_look = None, time.monotonic() + identity.RECHECK_S
            if trouble := self._trouble:
                raise (Down if isinstance(trouble, Down | ServerFault) else SetupError)(
                    str(trouble)
                )
            assert self._predictor
            return self._predictor

    def _look(self) -> None:
        if self._trouble and self._spec.model.on_engine:
            self._predictor = None
            self._runtimes.close()
        self._confirm(self._spec.identity)
        if not self._predictor:
            if isinstance(spec := self._spec, Chat):
                self._engine_pid = served(spec.model, spec.cache_policy, self._runtimes).pid
            self._predictor = build(spec, self._runtimes)
        if self._trouble:  # that a server lists a model does not show that it works again
            self._predictor.decide([self._artificial])

    def _confirm(self, known: Identity) -> None:
        model = self._spec.model
        if model.on_engine and self._predictor:  # the engine keeps what it loaded, while it lives
            if not _lives(self._engine_pid):
                raise Down(f"The engine of {model.name} has stopped; ask again to restart it.")
            return
        same = identity.same_weights(model, known)
        if isinstance(same, identity.Absent):
            where = f"conf/model/{model.name}.yaml"
            raise Down(f"{same.reason.replace(where, 'the exported file')}.")
        if not same:
            raise _replaced(self._spec)

    def _note(self, error: BakeoffError) -> None:
        self._trouble, self._next_look = error, time.monotonic() + RETRY_S


def _lives(pid: int | None) -> bool:
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _replaced(spec: Member) -> SetupError:
    return SetupError(
        f"'{spec.identity.id}' is now a different model from the one that was measured; restore "
        "its weights, or run the bake-off and export again."
    )
