"""The readers: what a standard writer saves comes back, and nothing is lost without a word."""

import csv
import io
import json
import zipfile
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bakeoff.data import tables
from bakeoff.data.tables import json_shapes
from bakeoff.errors import DataError

INPUTS = Path(__file__).with_name("tables")
HEADER = ["text", "label"]
with_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (path := tmp_path / name).write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return path

    return save


def whole(path, columns=HEADER):
    with tables.opened(path, columns, whole=True) as table:
        return table.header, list(table.rows)


def wanted(path, columns=HEADER):
    return [cells for _, cells in tables.read(path, columns)]


def problems(path, columns=HEADER):
    return {number: problem for number, _, problem in whole(path, columns)[1] if problem}


def as_csv(rows, **options):
    csv.writer(text := io.StringIO(), **options).writerows(rows)
    return text.getvalue()


def as_parquet(rows, **options):
    records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), out := io.BytesIO(), **options)
    return out.getvalue()


def as_xlsx(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for row in book.active.iter_rows():
        for cell in row:
            if isinstance(cell.value, str):
                cell.data_type = "s"
    book.save(out := io.BytesIO())
    return out.getvalue()


def records(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def by_column(rows):
    return {name: [row[n] for row in rows[1:]] for n, name in enumerate(rows[0])}


WRITERS = {
    "excel.csv": as_csv,
    "quoted.csv": lambda rows: as_csv(rows, quoting=csv.QUOTE_ALL, lineterminator="\n"),
    "semicolons.csv": lambda rows: as_csv(rows, delimiter=";"),
    "excel.tsv": lambda rows: as_csv(rows, delimiter="\t"),
    "quoted.tsv": lambda rows: as_csv(rows, delimiter="\t", quoting=csv.QUOTE_ALL),
    "lines.jsonl": lambda rows: "\n".join(json.dumps(r, ensure_ascii=False) for r in records(rows)),
    "lines.json": lambda rows: "\n".join(map(json.dumps, records(rows))),
    "array.json": lambda rows: json.dumps(records(rows)),
    "array.jsonl": lambda rows: json.dumps(records(rows), indent=2),
    "pretty.jsonl": lambda rows: "\n".join(json.dumps(r, indent=2) for r in records(rows)),
    "wrapped.json": lambda rows: json.dumps({"version": 1, "data": records(rows)}, indent=1),
    "split.json": lambda rows: json.dumps({"columns": rows[0], "data": rows[1:]}),
    "lists.json": lambda rows: json.dumps(by_column(rows)),
    "columns.json": lambda rows: json.dumps(
        {name: dict(enumerate(cells)) for name, cells in by_column(rows).items()}
    ),
    "index.json": lambda rows: json.dumps(dict(enumerate(records(rows)))),
    "table.parquet": lambda rows: as_parquet(rows, row_group_size=2),
}
AWKWARD = st.lists(st.sampled_from([*"\"'\t\n\r ,;|\\x{}[]", '""', ', "', "\u2028"]), max_size=8)
CELLS = st.text(st.characters(codec="utf-8"), max_size=8) | AWKWARD.map("".join)


@pytest.mark.parametrize("name", WRITERS)
@with_files
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5))
def test_what_a_writer_saves_comes_back_cell_for_cell(saved, name, pairs):
    rows = [[f"r{n}", text, other, f"c{n % 2}"] for n, (text, other) in enumerate(pairs)]
    header = ["id", "text", "other", "label"]
    names, found = whole(saved(name, WRITERS[name]([header, *rows])))
    assert names == header and [row[1:] for row in found] == [(row, "") for row in rows]


@settings(with_files, max_examples=15)
@given(st.lists(st.text(st.characters(categories="LNPS") | st.sampled_from(" \n\t")), max_size=4))
def test_a_workbook_comes_back_cell_for_cell(saved, texts):
    rows = [[f"<{text}>", "a"] for text in ["=1+1", *texts]]
    assert wanted(saved("t.xlsx", as_xlsx([HEADER, *rows]))) == rows


@with_files
@given(st.lists(st.lists(st.sampled_from('"" x,')).map("".join), max_size=6), st.booleans())
def test_a_tsv_without_quoting_keeps_its_rows_and_quotes(saved, texts, label_first):
    rows = [[text, "a"] for text in [*texts, *['a 5" screen'] * len(texts), "plain"]]
    order = -1 if label_first else 1
    found = wanted(saved("t.tsv", "\n".join("\t".join(row[::order]) for row in [HEADER, *rows])))
    assert found == rows


BYTES = st.binary(max_size=20) | st.sampled_from(
    [bytes([c]) for c in b'",\t\n\r[]{}:1 ']
    + [b"text", b"label", b'"text"', b'"label"', b"\\ud83d"]
)
STARTS = [b"", b"text,label\n", b"text\tlabel\n", b'[{"text":"a","label":', b'{"text":1,"label":']


