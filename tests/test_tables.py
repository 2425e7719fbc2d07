"""Users' tables, as people save them."""

import csv
import io
import json
import re
import types
import unicodedata
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from helpers import drawn, write_csv
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bakeoff import catalog, plan
from bakeoff.config import Pin
from bakeoff.data import background, hub, tables
from bakeoff.errors import BakeoffError, ConfigError, DataError
from bakeoff.project import dial

HEADER = ["text", "label"]
ROWS = [
    ['Café, "two"; lines\nof text', "no"],
    ["${x} {{x}} {text}", "NA"],
    ["=1+1", "010"],
    ["plain", "null"],
    ["again", "NA"],
    ["more", "NA"],
]


def as_text(rows, **options):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n", **options}).writerows(rows)
    return text.getvalue()


def save_xlsx(path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in [["A title"], [], HEADER, *ROWS]:
        sheet.append([None, *row])
    sheet["B6"].data_type = "s"
    book.save(path)


CLEAN = as_text([HEADER, *ROWS])
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
SAVINGS = {
    "bom.csv": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "decomposed.csv": unicodedata.normalize("NFD", CLEAN),
    "semicolons.csv": "sep=;\n" + as_text([HEADER, *ROWS], delimiter=";"),
    "tabs.tsv": as_text([HEADER, *ROWS], delimiter="\t"),
    "title.csv": "Tickets, labelled\n\n" + CLEAN,
    "gaps.csv": as_text([HEADER, [], *ROWS[:2], ["", ""], *ROWS[2:], []]),
    "spaces.csv": as_text([[" Text", "LABEL "], *ROWS[:-1], [" more ", " na "]]),
    "typed.csv": CLEAN.replace("of text", "of\xa0text").replace("more,NA", "more,ＮＡ."),
    "nan.jsonl": "\n".join(json.dumps(record | {"other": float("nan")}) for record in RECORDS),
    "reordered.csv": as_text([row[::-1] for row in [HEADER, *ROWS[::-1]]]),
    "repeated.csv": CLEAN + CLEAN,
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "table.parquet": lambda p: pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), p),
    "book.xlsx": save_xlsx,
}


def sampled(starter, name, content, *flags):
    if callable(content):
        content(name)
    else:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    starter.add_task("t", name, *flags)
    return [
        types.SimpleNamespace(
            id=i.example.id, gold=i.example.gold, text=i.text, question=i.case.question
        )
        for i in drawn(plan.from_file())
    ]


@pytest.mark.parametrize("name", SAVINGS)
def test_every_saving_gives_the_clean_files_sample(starter, name):
    clean = sampled(starter, "clean.csv", CLEAN)
    assert sorted([e.text, e.question.labels[e.gold]] for e in clean) == sorted(ROWS)
    assert sampled(starter, name, SAVINGS[name]) == clean


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=1, max_size=5
    ),
    st.sampled_from(",;\t"),
)
def test_any_text_survives_a_csv_file(tmp_path, texts, delimiter):
    rows = [[f"x{text}", "a"] for text in texts]
    text = as_text([HEADER, *rows], delimiter=delimiter, lineterminator="\r\n")
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert [row for _, row in tables.read(tmp_path / "t.csv", HEADER)] == rows


@pytest.mark.parametrize(
    ("labels", "kind", "gold"),
    [
        (["yes", "TRUE", "1", "1.0", "No", "0"], "noul", [1, 1, 1, 1, 0, 0]),
        (["3", "3.0", "1", "2"], "score", [2, 2, 0, 1]),
        (["b", "A", "a "], "choice", [1, 0, 0]),
    ],
)
def test_the_type_is_inferred_where_it_is_plain(starter, labels, kind, gold):
    found = sampled(starter, "t.csv", as_text([HEADER, *enumerate(labels)]))
    assert [e.gold for e in sorted(found, key=lambda e: e.text)] == gold
    assert found[0].question.type == kind


@pytest.mark.parametrize(
    ("name", "content", "flags", "message"),
    [
        ("t.csv", "body,tag\na,b\n", (), "no column 'text'; found 'body', 'tag'"),
        ("t.csv", "text,label,Text\na,b,c\n", (), "2 columns named 'text'"),
        ("t.csv", CLEAN.encode("cp1252"), (), "not utf-8 text .found the bytes e9"),
        ("t.csv", CLEAN.encode("utf-16"), (), "not utf-8 text"),
        ("t.csv", "text,label\na, or b,x\n", (), "line 2: 3 cells"),
        ("t.csv", 'text,label\na,x\n"b,y\nc,x\n', (), "line 3: unexpected end"),
        ("t.csv", "", (), "found no columns"),
        ("t.jsonl", '{"text": "a", "label": "b"}\n{"text"\n', (), "line 2 is not a JSON object"),
        ("t.jsonl", '{"text": "\\ud83d", "label": "b"}', (), "line 1 .*surrogates"),
        ("t.parquet", "text", (), "not a readable Parquet"),
        ("t.xlsx", "text", (), "not a readable xlsx"),
        ("t.pdf", "text", (), "is not a table"),
        ("t.csv", "text,label\na,10\nb,25\n", (), "could be levels or names"),
        ("t.csv", CLEAN, ("--type", "score"), "Give --levels"),
        ("t.csv", CLEAN, ("--question", "Is it {label}?"), "its label column"),
        ("t.csv", as_text([HEADER, *((n, f"x{n}") for n in range(1001))]), (), "over 1000 labels"),
    ],
    ids=range(16),
)
def test_a_bad_table_is_refused_with_its_cause(starter, name, content, flags, message):
    before = catalog.PARAMS.read_bytes()
    with pytest.raises(BakeoffError, match=message):
        sampled(starter, name, content, *flags)
    assert catalog.PARAMS.read_bytes() == before and "t" not in catalog.names("task")


