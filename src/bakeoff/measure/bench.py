"""What all the measuring of one run shares: the journals, the runtimes and the machine."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Self

from bakeoff import files
from bakeoff.candidates.identities import sight_all
from bakeoff.config import Model
from bakeoff.measure import journal, locks
from bakeoff.measure.progress import Progress
from bakeoff.measure.sighting import Sighting
from bakeoff.records import Checks
from bakeoff.servers import engine
from bakeoff.servers.runtimes import Runtimes


class Unanswered(Exception):
    """The journal lacks something, and nothing may be asked now."""


class Bench:
    def __init__(self, models: Sequence[Model]) -> None:
        self.asking = False  # otherwise the journals are only replayed
        self.stopped = False  # after an error, not even a fit is worth waiting for
        self.progress = Progress()
        self.last_turn: object = None  # whose prefix a server has read last
        self.last_model: str | None = None
        self.checked: dict[str, Checks] = {}  # in this run, by their keys in the journal
        self._sightings: dict[str, Sighting] = {}
        self._settled: set[str] = set()
        self._runtimes: dict[int, Runtimes] = {}
        self._has_machine = False
        with ExitStack() as stack:
            # In one order and before the machine, so that two runs cannot wait for each other.
            names = sorted({model.name for model in models})
            self.journals = {name: stack.enter_context(journal.opened(name)) for name in names}
            by_name = {model.name: model for model in models}
            for name, seen in sight_all(by_name.values()).items():
                self._sightings[files.digest(by_name[name])] = seen
            self._open = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.progress.close()
        self._open.close()

    def sighting(self, model: Model) -> Sighting:
        if (key := files.digest(model)) not in self._sightings:  # a sweep over one model's keys
            self._sightings[key] = sight_all([model])[model.name]
        return self._sightings[key]

    def settle(self, model: Model) -> None:
        """Some of an identity can be had only from a model that is loaded."""
        if not model.embedded and (key := files.digest(model)) not in self._settled:
            self._sightings[key] = self.sighting(model).settled(model)
            self._settled.add(key)

    @contextmanager
    def replaying(self) -> Iterator[None]:
        before, self.asking = self.asking, False
        try:
            yield
        finally:
            self.asking = before

    def release_runtimes(self) -> None:
        for runtimes in self._runtimes.values():
            runtimes.close()

    def take_machine(self, model: Model) -> None:
        if not self._has_machine:
            self._open.enter_context(locks.machine(f"measuring {model.name}"))
            self._has_machine = True

    def runtimes(self, model: Model, concurrency: int) -> Runtimes:
        """Engines stay loaded between their turns while there is room for `model` beside them."""
        self.last_model = model.name
        if model.on_engine and not engine.fits_beside_others(model):
            for runtimes in self._runtimes.values():
                runtimes.close(lambda other: other.on_engine and other != model)
        if concurrency not in self._runtimes:
            self._runtimes[concurrency] = self._open.enter_context(
                Runtimes(concurrency, timed=True)
            )
        return self._runtimes[concurrency]