def rows_or_a_clear_error(path, columns=HEADER):
    try:
        header, rows = whole(path, columns)
    except DataError as error:
        assert str(path) in str(error) and "\n" not in str(error)
    else:
        assert rows and all(len(cells) == len(header) for _, cells, _ in rows)
        assert json.dumps([header, rows], ensure_ascii=False).encode()


@settings(with_files, max_examples=400)
@given(
    st.sampled_from(tables.SUFFIXES),
    st.sampled_from(STARTS),
    st.lists(BYTES, max_size=25),
    st.sampled_from([HEADER, ["2", "1"], ["text"]]),
)
def test_arbitrary_bytes_give_rows_or_a_clear_error(saved, suffix, start, parts, columns):
    rows_or_a_clear_error(saved(f"t{suffix}", start + b"".join(parts)), columns)


SMALL = [HEADER, ["one", "a"], ["two", "b"], ["three", "a"]]
DAMAGE = st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), min_size=1, max_size=3)
GOOD = {".parquet": as_parquet(SMALL, compression=None), ".xlsx": as_xlsx(SMALL)}


def damaged(content, damage):
    content = bytearray(content)
    for where, byte in damage:
        content[int(where * len(content))] = byte
    return bytes(content)


@pytest.mark.parametrize("suffix", GOOD)
@settings(with_files, max_examples=150)
@given(DAMAGE)
def test_a_damaged_file_gives_rows_or_a_clear_error(saved, suffix, damage):
    rows_or_a_clear_error(saved(f"t{suffix}", damaged(GOOD[suffix], damage)))


def test_damaged_parquet_metadata_does_not_end_the_process(saved):
    good = GOOD[".parquet"]
    start = len(good) - 8 - int.from_bytes(good[-8:-4], "little")
    for at in range(start, start + 250):
        rows_or_a_clear_error(saved("t.parquet", good[:at] + b"\0" + good[at + 1 :]))


@settings(with_files, max_examples=100)
@given(DAMAGE)
def test_a_damaged_sheet_gives_rows_or_a_clear_error(saved, damage):
    printable = [(where, 48 + byte % 43) for where, byte in damage]
    with (
        zipfile.ZipFile(io.BytesIO(GOOD[".xlsx"])) as good,
        zipfile.ZipFile(out := io.BytesIO(), "w") as book,
    ):
        for name in good.namelist():
            content = good.read(name)
            book.writestr(name, damaged(content, printable) if "sheet1" in name else content)
    rows_or_a_clear_error(saved("t.xlsx", out.getvalue()))


def test_spaces_are_text_beside_a_cell_that_ends_in_a_separator(saved):
    rows = [["one, ", " a"], [' "two"', " b"]]
    assert wanted(saved("t.csv", as_csv([HEADER, *rows]))) == rows


def test_quotes_in_a_published_tsv_are_text():
    rows = wanted(INPUTS / "tsv-swallowed-rows.tsv")
    assert [label for _, label in rows] == ["yes", "no", "no", "yes", "no", "yes"]
    assert (rows[0][0], rows[3][0]) == ('"Oh good, it is raining again', 'Love a screen of only 5"')
    rows = wanted(INPUTS / "tsv-leading-quote.tsv")
    assert len(rows) == 4 and rows[0][0] == '"Best day ever" said nobody on this train'


def test_a_quote_far_down_a_tsv_is_text_too(saved):
    rows = [*([f"row {n}", "a"] for n in range(9000)), ['"Never closed', "b"], ["last", "a"]]
    assert wanted(saved("t.txt", "\n".join(map("\t".join, [HEADER, *rows])))) == rows