def test_another_encoding_can_be_named(starter):
    clean = sampled(starter, "clean.csv", CLEAN)
    assert sampled(starter, "t.csv", CLEAN.encode("cp1252"), "--encoding", "cp1252") == clean


def test_a_table_past_the_limit_is_refused_unread(starter, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(DataError, match="over the limit"):
        sampled(starter, "t.csv", b"\xff" * 11)


def test_all_bad_rows_are_listed_at_once_and_can_be_left_out(starter):
    text = "text,label\na,low\nb,\nc,lwo\nd,low\nd,high\ne,high\n"
    with pytest.raises(DataError) as caught:
        sampled(starter, "t.csv", text, "--levels", "low,high")
    for part in ("empty label: row 3", "row 4 ('lwo')", "two labels: row 5, 6", "--skip-invalid"):
        assert part in str(caught.value)
    kept = sampled(starter, "t.csv", text, "--levels", "low,high", "--skip-invalid")
    assert sorted(example.text for example in kept) == ["a", "e"]


def test_a_task_written_by_hand(project, server):
    rows = [
        ["T1", "Hi", "it is no", "${x}", "no", "no"],
        ["T2", "Yo", "it is 010", "b", "010", "?"],
    ]
    write_csv("t.csv", [["id", "subject", "body", "topic", "label", "old"], *rows])
    Path("conf/task/t.yaml").write_text(
        "type: choice\nquestion: About {topic}, not ${HOME} or {{topic}}?\nfile: t.csv\nid: id\n"
        "text: [subject, body]\nlabel: label\nbaseline: old\noptions:\n  no: a refusal\n  010:\n"
    )
    results = project.infer(tasks=["t"])
    assert {(r["example_id"], r["labels"][r["prediction"]]) for r in results} == {
        ("t:T1", "no"),
        ("t:T2", "010"),
    }
    system, user = (m["content"] for m in min(server.measured, key=str)["messages"])
    assert "no (a refusal), 010" in system
    assert "subject: Hi\nbody: it is no\nEND TARGET\nAbout ${x}, not ${HOME} or {{topic}}?" in user
    assert re.search(r"the present system +in use +2 +50.0%", project.out)


def test_editing_a_table_asks_only_the_changed_rows(project, server):
    project.infer()
    header, *rows = Path("colours.csv").read_text("utf-8").splitlines()
    edited = [header, "A new red thing,red", *reversed(rows[1:]), rows[0].replace("item", "thing")]
    Path("colours.csv").write_text("\n".join(edited), "utf-8")
    project.infer()
    assert "2 answers new, 11 reused" in project.out


@pytest.mark.parametrize(("position", "before"), [("start", 0), ("middle", 3), ("end", 7)])
def test_background_from_an_own_file_at_each_position(project, position, before):
    Path("words.txt").write_text("one\ufefftwo three\n\nfour five\n", "utf-8")
    Path("conf/background/mine.yaml").write_text("file: words.txt\n")
    changes = {"background": "mine", "background_words": [7], "target_position": position}
    example = drawn(plan.make(dial.applied(changes)))[0]
    parts = example.case.state.replace("BACKGROUND (irrelevant):", "").split(
        background.state(example.text)
    )
    assert [len(part.split()) for part in parts] == [before, 7 - before]
    assert set(" ".join(parts).split()) == {"one", "two", "three", "four", "five"}


def test_a_balanced_sample_larger_than_the_rarest_class_is_refused(project):
    with Path("conf/task/colours.yaml").open("a") as file:
        file.write("balance: true\n")
    with pytest.raises(ConfigError, match="at most 12"):
        project.infer(samples_per_task=15)


PIN = Pin("some/data", "0" * 40, "rows.csv", "0" * 64)


def test_changed_bytes_in_the_mirror_fail_closed(tmp_path, monkeypatch):
    (tmp_path / "some/data").mkdir(parents=True)
    (tmp_path / "some/data/rows.csv").write_text("other bytes")
    monkeypatch.setenv("BAKEOFF_MIRROR", str(tmp_path))
    with pytest.raises(DataError, match=r"rows\.csv has changed"):
        hub.fetch(PIN, "dataset")


def test_a_hub_that_fails_gives_one_message_that_names_the_mirror(starter, server, tmp_path):
    hidden = {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path), "BAKEOFF_MIRROR": ""}
    (line,) = starter.run("stages.fetch preset=public", code=1, env=hidden).splitlines()
    assert "fancyzhx/ag_news" in line and "BAKEOFF_MIRROR" in line
