"""A text's terms: its words, pairs of words, and runs of characters, which need no spaces.

Fitting and deciding share this code. A term is a hash, so memory is bounded whatever the text.
"""

import re
import unicodedata
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bakeoff.servers.windows import pieces

BITS = 22
FIRST_WORD = 2**BITS  # runs of characters come below, words and their pairs from here
TERMS = 2 * FIRST_WORD
LONGEST_RUN = 4
WORD_WEIGHT = 0.6  # beside that of the runs of characters
PIECE_CHARACTERS = 100_000
_WORD = re.compile(r"\w+|[^\w\s]")
_MIX = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio spreads any pattern evenly
_SHIFT = np.uint64(64 - BITS)

Terms = NDArray[np.uint32]


def count(text: str) -> tuple[Terms, NDArray[Any]]:
    """The text's terms in rising order, and how often each comes."""
    if len(text) <= PIECE_CHARACTERS:
        return np.unique(_terms(text), return_counts=True)
    counts = np.zeros(TERMS, np.uint32)
    for piece in pieces(text, PIECE_CHARACTERS):
        terms, more = count(piece)
        counts[terms] += more.astype(np.uint32)
    terms = np.flatnonzero(counts).astype(np.uint32)
    return terms, counts[terms]


def weigh(
    terms: Terms, counts: NDArray[Any], vocabulary: Terms, idf: NDArray[np.float32]
) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
    """The TF-IDF values of the known terms, and their places in `vocabulary`.

    `idf` ends with one more value, for unknown terms. They count towards the text's length, so
    that a text that is mostly new gets little confidence from the few terms that are known.
    """
    places = np.searchsorted(vocabulary, terms)
    known = vocabulary.take(places, mode="clip") == terms
    values = (1 + np.log(counts, dtype=np.float32)) * idf[np.where(known, places, -1)]
    words = np.searchsorted(terms, FIRST_WORD)
    for part, weight in ((values[:words], 1), (values[words:], WORD_WEIGHT)):
        if len(part):
            part *= weight / np.sqrt(np.square(part).sum())
    return values[known], places[known]


def _terms(text: str) -> Terms:
    folded = unicodedata.normalize("NFKC", text).casefold()
    spaced = f" {' '.join(folded.split())} "
    characters = np.frombuffer(spaced.encode("utf-32-le", "replace"), "<u4").astype(np.uint64)
    words = [zlib.crc32(word.encode(errors="replace")) for word in _WORD.findall(folded)]
    runs = _runs(characters, LONGEST_RUN), _runs(np.array(words, np.uint64), 2) + FIRST_WORD
    return np.concatenate(runs)


def _runs(items: NDArray[np.uint64], longest: int) -> Terms:
    """A hash of each run of 1 to `longest` items."""
    hashes = [items * _MIX]
    for length in range(1, longest):
        hashes.append((hashes[-1][:-1] + items[length:]) * _MIX)
    return (np.concatenate(hashes) >> _SHIFT).astype(np.uint32)
