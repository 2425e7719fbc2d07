"""add-task and add-variant."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from helpers import write_csv

from bakeoff import catalog
from bakeoff.config import Variant
from bakeoff.data import hub, split, survey, tables
from bakeoff.errors import BakeoffError, ConfigError, DataError

INPUTS = Path(__file__).with_name("tables")
TASK = Path("conf/task/t.yaml")


@pytest.fixture
def starter(starter):
    starter.plain = False
    return starter


def labelled(labels, name="t.csv"):
    write_csv(name, [["text", "label"], *([f"text {n}", each] for n, each in enumerate(labels))])
    return name


def rows():
    task = catalog.task("t")
    return survey.survey(task, hub.locate(task.file)).rows


def classes():
    labels = catalog.task("t").labels
    return Counter(labels[gold] for gold in rows().golds)


def by_number(project, file, *flags):
    project.cli("add-task", "t", file, "--text", 2, "--label", 1, "--question", "Which?", *flags)


def class_labels(labels, names):
    features = {"label": {"names": names, "_type": "ClassLabel"}}
    table = pyarrow.table({"text": [f"text {n}" for n in range(len(labels))], "label": labels})
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pyarrow.parquet.write_table(table.replace_schema_metadata(metadata), "t.parquet")
    return "t.parquet"


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        ("latin1-task.csv", ["--encoding", "latin-1"], {"ham": 2, "spam": 2}),
        ("tsv-swallowed-rows.tsv", [], {"no": 3, "yes": 3}),
        ("tsv-leading-quote.tsv", [], {"no": 2, "yes": 2}),
        ("list-labels.jsonl", ["--skip-invalid"], {"negative": 2, "positive": 2}),
        ("class-label.parquet", [], {"World": 2, "Sports": 2, "Business": 2}),
        ("spill-into-unnamed-columns.csv", ["--skip-invalid"], {"ham": 2, "spam": 1}),
        ("array.json", [], {"negative": 1, "positive": 1}),
    ],
)
def test_a_published_table_gives_its_classes(starter, name, flags, expected):
    starter.add_task("t", INPUTS / name, *flags)
    assert classes() == expected and catalog.task("t").type != "score"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("list-labels.jsonl", "empty label: row 5\n"),
        ("spill-into-unnamed-columns.csv", "line 3: 4 cells under a header of 2"),
        ("no-header.tsv", "header is missing.*by number"),
        ("single-quoted.csv", "line 2: .*only double quotes count"),
    ],
)
def test_a_published_table_is_refused_with_its_cause(starter, name, message):
    with pytest.raises(DataError, match=message):
        starter.add_task("t", INPUTS / name)
    assert not TASK.exists()


def test_a_list_is_its_one_label_and_several_are_listed(starter):
    file = labelled(['["a"]', "['b']", "a", '["a", "b"]', "[c]", "[2]"])
    with pytest.raises(DataError, match="several labels: row 5 "):
        starter.add_task("t", file)
    starter.add_task("t", file, "--skip-invalid")
    assert classes() == {"a": 2, "b": 1, "[c]": 1, "2": 1}
    assert "Left out, several labels: 1" in starter.err


def test_a_task_that_has_lists_for_options_keeps_them(starter):
    starter.add_task("t", labelled(['["a"]', "[]"]), "--levels", '["a"],[]')
    assert classes() == {'["a"]': 1, "[]": 1}


def test_a_baseline_may_be_a_list_too(starter):
    write_csv("t.csv", [["text", "label", "old"], ["x", "a", '["b"]'], ["y", "b", "[]"]])
    starter.add_task("t", "t.csv", "--baseline", "old")
    found = survey.cells(catalog.task("t"), Path("t.csv"), range(10))
    assert [row[-1] for _, row in found] == ["b", "[]"]


def test_a_table_without_a_header_is_added_by_number(starter):
    by_number(starter, INPUTS / "no-header.tsv")
    assert classes() == {"ham": 2, "spam": 2}


def test_a_header_is_not_taken_for_a_row(starter):
    Path("t.tsv").write_text("kind\tmessage\n" + (INPUTS / "no-header.tsv").read_text())
    with pytest.raises(DataError, match="line 1 may be a header"):
        by_number(starter, "t.tsv")


def test_a_number_cannot_show_the_label(starter):
    with pytest.raises(ConfigError, match="its label column"):
        starter.add_task("t", labelled("abab"), "--text", "2")


@pytest.mark.parametrize(
    ("labels", "flags", "kind", "expected"),
    [
        ("0122", "", "score", {"0": 1, "1": 1, "2": 2}),
        ("0122", "--levels x,y,z", "score", {"x": 1, "y": 1, "z": 2}),
        ("1233", "--levels x,y,z --type choice", "choice", {"x": 1, "y": 1, "z": 2}),
        ("133", "--levels x,y,z --type score", "score", {"x": 1, "z": 2}),
        ("044", "--levels bad,good --type choice", "choice", {"bad": 1, "good": 2}),
        ("122", "--levels 2=y,1=x,5=z --type choice", "choice", {"x": 1, "y": 2}),
        ("122", "--levels 1,2,3 --type score", "score", {"1": 1, "2": 2}),
    ],
)
def test_numbered_labels_can_be_named(starter, labels, flags, kind, expected):
    starter.add_task("t", labelled(labels), *flags.split())
    assert (catalog.task("t").type, classes()) == (kind, expected)
    assert ("may be classes" in starter.err) == ("--type" not in flags)


@pytest.mark.parametrize("labels", [["1", "2"], ["-1", "0", "2"], ["0", "1", "2", "3"]])
def test_names_that_could_go_with_other_numbers_are_refused(starter, labels):
    with pytest.raises(ConfigError, match="say which is which"):
        starter.add_task("t", labelled(labels), "--levels", "x,y,z")


@pytest.mark.parametrize(
    ("names", "flags", "labels", "expected"),
    [
        (["neg", "pos"], [], ["neg", "pos"], {"neg": 1, "pos": 2}),
        (["yes", "no"], [], ["no", "yes"], {"yes": 1, "no": 2}),
        (["high", "low"], ["--levels", "low,high"], ["low", "high"], {"high": 1, "low": 2}),
    ],
)
def test_a_parquet_file_names_its_classes(starter, names, flags, labels, expected):
    starter.add_task("t", class_labels([0, 1, 1, -1], names), "--skip-invalid", *flags)
    assert (catalog.task("t").labels, classes()) == (labels, expected)


def test_a_thousand_labels_are_taken_and_not_all_printed(starter):
    starter.add_task("t", labelled(f"label{n}" for n in range(1000)))
    assert len(catalog.task("t").labels) == 1000 and len(starter.err) < 1800


def test_the_table_is_read_once(starter, monkeypatch):
    calls, opened = [], tables.opened
    monkeypatch.setattr(tables, "opened", lambda *a: calls.append(a) or opened(*a))
    starter.add_task("t", labelled("abab"))
    assert len(calls) == 1


@pytest.mark.parametrize(("count", "share"), [(300, 0.5), (4000, 0.5), (20_000, 0.9)])
def test_a_first_task_learns_and_races_and_keeps_rows_for_judging(starter, count, share):
    starter.add_task("t", labelled("ab" * (count // 2)))
    params = catalog.read_yaml(catalog.PARAMS)
    assert (params["learn"], params["race"], params["samples_per_task"]) == (True, True, 2000)
    division = split.divide(task := catalog.task("t"), rows(), params["seed"])
    assert task.train_share == share
    assert len(division.judged) == pytest.approx(min(count / 2, 2000), rel=0.15)
    assert f"{len(division.training):,} rows are set apart" in starter.err
    assert f"{len(division.judged):,} others are for judging" in starter.err


def test_near_duplicates_count_once_towards_the_rows_for_judging(starter):
    texts = [f"text {n}{end}" for n in range(5000) for end in ("", "!")]
    write_csv("t.csv", [["text", "label"], *zip(texts, "aabb" * 2500, strict=True)])
    starter.add_task("t", "t.csv")
    assert catalog.task("t").train_share == 0.6


def test_a_table_that_cannot_be_divided_well_says_so(starter):
    starter.add_task("t", labelled("abab"))
    assert "too few rows to divide" in starter.err
    starter.add_task("t", labelled("ab" * 50), "--levels", "a,b,rare", "--type", "choice")
    assert "no training row for rare" in starter.err


def test_a_label_that_the_limit_on_training_rows_leaves_out_is_named(starter, monkeypatch):
    starter.add_task("t", labelled("ab" * 50))
    assert "no training row" not in starter.err
    monkeypatch.setattr(split, "MAX_TRAINING_ROWS", 1)
    starter.set(models=["tfidf"])
    starter.infer()
    assert "no training row for" in starter.err


@pytest.mark.parametrize(
    ("labels", "words", "expected"),
    [
        (["Spam", "a=b", "c"], ["SPAM =5", "a=b=0.5"], {"Spam": 5, "a=b": 0.5}),
        (["1", "0"], ["true=1e-5"], {"yes": 1e-5}),
        (["a", "b"], ["balanced"], "balanced"),
    ],
)
def test_miss_costs_are_matched_as_labels_are(starter, labels, words, expected):
    starter.add_task("t", labelled(labels), "--miss-cost", *words)
    assert catalog.task("t").miss_cost == expected


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("c=2", "none of the labels"),
        ("a=2 A=3", "twice"),
        ("a", "LABEL=N"),
        ("balanced a=2", "alone"),
        *((f"a={cost}", "positive number") for cost in ("0", "-1", "nan", "inf", "x")),
    ],
)
def test_a_bad_miss_cost_is_refused(starter, words, message):
    with pytest.raises(ConfigError, match=message):
        starter.add_task("t", labelled("ab"), "--miss-cost", *words.split())
    assert not TASK.exists()


def test_a_table_beside_the_project_moves_with_it(starter, tmp_path, monkeypatch):
    starter.add_task("t", labelled("ab", tmp_path / "t.csv"))
    assert catalog.task("t").file == "../t.csv"
    shutil.copytree(starter.root, moved := tmp_path / "elsewhere" / "project")
    (tmp_path / "t.csv").rename(moved.with_name("t.csv"))
    monkeypatch.chdir(moved)
    assert len(rows()) == 2


BY_HAND = """\
# Mine
type: choice
question: About {topic}, and ${x}?  # as agreed
file: t.csv
text: text
label: label
options:
  no: a refusal
  010:
