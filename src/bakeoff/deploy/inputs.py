"""Tell the texts on a command line from its file names, so that a typo is never judged."""

import difflib
import functools
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bakeoff.data import tables
from bakeoff.errors import DataError

LONGEST_NAME = 255
MOST_WORDS = 7
_SUFFIXES = [*tables.SUFFIXES, ".xls", ".ods", ".numbers", ".tab", ".dat", ".gz", ".zip"]
_SUFFIX = re.compile(r"(?<=[^\s.])\.[a-z][a-z0-9]{0,7}$")
_ADDRESS = re.compile(r"://|\w@\w|^www\.|\.(com|org|net)$")
_PATH = re.compile(r"(\.{1,2}|~|[a-z]:)[/\\]|/[^/\s]+/")
_SENTENCE = re.compile(
    r"[?!;:\"\u3001\u3002\uff01\uff0c\uff1f]|[,.] |\w['\u2019](t|m|ve|ll|re)\b"
    r"|(^| )(i|you|we|it|is|are|was|the|this|not|can|cannot|please|why|how|what|where|see) "
)


def texts_and_tables(words: Sequence[str]) -> tuple[list[str], list[Path]]:
    listing = functools.cache(_tables_in)
    texts, paths = [], []
    for word in words:
        path = Path(word)
        if word == "-":
            raise DataError("Name no input to read standard input; to judge a dash, use --text.")
        if not word.strip("./ "):
            texts.append(word)
        elif os.access(word.replace("\0", "?"), os.F_OK):  # Path.exists raises on a long text
            if path.suffix.lower() not in tables.SUFFIXES:
                raise DataError(
                    f"{word} is no table; name a file ending in {', '.join(tables.SUFFIXES)}, "
                    "or use --text to judge that as a text."
                )
            paths.append(path)
        elif len(word.encode(errors="replace")) > LONGEST_NAME or "\n" in word:
            texts.append(word)
        elif (meant := _nearest(path.name, listing(path.parent))) or _looks_like_a_file(word):
            guess = f" (did you mean {path.with_name(meant)}?)" if meant else ""
            raise DataError(f"There is no file {word}{guess}; to judge that as a text, use --text.")
        else:
            texts.append(word)
    return texts, paths


def _looks_like_a_file(word: str) -> bool:
    folded, folder = word.casefold().strip(), Path(word).parent
    suffix = _SUFFIX.search(folded)
    if _PATH.match(folded) or (folder.name and folder.is_dir()):
        return bool(suffix) or not _SENTENCE.search(folded[2:])
    if not suffix or _ADDRESS.search(folded) or _SENTENCE.search(folded):
        return False
    if len(folded.split()) == 1:
        return True
    of_a_table = difflib.get_close_matches(suffix[0], _SUFFIXES, 1, 0.75)
    return bool(of_a_table) and len(folded.split()) <= MOST_WORDS


def _nearest(typed: str, names: list[str]) -> str | None:
    """The table whose name, with or without its suffix, is a slip away."""
    spellings = {each.casefold(): name for name in names for each in (name, Path(name).stem)}
    found = difflib.get_close_matches(typed.casefold(), spellings, 1, 0.85)
    return spellings[found[0]] if found else None


def _tables_in(folder: Path) -> list[str]:
    with suppress(OSError, ValueError):
        return [p.name for p in folder.iterdir() if p.suffix.lower() in tables.SUFFIXES]
    return []
