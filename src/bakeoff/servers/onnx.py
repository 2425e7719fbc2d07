"""A sentence encoder, run in this process by onnxruntime.

Each window is a run of its own, on one thread. An int8 graph scales its activations by the whole
batch, so in a shared run a text's embedding would depend on its neighbours.
"""

import itertools
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np
from tokenizers import Tokenizer

from bakeoff.config import Model
from bakeoff.errors import ConfigError, DataError, ModelFailure, SetupError
from bakeoff.records import Answer, Case
from bakeoff.servers import encoder
from bakeoff.servers.windows import Window, average, pieces

PIECE_CHARACTERS = 50_000  # tokenised at a time, since a token takes a hundred bytes or more
TEXTS_A_TURN = 4  # for one thread; a turn for each text would cost a twentieth of the time
INPUTS = {"input_ids", "attention_mask", "token_type_ids"}
OUTPUTS = ("sentence_embedding", "last_hidden_state", "token_embeddings")  # the best first


class Encoder:
    def __init__(self, model: Model) -> None:
        self._name = model.name
        self._settings = encoder.settings(model)
        graph, tokenizer = encoder.fetch(model)
        try:
            self._tokenizer = Tokenizer.from_file(str(tokenizer))
        except Exception:  # the library raises nothing narrower
            raise DataError(f"{tokenizer} is not a tokenizer.json.") from None
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True  # a user's "[SEP]" is text
        self._before, self._after = self._frame(model.prefix)
        self._room = self._settings.window - len(self._before) - len(self._after)
        if self._room < 1:
            raise ConfigError(f"The prefix of {model.name} fills its window; shorten it.")
        self._session = _session(str(graph))
        self._inputs = {
            each.name: np.int32 if each.type == "tensor(int32)" else np.int64
            for each in self._session.get_inputs()
        }
        if "input_ids" not in self._inputs or not self._inputs.keys() <= INPUTS:
            raise SetupError(
                f"{graph.name} takes {', '.join(self._inputs)}, so it is no sentence encoder; "
                "name one that was exported for feature extraction."
            )
        outputs = [each.name for each in self._session.get_outputs()]
        self._output = next((name for name in OUTPUTS if name in outputs), outputs[0])
        self._pool = ThreadPoolExecutor(model.engine.threads or _cores())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def decide(self, cases: Sequence[Case]) -> list[Answer]:
        start = time.perf_counter()
        texts = [case.text for case in cases]
        if len(texts) == 1:
            found = [self._embed(texts[0], self._spread)]
        else:
            size = TEXTS_A_TURN if len(texts) > 8 * TEXTS_A_TURN else 1
            turns = (texts[at : at + size] for at in range(0, len(texts), size))
            found = list(itertools.chain.from_iterable(self._pool.map(self._embed_each, turns)))
        each_ms = round((time.perf_counter() - start) * 1000 / max(len(texts), 1), 4)
        return [
            Answer(ok=False, error=each.cause, elapsed_ms=each_ms)
            if isinstance(each, ModelFailure)
            else Answer(ok=True, embedding=each, elapsed_ms=each_ms)
            for each in found
        ]

    def _embed_each(self, texts: list[str]) -> list[bytes | ModelFailure]:
        return [self._embed(text, lambda windows: map(self._run, windows)) for text in texts]

    def _embed(
        self, text: str, run: Callable[[list[list[int]]], Iterable[Window]]
    ) -> bytes | ModelFailure:
        try:
            return average(itertools.chain.from_iterable(map(run, self._windows(text))))
        except ModelFailure as failure:
            return failure

    def _spread(self, windows: list[list[int]]) -> Iterable[Window]:
        return self._pool.map(self._run, windows) if len(windows) > 1 else map(self._run, windows)

    def _windows(self, text: str) -> Iterator[list[list[int]]]:
        """For each piece, windows of equal length, so that none is a stub with no context."""
        for piece in pieces(text, PIECE_CHARACTERS):
            ids = self._tokenizer.encode(piece, add_special_tokens=False).ids
            count = math.ceil(len(ids) / self._room) or 1
            ends = [len(ids) * window // count for window in range(count + 1)]
            yield [ids[start:end] for start, end in itertools.pairwise(ends)]

    def _run(self, tokens: list[int]) -> Window:
        ids = np.array([self._before + tokens + self._after or [0]])
        values = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        feed = {name: values[name].astype(kind, copy=False) for name, kind in self._inputs.items()}
        try:
            output = self._session.run([self._output], feed)[0][0]
        except Exception:  # onnxruntime's errors share no other base
            raise SetupError(
                f"{self._name} cannot embed {ids.size} tokens; check that `tokenizer` is the "
                "model's own, and that `window` is within its limit."
            ) from None
        if output.ndim == 2:  # otherwise the graph has pooled its tokens itself
            output = output[0] if self._settings.pooling == "cls" else output.sum(axis=0)
        return Window(output, len(tokens))

    def _frame(self, prefix: str) -> tuple[list[int], list[int]]:
        """The tokens that go before and after every window."""
        sample = self._tokenizer.encode("a")
        own = [at for at, sequence in enumerate(sample.sequence_ids) if sequence is not None]
        if not own:
            raise DataError(f"The tokenizer of {self._name} finds no token in plain text.")
        lead = self._tokenizer.encode(prefix.rstrip(), add_special_tokens=False).ids
        return sample.ids[: own[0]] + lead, sample.ids[own[-1] + 1 :]


def _session(path: str) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when the library is imported
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # which also leaves no thread spinning between calls
    options.inter_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception:
        raise DataError(f"onnxruntime cannot load {path}; check that it is an ONNX file.") from None


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