def test_text_pasted_from_a_spreadsheet_has_quotes_only_around_breaks(saved):
    text = 'text\tlabel\n5" or\ta\n"two\nlines"\tb\n"So" it is\ta\n"Whole"\tb\n'
    texts = [text for text, _ in wanted(saved("t.tsv", text))]
    assert texts == ['5" or', "two\nlines", '"So" it is', '"Whole"']


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("t.csv", "label,text,,\na,One,,\nb,Two, and three,\n", {3: "4 cells under a header of 2"}),
        ("t.csv", "label,text,Unnamed: 2\na,One,\nb,Two, three\n", {3: "3 cells"}),
        ("t.csv", "label,text,note\na,One,\nb,Two, three,\na,Four,\n", {3: "4 cells"}),
        ("t.csv", "label,text\na,One,\nb,Two,\n", {}),
        ("t.csv", ",label,text\n0,a,One\n", {}),
        ("t.csv", 'label,text\na, "One, two"\n', {}),
        ("t.tsv", "label\ttext\na\tOne\ttwo\nb\tThree\n", {2: "3 cells"}),
        ("t.csv", 'label,text\na,"One" more\nb,Two\n', {2: "starts with a quote"}),
        ("t.csv", 'label,text\na,"One\nb,Two\na,Only 5"\nb,Four\n', {2: "lines 2 to 4"}),
        ("t.csv", 'text,label\n"One,a\nOnly 5",b\nThree,a\nFour,b\n', {2: "lines 2 to 3"}),
        ("t.csv", 'label,text\nno,"Hello,\nno, thanks"\nno,Two\n', {}),
        ("t.csv", "label;text\na;'One; two'\n", {2: "only double quotes count"}),
        ("t.jsonl", '{"text"\n{"text": "a", "label": 1}\n[1]\n', {1: "not a JSON", 3: "not a"}),
        ("t.json", '[{"text": "a", "label": 1}, 7]', {2: "row 2 is not a JSON object"}),
        ("t.jsonl", '{"text":"a","label":1}\n{"text":"a","Text":"b"}', {2: "two keys"}),
    ],
    ids=range(15),
)
def test_a_row_that_cannot_be_read_whole_says_why(saved, name, content, expected):
    path = saved(name, content)
    with tables.opened(path, HEADER) as table:
        found = {number: problem for number, _, problem in table.rows if problem}
    assert found.keys() == expected.keys()
    assert all(expected[number] in problem for number, problem in found.items())


@pytest.mark.parametrize(("name", "write"), [("t.xlsx", as_xlsx), ("t.parquet", as_parquet)])
def test_a_spill_is_found_after_a_conversion(saved, name, write):
    rows = [["label", "text", "Unnamed: 2"], ["a", "One", None], ["b", "Two", " and three"]]
    (problem,) = problems(saved(name, write(rows))).values()
    assert "seems to go on in the next column" in problem


def test_a_spilt_row_keeps_all_its_text_and_stops_a_plain_read(saved):
    path = saved("t.csv", "label,text\na,One, two, three\n")
    assert whole(path)[1][0][1] == ["a", "One, two, three"]
    with pytest.raises(DataError, match="line 2: 4 cells"):
        wanted(path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.tsv", "1\tOne, two, and\n2\tThree\n"),
        ("t.csv", '\n1,"One, two, and"\n2,Three\n'),
        ("t.csv", "1;One, two, and\n2;Three\n"),
        ("t.csv", '0,1\n1,"One, two, and"\n2,Three\n'),
        ("t.xlsx", as_xlsx([[1, "One, two, and"], [2, "Three"]])),
        ("t.parquet", as_parquet([["a", "b"], [1, "One, two, and"], [2, "Three"]])),
    ],
    ids=range(6),
)
def test_columns_can_be_given_by_number(saved, name, content):
    assert wanted(saved(name, content), ["2", "1"]) == [["One, two, and", "1"], ["Three", "2"]]


@pytest.mark.parametrize("end", ["\n", ",,\n"])
def test_a_spill_is_found_without_a_header_too(saved, end):
    path = saved("t.csv", "a,One, and more\n" + f"b,Two{end}a,Three{end}")
    assert list(problems(path, ["2", "1"])) == [1]


def test_many_spills_do_not_change_the_separator(saved):
    path = saved("t.csv", "a;One, two\nb;Three; four\na;Five, six, seven\nb;Eight\n")
    assert list(problems(path, ["2", "1"])) == [2]


def test_a_workbooks_rows_and_columns_have_the_numbers_that_excel_shows(saved):
    path = saved("t.xlsx", as_xlsx([[], [], [None, "One", "a"], [], [None, "Two", 2.0]]))
    assert list(tables.read(path, ["2", "3"])) == [(3, ["One", "a"]), (5, ["Two", "2"])]


def test_a_text_that_equals_the_only_header_is_a_row(saved):
    assert wanted(saved("t.csv", "text\na\ntext\n"), ["text"]) == [["a"], ["text"]]


def test_a_key_that_comes_late_is_a_column(saved):
    lines = ['{"text": "a"}'] * 99 + ['{"Text": "b", "label": "x", "id": 7}']
    with tables.opened(saved("t.jsonl", "\n".join(lines)), HEADER, optional=["ID", "no"]) as table:
        assert table.optional == {"ID": 2} and list(table.rows)[-1] == (100, ["b", "x", "7"], "")


