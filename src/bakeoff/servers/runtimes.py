"""The servers and encoders that a command has open. Each opens when it is first needed."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Self, TypeVar

from bakeoff import files
from bakeoff.config import Model

T = TypeVar("T")


class Runtimes:
    def __init__(self, slots: int = 1, *, timed: bool = False) -> None:
        self.slots = slots  # requests in flight that the embedded engine must have room for
        self.timed = timed  # whether the answers' times will be reported
        self._open: dict[str, tuple[Model, Any, ExitStack]] = {}
        self._opening = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def get(self, model: Model, start: Callable[[], AbstractContextManager[T]], *how: object) -> T:
        """What `start` opens, shared by all who name the same `model` and `how`."""
        key = files.digest(model, how)
        with self._opening:
            if key not in self._open:
                stack = ExitStack()
                self._open[key] = (model, stack.enter_context(start()), stack)
            runtime: T = self._open[key][1]
            return runtime

    def close(self, which: Callable[[Model], bool] = lambda _: True) -> None:
        with self._opening:
            for key, (model, _, stack) in list(self._open.items()):
                if which(model):
                    del self._open[key]
                    stack.close()
