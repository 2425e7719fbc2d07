"""Which rows are set apart for learning. A row's side follows from the seed and its text alone."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence

MAX_TRAINING_ROWS = 20_000
MIN_ROWS_TO_DIVIDE = 40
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
