"""Bury a target text among irrelevant words."""

import itertools
import re
from collections.abc import Collection, Sequence

from bakeoff import files
from bakeoff.config import Background, Position
from bakeoff.data import hub, tables
from bakeoff.errors import DataError

MAX_TEXT_BYTES = 256 * 2**20
_MARKERS = re.compile(r"(END|BACKGROUND)(?= TARGET| \(irrelevant\):)|TARGET(?=:)")


def passages(background: Background) -> list[str]:
    path = hub.locate(background.file)
    if background.column:
        found = [row[0] for _, row in tables.read(path, [background.column])]
    elif path.stat().st_size > MAX_TEXT_BYTES:
        raise DataError(f"{path} is over the limit of {MAX_TEXT_BYTES // 2**20} MiB.")
    else:
        found = files.read_text(path).splitlines()
    skipped = {found[row] for row in background.skip_rows if row < len(found)}
    return [text for text in dict.fromkeys(found) if text not in skipped and _split(text, 1)]


def words(pool: Sequence[str], targets: Collection[str], key: str, count: int) -> list[str]:
    """`count` words from consecutive passages, starting at one that `key` picks."""
    if all(passage in targets for passage in pool):
        raise DataError("The background has no text, apart from the rows being asked about.")
    found: list[str] = []
    for index in itertools.count(int(files.sha256(key)[:8], 16)):
        if len(found) >= count:
            break
        if (passage := pool[index % len(pool)]) not in targets:
            found += _split(passage, count)
    return found[:count]


def halves(filler: Sequence[str], position: Position) -> tuple[str, str]:
    """The words that go before the target, and those that go after it."""
    cut = {"start": 0, "middle": len(filler) // 2, "end": len(filler)}[position]
    return " ".join(filler[:cut]), " ".join(filler[cut:])


def state(text: str, before: str = "", after: str = "") -> str:
    """A chat model's input: the marked target, in its background."""
    parts = [_marked(before), f"TARGET:\n{disarm(text)}\nEND TARGET", _marked(after)]
    return "\n\n".join(filter(None, parts))


def _marked(filler: str) -> str:
    return f"BACKGROUND (irrelevant):\n{disarm(filler)}" if filler else ""


def _split(text: str, most: int) -> list[str]:
    return text.replace("\ufeff", " ").split(maxsplit=most)[:most]


def disarm(text: str) -> str:
    """A zero-width space keeps a marker inside the text from opening or closing a section."""
    if "TARGET" not in text and "BACKGROUND" not in text:
        return text
    return _MARKERS.sub("\\g<0>\u200b", text)
