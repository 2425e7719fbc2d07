"""Small files that would take gigabytes. Each is read in a process with capped memory and time."""

import io
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are those of Linux")

CAPPED = """
import resource, sys
from pathlib import Path
resource.setrlimit(resource.RLIMIT_AS, (4 * 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (15,) * 2)
from bakeoff.data import tables
from bakeoff.errors import DataError
try:
    print(sum(1 for _ in tables.read(Path(sys.argv[1]), ["text", "label"])), "rows")
except DataError as error:
    print(error)
print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""
HEADER_ROW = (
    '<row r="1"><c t="inlineStr"><is><t>text</t></is></c>'
    '<c t="inlineStr"><is><t>label</t></is></c></row>'
)


def workbook(path, rows, shared="x"):
    openpyxl.Workbook().save(empty := io.BytesIO())
    sheet = f"<worksheet><sheetData>{HEADER_ROW}{rows}</sheetData></worksheet>"
    with zipfile.ZipFile(empty) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book:
        parts = {name: old.read(name) for name in old.namelist()}
        parts["xl/worksheets/sheet1.xml"] = sheet
        parts["xl/sharedStrings.xml"] = f"<sst><si><t>{shared}</t></si></sst>"
        for name, content in parts.items():
            book.writestr(name, content)


def parquet(path, texts, **options):
    table = pyarrow.table({"text": texts, "label": ["a"] * len(texts)})
    pyarrow.parquet.write_table(table, path, compression="zstd", store_schema=False, **options)


def repeated(text, times):
    return pyarrow.DictionaryArray.from_arrays(pyarrow.array([0] * times, "int32"), [text])


def in_one_list(values):
    return pyarrow.ListArray.from_arrays([0, len(values)], values)


def sparse(path, start=b""):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(3 * 2**30)


def delta(path):
    texts = pyarrow.chunked_array([pyarrow.array(["x" * 2**20] * 10)] * 60)
    encodings = {"text": "DELTA_BYTE_ARRAY"}
    parquet(path, texts, use_dictionary=False, column_encoding=encodings, data_page_size=2**24)


SHARED_ROW = '<row><c t="s"><v>0</v></c><c><v>1</v></c></row>'
FILES = {
    "shared.xlsx": (lambda p: workbook(p, SHARED_ROW * 200_000, "x" * 32_000), "unpacks to over"),
    "stray.xlsx": (
        lambda p: workbook(p, '<row r="1048576"><c r="BZ1048576"><v>1</v></c></row>'),
        "row 1,048,576 and column 78",
    ),
    "styled.xlsx": (
        lambda p: workbook(p, f'{SHARED_ROW}<row r="1048576"><c r="XFD1048576" s="0"/></row>'),
        "1 rows",
    ),
    "value.parquet": (lambda p: parquet(p, repeated("x" * 2**20, 9000)), "unpacks to over"),
    "list.parquet": (lambda p: parquet(p, in_one_list(repeated("x" * 2**20, 9000))), "unpacks"),
    "delta.parquet": (delta, "unpacks to over"),
    "ordinary.parquet": (lambda p: parquet(p, repeated("x" * 100, 100_000)), "100000 rows"),
    "line.csv": (sparse, "line 1 is over the limit"),
    "later.tsv": (lambda p: sparse(p, b"text\tlabel\n" + b"a\tb\n" * 999), "line 1001 is over"),
    "line.jsonl": (lambda p: sparse(p, b'{"text": 1, "label": 2}\n{'), "line 2 is over the limit"),
    "array.json": (lambda p: sparse(p, b'[{"text": "'), "at most 12,000,000 characters"),
    "object.json": (lambda p: sparse(p, b'{"text": "'), "at most 67,108,864 characters"),
}


@pytest.mark.parametrize("name", FILES)
def test_it_is_read_in_little_memory_or_refused_in_seconds(tmp_path, name):
    make, expected = FILES[name]
    make(path := tmp_path / name)
    done = subprocess.run([sys.executable, "-c", CAPPED, path], capture_output=True, text=True)
    path.unlink()
    assert done.returncode == 0, done.stderr
    outcome, kibibytes = done.stdout.splitlines()
    assert expected in outcome and int(kibibytes) < 600 * 2**10
