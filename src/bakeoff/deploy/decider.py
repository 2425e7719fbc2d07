"""Make decisions through the very code that was measured."""

import math
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import msgspec

from bakeoff import environment
from bakeoff.candidates.chat.asking import Asker, Method, new_nonce
from bakeoff.candidates.chat.readouts.base import predict
from bakeoff.console import say
from bakeoff.data import background, examples
from bakeoff.deploy import winner
from bakeoff.errors import DataError, SetupError, TooLong
from bakeoff.measure.preflight import Item, Window
from bakeoff.records import Answer, Question
from bakeoff.servers import identity
from bakeoff.servers.dialects import dialect
from bakeoff.servers.serving import serve

RECHECK_S = 5  # how long a look at the server's weights is trusted


class Decider:
    """Use it in a `with` block, or call `close`. One thread at a time."""

    def __init__(self, path: str | Path) -> None:
        environment.load()
        self.winner = won = winner.load(Path(path))
        self.columns = examples.input_columns(won.task)
        self._checked_at = -math.inf
        self._check_identity()
        with ExitStack() as stack:
            client = stack.enter_context(serve(won.model, policy=won.cache_policy)).client
            self._method = Method(won.model, won.checks, won.request, None)
            self._asker = Asker(client, self._method)
            self._window: Window | None = None
            self._open = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._open.close()

    def decide(self, row: str | Mapping[str, str]) -> dict[str, Any]:
        """`row` is the text, or a mapping of columns where the task reads several."""
        won, task = self.winner, self.winner.task
        cells = {self.columns[0]: row} if isinstance(row, str) else row
        if lacking := [column for column in self.columns if column not in cells]:
            raise DataError(f"Task {task.name} also needs the columns {', '.join(lacking)}.")
        inputs = examples.tidy(task, [cells[column] for column in self.columns])
        if not any(inputs[: len(task.text)]):
            return self._failed("empty_text")
        key = cells.get(task.id or "", "").strip() or examples.content_key(inputs)
        example = examples.build(task, inputs, key, won.seed, gold=0)
        item = Item(msgspec.structs.replace(example, states={0: background.state(example.text)}), 0)
        if won.cache_policy == "bust-prefix":
            self._asker.method = Method(won.model, won.checks, won.request, new_nonce())
        self._check_identity()
        try:
            answer = self._asker.ask(example.question, item.state, example.seed)
            self._loaded_window().check_answer(self._asker, item, answer)
        except TooLong:
            say(f"A text is too long for the model; {dialect(won.identity.server).window}.")
            return self._failed("too_long")
        return self._typed(example.question, answer) if answer.ok else self._failed(answer.error)

    def _loaded_window(self) -> Window:
        if not self._window:
            model = self.winner.model
            size = identity.loaded_window(self._asker.client, model) or self._listed_window
            self._window = Window(self._method, size, [], self.winner.longest_tokens)
        return self._window

    def _check_identity(self) -> None:
        model, measured = self.winner.model, self.winner.identity
        if time.monotonic() < self._checked_at + RECHECK_S:
            return
        found = identity.identify(model)
        if isinstance(found, identity.Absent):
            raise SetupError(f"{found.reason}.")
        if (found.weights, found.quantization) != (measured.weights, measured.quantization):
            raise SetupError(
                f"'{found.id}' is now a different model from the one that was measured; restore "
                "its weights, or run the bake-off and export again."
            )
        self._listed_window = found.context_window
        # The embedded engine keeps what it loaded.
        self._checked_at = math.inf if model.embedded else time.monotonic()

    def _failed(self, cause: str | None) -> dict[str, Any]:
        return {"type": self.winner.task.type, "error": cause, "clears_threshold": False}

    def _typed(self, question: Question, answer: Answer) -> dict[str, Any]:
        won, labels = self.winner, question.labels
        assert answer.probabilities and answer.prediction is not None
        raw = answer.probabilities
        final: list[float] = won.calibration.apply(raw).tolist() if won.calibration else raw
        prediction = predict(question, final)
        keys = [str(level) for level in range(len(labels))] if question.type == "score" else labels
        typed: dict[str, Any] = {
            "choice": {"choice": labels[prediction]},
            "noul": {"noul": final[1]},
            "score": {
                "score": sum(level * p for level, p in enumerate(final)),
                "legend": dict(zip(keys, labels, strict=True)),
            },
        }
        entropy = -sum(p * math.log(p) for p in final if p)
        return {
            "type": question.type,
            **typed[question.type],
            "label": labels[prediction],
            "probabilities": dict(zip(keys, final, strict=True)),
            "raw_probabilities": dict(zip(keys, raw, strict=True)),
            "confidence": max(0.0, 1 - entropy / math.log(len(labels))),
            # The threshold was certified for the raw answer, so it covers no other.
            "clears_threshold": won.threshold is not None
            and prediction == answer.prediction
            and raw[prediction] >= won.threshold,
        }
