"""What a workbook will take in memory, found without loading it.

calamine holds every cell up to a sheet's last one, and a copy of a shared text for each use. It
ends the process when that does not fit.
"""

import functools
import string
import zipfile
import zlib
from array import array
from pathlib import Path
from xml.parsers import expat

from bakeoff.data.tables.base import allowance, expands
from bakeoff.errors import DataError

MAX_BYTES = 2 * 2**30
CELL_BYTES = 32
UNREADABLE = (
    zipfile.BadZipFile,
    zlib.error,
    expat.ExpatError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    ValueError,
)


def check(path: Path) -> None:
    meter = _Meter(path)
    with zipfile.ZipFile(path) as book:
        parts = [part for part in book.infolist() if part.filename.lower().endswith("xml")]
        meter.charge(sum(part.file_size for part in parts))
        for part in sorted(parts, key=lambda part: "sharedstrings" not in part.filename.lower()):
            parser = expat.ParserCreate()
            parser.buffer_text = True
            parser.StartElementHandler = meter.start
            parser.CharacterDataHandler = meter.text
            with book.open(part) as file:
                while block := file.read(2**22):
                    parser.Parse(block)
            meter.end_part()


class _Meter:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.left = self.limit = min(allowance(path), MAX_BYTES)
        self.shared = array("q")  # the bytes of each shared text
        self.tag = ""
        self.in_shared = self.is_shared = False
        self.row = self.column = self.last_row = self.last_column = 0

    def charge(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            raise expands(self.path, self.limit)

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.tag = tag = tag.rpartition(":")[2]
        self.charge(CELL_BYTES // 2)
        if tag == "c":
            self.is_shared = attributes.get("t") == "s"
            place = attributes.get("r", "")
            letters = place.rstrip(string.digits)
            self.column = _column(letters) if letters else self.column + 1
            self.row = int(place[len(letters) :] or self.row)
        elif tag in ("v", "is"):  # a cell with only a style is not held
            if self.row > self.last_row or self.column > self.last_column:
                self._grow()
        elif tag == "row":
            self.row, self.column = int(attributes.get("r", self.row + 1)), 0
        elif tag == "si":
            self.shared.append(0)
            self.in_shared = True
        elif tag == "sst":
            self.charge(CELL_BYTES * int(attributes.get("uniqueCount") or 0))

    def text(self, text: str) -> None:
        if self.in_shared:
            self.shared[-1] += len(text.encode())
        elif self.is_shared and self.tag == "v" and text.strip():
            self.charge(self.shared[int(text)])

    def end_part(self) -> None:
        self.charge(self.last_row * self.last_column * CELL_BYTES)
        self.in_shared = self.is_shared = False
        self.row = self.column = self.last_row = self.last_column = 0

    def _grow(self) -> None:
        self.last_row = max(self.last_row, self.row)
        self.last_column = max(self.last_column, self.column)
        if self.last_row * self.last_column * CELL_BYTES > self.limit:
            raise DataError(
                f"{self.path} has a sheet that reaches row {self.last_row:,} and column "
                f"{self.last_column:,}, which is too large to load; delete any stray cell out "
                "there, or save the sheet as CSV."
            )


@functools.lru_cache(2**14)
def _column(letters: str) -> int:
    number = 0
    for letter in letters.upper()[:8]:
        number = number * 26 + string.ascii_uppercase.index(letter) + 1
    return number
