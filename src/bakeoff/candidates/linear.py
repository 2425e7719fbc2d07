"""A fitted linear layer, as plain data. numpy is imported late, since chat models need none."""

import functools
import math
import zlib
from typing import TYPE_CHECKING, Any, Literal, Self

import msgspec

if TYPE_CHECKING:
    from numpy.typing import NDArray

Kind = Literal["<f2", "<f4", "<u4"]


class Array(msgspec.Struct, frozen=True, dict=True):
    """In JSON its bytes are base64. The checksum finds damage that would still be numbers."""

    kind: Kind
    shape: list[int]
    data: bytes
    crc32: int

    def __post_init__(self) -> None:
        size = math.prod(self.shape) * int(self.kind[-1])
        if min(self.shape, default=-1) < 0 or len(self.data) != size:
            raise ValueError("an array is damaged: it does not have its stated size")
        if zlib.crc32(self.data) != self.crc32:
            raise ValueError("an array is damaged: it does not have its stated checksum")

    @classmethod
    def of(cls, values: "NDArray[Any]", kind: Kind) -> Self:
        data = values.astype(kind).tobytes()
        return cls(kind, list(values.shape), data, zlib.crc32(data))

    @functools.cached_property
    def values(self) -> "NDArray[Any]":
        import numpy as np

        return np.frombuffer(self.data, self.kind).reshape(self.shape)


class Linear(msgspec.Struct, frozen=True):
    weights: Array  # a row for each feature, a column for each label
    bias: Array

    def __post_init__(self) -> None:
        if len(self.weights.shape) != 2 or self.weights.shape[1:] != self.bias.shape:
            raise ValueError("a head is damaged: its weights and its bias do not match")

    @property
    def features(self) -> int:
        return self.weights.shape[0]

    def probabilities(
        self, values: "NDArray[Any]", features: "NDArray[Any] | slice" = slice(None)
    ) -> list[float]:
        """Of one row, which has `values` at `features`."""
        import numpy as np

        weights = self.weights.values[features].astype(np.float32, copy=False)
        # Not BLAS, whose rounding depends on how many threads it has.
        scores = np.einsum("f,fl->l", values, weights) + self.bias.values
        probabilities: list[float] = softmax(scores.astype(np.float64)).tolist()
        return probabilities


def softmax(scores: "NDArray[Any]") -> "NDArray[Any]":
    import numpy as np

    exps = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(exps / exps.sum(axis=-1, keepdims=True))
