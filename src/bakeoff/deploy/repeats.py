"""Give a repeated text the answer that it got before.

A server rounds differently by what its prompt cache holds, which can tip a close decision.
"""

import threading
from collections import OrderedDict

import msgspec
from msgspec.structs import replace

from bakeoff import files
from bakeoff.records import Answer, Case

KEPT = 10_000
_DECIDED = ("probabilities", "prediction", "raw_probabilities", "raw_prediction")


class Repeats:
    def __init__(self) -> None:
        self._first: OrderedDict[str, bytes] = OrderedDict()  # packed, to take a third of the room
        self._lock = threading.Lock()

    def steadied(self, case: Case, answer: Answer) -> Answer:
        """It takes a new answer, so that a server that is down never seems to work."""
        if not answer.ok:
            return answer
        key = files.digest(case)
        decided = msgspec.msgpack.encode([getattr(answer, name) for name in _DECIDED])
        with self._lock:
            first = self._first.setdefault(key, decided)
            self._first.move_to_end(key)
            if len(self._first) > KEPT:
                self._first.popitem(last=False)
        return replace(answer, **dict(zip(_DECIDED, msgspec.msgpack.decode(first), strict=True)))
