"""Which rows are set apart for learning. A row's side follows from the seed and its text alone."""

import functools
import hashlib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

from bakeoff.config import Task
from bakeoff.data.wording import quoted_columns
from bakeoff.errors import some

MAX_TRAINING_ROWS = 20_000
MIN_ROWS_TO_DIVIDE = 40
FOLDS = 5
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_NOT_ALPHANUMERIC_ASCII = bytes(byte for byte in range(128) if not chr(byte).isalnum())


@dataclass(frozen=True)
class Rows:
    """The usable rows, by column: a tuple for each would take half as much memory again."""

    numbers: Sequence[int]  # as an editor shows them
    keys: Sequence[str]
    golds: Sequence[int]
    families: Sequence[bytes]

    def __len__(self) -> int:
        return len(self.numbers)


def family(texts: Sequence[str]) -> bytes:
    """What near duplicates share: a hash of the text's case-folded letters and digits."""
    text = "".join(texts)
    if text.isascii():  # the same result as below, several times faster
        reduced = text.encode().lower().translate(None, _NOT_ALPHANUMERIC_ASCII)
    else:
        reduced = _NOT_ALPHANUMERIC.sub("", unicodedata.normalize("NFKD", text).casefold()).encode()
    return hashlib.blake2b(reduced or text.encode(), digest_size=8).digest()


def draw(seed: int, purpose: str, family_: bytes) -> float:
    """A number from 0 to 1. Draws for different purposes are independent."""
    hasher = _begun(seed, purpose).copy()
    hasher.update(family_)
    return int.from_bytes(hasher.digest()) / 2**48


@functools.lru_cache
def _begun(seed: int, purpose: str) -> hashlib.blake2b:
    return hashlib.blake2b(f"{seed}:{purpose}:".encode(), digest_size=6)


def is_training(seed: int, family_: bytes, train_share: float) -> bool:
    return draw(seed, "side", family_) < train_share


def fold(seed: int, family_: bytes) -> int:
    return int(draw(seed, "fold", family_) * FOLDS)


@dataclass(frozen=True)
class Division:
    """Places in `Rows`, and what the user should know about them."""

    judged: list[int]
    training: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def divide(task: Task, rows: Rows, seed: int) -> Division:
    """Near duplicates are judged once, since they are no independent evidence."""
    # A text that comes with several questions is a different decision each time.
    asks_anew = bool(quoted_columns(task.question))
    training = []
    judged: dict[object, int] = {}
    for at, family_ in enumerate(rows.families):
        if is_training(seed, family_, task.train_share):
            training.append(at)
            continue
        unit = at if asks_anew else family_
        if unit not in judged or rows.keys[at] < rows.keys[judged[unit]]:  # in any table order
            judged[unit] = at
    if task.train_share and (len(rows) < MIN_ROWS_TO_DIVIDE or not (judged and training)):
        note = (
            f"{task.name} has too few rows to divide ({len(rows):,}; it takes "
            f"{MIN_ROWS_TO_DIVIDE}, with some on each side), so all are judged and nothing is "
            "learnt."
        )
        return Division(list(range(len(rows))), notes=[note])
    return Division(list(judged.values()), training)


def unlearnt(task: Task, rows: Rows, training: Sequence[int]) -> list[str]:
    """A note of the labels that these training rows lack, if there are any."""
    learnt = {rows.golds[at] for at in training}
    lacking = [label for index, label in enumerate(task.labels) if index not in learnt]
    if not (lacking and training):
        return []
    return [
        f"{task.name} has no training row for {some(lacking, 10)} among its {len(training):,}; "
        "label more such rows, or those answers will seldom be given."
    ]
