"""The ways in which JSON holds rows. The content decides, since each is found under each suffix."""

import functools
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from bakeoff.data.tables.base import MAX_ROW_CHARS, Request, as_text, fold, too_long
from bakeoff.errors import DataError

MAX_DOCUMENT_CHARS = 64 * 2**20  # of one object around all rows, which is read at once
_BLOCK_CHARS = 2**18
_BETWEEN = re.compile(r"[\s,]*")
# Unlike msgspec, it takes the NaN that Python writes for an empty cell.
_DECODER = json.JSONDecoder()

Record = tuple[int, dict[str, Any], str]  # its number, its cells by key, and its problem or ""


def records(request: Request, file: TextIO) -> Iterator[Record]:
    """Rows are numbered by line in JSON Lines, and by their place otherwise."""
    path = request.path
    file.seek(0)
    start = file.read(_BLOCK_CHARS).removeprefix("\ufeff").lstrip()
    first, second = [*re.split(r"\n\s*", start, maxsplit=2), ""][:2]
    if second[:1] in ("{", "[") and _is_json(first):
        return _lines(path, file)
    if start.startswith("["):
        return _numbered(_values(path, file, MAX_ROW_CHARS, in_array=True))
    if not start or (path.suffix.lower() != ".json" and second and first.strip() != "{"):
        return _lines(path, file)
    values = _values(path, file, MAX_DOCUMENT_CHARS, in_array=False)
    two = list(itertools.islice(values, 2))
    if len(two) == 1:
        return _numbered(_unwrapped(two[0], request.columns))
    return _numbered(itertools.chain(two, values))


def _is_json(text: str) -> bool:
    try:
        _DECODER.decode(text)
    except (ValueError, RecursionError):
        return False
    return True


def _lines(path: Path, file: TextIO) -> Iterator[Record]:
    file.seek(0)
    for number, line in enumerate(iter(functools.partial(file.readline, MAX_ROW_CHARS + 1), ""), 1):
        if len(line) > MAX_ROW_CHARS:
            raise too_long(path, f"line {number}")
        if not (line := line.removeprefix("\ufeff").strip()):
            continue
        try:
            value = _DECODER.decode(line)
        except (ValueError, RecursionError) as error:
            yield number, {}, f"line {number} is not a JSON object: {getattr(error, 'msg', error)}"
        else:
            yield _record("line", number, value)


def _numbered(values: Iterator[Any]) -> Iterator[Record]:
    return (_record("row", number, value) for number, value in enumerate(values, 1))


def _record(unit: str, number: int, value: object) -> Record:
    if isinstance(value, dict):
        return number, value, ""
    return number, {}, f"{unit} {number} is not a JSON object; write one object for each row"


def _values(path: Path, file: TextIO, limit: int, *, in_array: bool) -> Iterator[Any]:
    """One value after another, with no more of the file in memory than the longest needs."""
    file.seek(0)
    text = file.read(_BLOCK_CHARS).removeprefix("\ufeff")
    at = text.index("[") + 1 if in_array else 0
    line = 1  # that of text[0]
    while True:
        at = between.end() if (between := _BETWEEN.match(text, at)) else at
        if in_array and text[at : at + 1] == "]":
            at, in_array = at + 1, False  # anything further is read as rows, and not dropped
            continue
        try:
            value, at = _DECODER.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            where = line + text.count("\n", 0, getattr(error, "pos", at))
            problem = getattr(error, "msg", error)
        else:
            yield value
            continue
        if len(text) - at > limit:
            raise DataError(
                f"{path}, line {where} is not a JSON object of at most {limit:,} characters: "
                f"{problem}; correct it, or write one row per line."
            )
        if more := file.read(max(_BLOCK_CHARS, len(text) - at)):  # it may only be incomplete
            line, text, at = line + text.count("\n", 0, at), text[at:] + more, 0
        elif at == len(text) and not in_array:
            return
        else:
            raise DataError(f"{path}, line {where} is not a JSON object: {problem}.")


def _unwrapped(document: Any, wanted: Sequence[str]) -> Iterator[Any]:
    """The rows inside a file's only value, as data frames and web services save them."""
    if not isinstance(document, dict) or not document:
        return iter([document])
    parts = list(document.values())
    columns, data = document.get("columns"), document.get("data", [])
    if isinstance(columns, list) and _all(data, list) and set(map(len, data)) == {len(columns)}:
        return (dict(zip(map(as_text, columns), row, strict=True)) for row in data)
    # With the wanted columns as its own keys, objects inside it (a text's entities) are cells.
    own = {fold(key) for key, part in document.items() if not _all(part, dict)}
    has_columns = own.issuperset(map(fold, wanted))
    lists: list[list[Any]] = [part for part in parts if _all(part, dict)]
    if len(lists) == 1 and not has_columns:
        return iter(lists[0])
    if _all(parts, list) and len({len(part) for part in parts}) == 1:
        return (dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True))
    if _all(parts, dict):
        index = dict.fromkeys(key for part in parts for key in part)
        if has_columns or all(map(str.isdecimal, index)):  # by column, and then by row
            return ({name: part.get(key) for name, part in document.items()} for key in index)
        return iter(parts)
    return iter([document])


def _all(values: object, kind: type) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(v, kind) for v in values)