def test_an_array_is_read_across_blocks(saved, monkeypatch):
    monkeypatch.setattr(json_shapes, "_BLOCK_CHARS", 7)
    rows = [["x" * n, str(n)] for n in range(1, 40)]
    assert wanted(saved("t.json", WRITERS["array.jsonl"]([HEADER, *rows]))) == rows


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "text,label\n\n,\n", "a header and no rows"),
        ("t.xlsx", as_xlsx([HEADER]), "a header and no rows"),
        ("t.json", "[]", "has no rows"),
        ("t.jsonl", "", "has no rows"),
        ("t.json", '[{"text": "a", "label": "b"},\n{"text": "c", "la', "line 2 is not a JSON"),
        ("t.json", '[{"text": "a", "label": "b"}', "line 1 is not a JSON"),
        ("t.json", "[" * 100_000, "line 1 is not a JSON"),
        ("t.tsv", (INPUTS / "no-header.tsv").read_bytes(), "header is missing.*by number"),
        ("t.csv", "'text','label'\n'a','b'\n", "only double quotes count"),
        ("t.csv", 'text,label\n"He said "hi"\nand left",a\n', "line 2: .*starts with a quote"),
        ("t.csv", "text,label\n" + "," * 30_000, "20,000 columns"),
    ],
    ids=range(11),
)
def test_a_file_that_cannot_be_read_says_why(saved, name, content, message):
    with pytest.raises(DataError, match=message):
        wanted(saved(name, content))


def notes(path, columns=HEADER):
    with tables.opened(path, columns) as table:
        list(table.rows)
        return table.notes


@pytest.mark.parametrize(("name", "write"), [("t.csv", as_csv), ("t.xlsx", as_xlsx)])
@pytest.mark.parametrize(
    "below", [[["7", "text", "Hi"]], [["a", "text", "Hi"], ["b", "text", "O"]]]
)
def test_a_row_that_holds_a_columns_name_is_no_header(saved, name, write, below):
    path = saved(name, write([["id", "type", "message"], ["x", "image", "See"], *below]))
    with pytest.raises(DataError, match="no column 'text'; found 'id', 'type', 'message'"):
        wanted(path, ["text"])


@pytest.mark.parametrize(
    ("content", "columns", "expected"),
    [
        ("text,label\nOne,a\n", HEADER, []),
        ('"Of\nMay",2024\n\ntext,label\nOne,a\n', ["text"], ["line 4 is read as the header"]),
        ("text,label\nOne,a\n", ["1"], ["line 1 is read as data"]),
        ("id,text,day\n1,a,1\n2,Cut\nin two,2\n3,b,3\n4,c,4\n", ["text"], ["line 3 is the first"]),
    ],
    ids=range(4),
)
def test_what_was_assumed_is_said(saved, content, columns, expected):
    found = notes(saved("t.csv", content), columns)
    assert len(found) == len(expected) and all(map(str.startswith, found, expected))


@pytest.mark.parametrize("again", ["\ufefftext,label", '\ufeff"text","label"', "Text,Label"])
def test_joined_files_lose_only_their_second_header(saved, again):
    assert wanted(saved("t.csv", f"text,label\nOne,a\n{again}\nTwo,b\n")) == [
        ["One", "a"],
        ["Two", "b"],
    ]
    with pytest.raises(DataError, match="row 3 is the header again, in another order"):
        wanted(saved("t.csv", f"label,text\na,One\n{again}\nTwo,b\n"))


def test_plain_lines_are_neither_cut_nor_joined_without_a_word(saved):
    lines = ["One, two", "Three", "Four, five, six"]
    assert wanted(saved("t.txt", "\n".join(lines)), ["1"]) == [[line] for line in lines]
    path = saved("t.txt", 'text\n"So" it is\n"Never closed\nplain\nOnly 5"\n')
    assert list(problems(path, ["text"])) == [3]


@pytest.mark.parametrize(
    "document",
    [
        {"text": "In Paris", "entities": [{"text": "Paris"}]},
        {"text": ["In Paris"], "entities": [{"text": "Paris"}]},
        {"text": {"id-1": "In Paris"}, "n": {"id-1": 1}},
        {"text": [{"text": "In Paris"}]},
    ],
)
def test_objects_inside_a_cell_are_no_rows(saved, document):
    assert wanted(saved("t.jsonl", json.dumps(document)), ["text"]) == [["In Paris"]]


def test_a_long_number_gets_no_digits_that_nobody_typed(saved):
    path = saved("t.xlsx", as_xlsx([HEADER, [1.23456789012345e17, "a"]]))
    assert wanted(path) == [["123456789012345000", "a"]]


def test_parquet_values_that_python_cannot_hold_are_kept_but_never_judged(saved):
    nanoseconds = pyarrow.array([1, None], pyarrow.timestamp("ns"))
    columns = {"text": ["One", "Two"], "at": nanoseconds, "raw": [b"caf\xe9", b"tea"]}
    pyarrow.parquet.write_table(pyarrow.table(columns), path := saved("t.parquet", b""))
    assert [cells for _, cells, _ in whole(path, ["text"])[1]] == [
        ["One", "1970-01-01 00:00:00.000000001", "636166e9"],
        ["Two", "", "tea"],
    ]
    with pytest.raises(DataError, match="is not UTF-8 text"):
        wanted(path, ["raw"])