"""
OLD = "variants:  # tried\n    old:\n        question: |\n            Old?\n"


@pytest.mark.parametrize(
    "text",
    [
        BY_HAND,
        BY_HAND.rstrip(),
        (BY_HAND + OLD).rstrip(),
        BY_HAND.replace("file:", f"{OLD}\n# The table\nfile:").replace("\n", "\r\n"),
        BY_HAND + "variants: {}  # none yet\n",
        BY_HAND + "variants: {old: {options: {no: never}}}\n...\n",
        "{type: yesno, question: 'About {topic}?', file: t.csv, text: text, label: label}",
    ],
    ids=range(7),
)
def test_a_variant_changes_nothing_else_in_the_file(starter, text):
    TASK.write_bytes(text.encode())
    before = catalog.read_yaml(TASK, as_text=True)
    starter.set(learn=True)
    question = 'no: # "{topic}" ${y}\n\n  é'
    starter.cli("add-variant", "t", "new", "--shots", 3)
    starter.cli("add-variant", "t", "new", "--question", question, "--shots", 2, "--force")
    assert catalog.task("t").variants["new"] == Variant(question=question, shots=2)
    after = catalog.read_yaml(TASK, as_text=True)
    del after["variants"]["new"]
    assert after == {"variants": {}} | before
    edited = iter(TASK.read_bytes())
    assert all(byte in edited for byte in text.encode())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["t", "v"], "--question or --shots"),
        (["t", "v", "--shots", "2"], "learn: true"),
        (["t", "v", "--question", "From {sender}?"], "quotes {sender}"),
        (["t", "v", "--question", "Is it {label}?"], "quotes {label}"),
        (["t", "v", "--question", ""], "length >= 1"),
        (["t", "old", "--question", "New?"], "--force"),
        (["t", "null", "--question", "New?"], "cannot name a variant"),
        (["u", "v", "--question", "New?"], "Unknown task"),
    ],
)
def test_a_variant_that_cannot_work_is_refused(starter, words, message):
    TASK.write_text(BY_HAND + OLD)
    starter.set(learn=False)
    with pytest.raises(BakeoffError, match=message):
        starter.cli("add-variant", *words)
    assert TASK.read_text() == BY_HAND + OLD


def test_replacing_a_task_keeps_the_variants_that_fit_and_names_the_others(starter):
    starter.add_task("t", labelled("ab"))
    with TASK.open("a") as file:
        file.write("variants:\n  few: {shots: 2, question: no}\n  told: {options: {b: bees}}\n")
    starter.add_task("t", labelled("ac"))
    assert catalog.task("t").variants == {"few": Variant(question="no", shots=2)}
    assert "Dropped variant told, which was {options: {b: bees}}" in starter.err
