"""Which rows are set apart for learning. A row's side follows from the seed and its text alone."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bakeoff.config import Task
from bakeoff.data.wording import quoted_columns

Rows = Mapping[int, tuple[str, int, bytes]]  # row number: key, gold label, family

MAX_TRAINING_ROWS = 20_000
MIN_ROWS_TO_DIVIDE = 40
FOLDS = 5
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_NOT_ALPHANUMERIC_ASCII = bytes(byte for byte in range(128) if not chr(byte).isalnum())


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
    digest = hashlib.blake2b(f"{seed}:{purpose}:".encode() + family_, digest_size=6).digest()
    return int.from_bytes(digest) / 2**48


def is_training(seed: int, family_: bytes, train_share: float) -> bool:
    return draw(seed, "side", family_) < train_share


def fold(seed: int, family_: bytes) -> int:
    return int(draw(seed, "fold", family_) * FOLDS)


@dataclass(frozen=True)
class Division:
    """Row numbers, and what the user should know about them."""

    judged: list[int]
    training: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def divide(task: Task, rows: Rows, seed: int) -> Division:
    """Near duplicates are judged once, since they are no independent evidence."""
    # A text that comes with several questions is a different decision each time.
    asks_anew = bool(quoted_columns(task.question))
    training = []
    judged: dict[object, int] = {}
    for number, (key, _, family_) in rows.items():
        if is_training(seed, family_, task.train_share):
            training.append(number)
            continue
        unit = number if asks_anew else family_
        if unit not in judged or key < rows[judged[unit]][0]:  # whatever the table's order
            judged[unit] = number
    if task.train_share and (len(rows) < MIN_ROWS_TO_DIVIDE or not (judged and training)):
        note = (
            f"{task.name} has too few rows to divide ({len(rows):,}; it takes "
            f"{MIN_ROWS_TO_DIVIDE}, with some on each side), so all are judged and nothing is "
            "learnt."
        )
        return Division(list(rows), notes=[note])
    learnt = {rows[number][1] for number in training}
    lacking = [label for index, label in enumerate(task.labels) if index not in learnt]
    notes = []
    if lacking and training:
        more = f" and {len(lacking) - 10:,} more" if len(lacking) > 10 else ""
        notes.append(
            f"{task.name} has no training row for {', '.join(lacking[:10])}{more}; "
            "label more such rows, or those answers will seldom be given."
        )
    return Division(list(judged.values()), training, notes)
