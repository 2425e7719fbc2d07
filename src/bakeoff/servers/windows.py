"""A long text is never cut: it is embedded window by window, and the windows are averaged."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakeoff.errors import ModelFailure


class Window(NamedTuple):
    vector: NDArray[np.floating]
    length: int


def pieces(text: str, most: int) -> Iterator[str]:
    """All of `text`, in pieces of up to `most` characters that end at a space where they can."""
    start = 0
    while len(text) - start > most:
        space = max(text.rfind(gap, start + most // 2 + 1, start + most + 1) for gap in " \n")
        end = space if space > 0 else start + most
        yield text[start:end]
        start = end
    yield text[start:]


def average(windows: Iterable[Window]) -> bytes:
    """An embedding as it is kept: float32, of length 1."""
    total = sum(_unit(window.vector) * max(window.length, 1) for window in windows)
    return _unit(np.asarray(total)).astype("<f4").tobytes()


def _unit(vector: NDArray[np.floating]) -> NDArray[np.float64]:
    wide = vector.astype(np.float64)
    length = np.sqrt(np.square(wide).sum())
    if not 0 < length < np.inf:
        raise ModelFailure("no_embedding")
    return np.asarray(wide / length)
