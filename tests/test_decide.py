import csv
import json
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from fake_server import Raw, target_of
from helpers import REPO, write_csv
from hesitant_server import Hesitant

from bakeoff import catalog
from bakeoff.deploy import Decider, flight, inputs, member, repeats
from bakeoff.errors import BakeoffError, ConfigError, DataError, SetupError
from bakeoff.servers import encoder, identity

TABLES = REPO / "tests" / "tables"


@pytest.fixture
def exported(project):
    project.infer()
    project.cli("export")
    return project


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize(
    ("labels", "flags", "text", "expected"),
    [
        (["no", "yes"], (), "yes", {"type": "noul", "noul": 0.9, "confidence": 0.531}),
        (["lo", "mid", "hi"], ("--levels", "lo,mid,hi"), "hi", {"type": "score", "score": 1.85}),
    ],
)
def test_answers_are_typed(project, labels, flags, text, expected):
    project.add_colours(12, labels, *flags)
    project.infer()
    project.cli("export")
    answer = json.loads(project.cli("decide", "winner.json", text))
    assert {key: answer[key] for key in expected} == pytest.approx(expected, abs=0.001)
    assert answer["label"] == text and not answer["clears_threshold"]


def test_the_winner_follows_the_costs_as_the_run_did(project):
    project.add_colours(12, ["no", "yes"], "--miss-cost", "yes=20")
    assert {row["prediction"] for row in project.infer()} == {1}
    assert "at its cost" in project.cli("export", "--model", "alpha")
    answer = json.loads(project.cli("decide", "winner.json", "no"))
    assert (answer["label"], answer["probability"]) == ("yes", pytest.approx(0.1))


def test_a_rows_failure_is_its_own_and_a_set_ups_is_not_a_rows(project, server):
    server.window = 200
    project.infer()
    project.cli("export")
    server.script = lambda request, _: Raw(400) if "poison" in target_of(request) else None
    with Decider("winner.json") as decider:
        rows = ["red", "red " * 500, " ", "poison", "\udcff", {"text": float("nan")}, "blue"]
        assert [a.get("error") or a["label"] for a in decider.decide_many(rows)] == [
            *("red", "too_long", "empty_text", "refused", "not_unicode", "empty_text", "blue")
        ]
        server.script = lambda *_: Raw(400)
        with pytest.raises(SetupError, match="refused a request"):
            decider.decide("red")


def test_other_weights_are_noticed_while_it_runs(exported, server, monkeypatch):
    monkeypatch.setattr(identity, "RECHECK_S", 0)
    monkeypatch.setattr(member, "RETRY_S", 0)
    with Decider("winner.json") as decider:
        server.digest = "d2"
        with pytest.raises(SetupError, match="different model"):
            decider.decide("red")
        server.digest = "d1"
        assert decider.decide("red")["label"] == "red"


def test_the_same_text_is_the_same_request_from_any_thread_and_process(project, server):
    project.infer(cache_policies=["bust-prefix"])
    project.cli("export")
    server.requests = []
    for _ in range(2):
        with Decider("winner.json") as decider, ThreadPoolExecutor(4) as threads:
            list(threads.map(decider.decide_many, [["red", f"blue {n}"] for n in range(4)]))
    red = [json.dumps(request) for request in server.measured if target_of(request) == "red"]
    assert len(red) == 8 and len(set(red)) == 1


def test_a_repeated_text_keeps_its_answer_while_it_is_among_the_latest(
    exported, server, monkeypatch
):
    def drifts(request, reply):
        listed = reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
        listed[1]["logprob"] -= len(server.requests) / 100

    monkeypatch.setattr(repeats, "KEPT", 2)
    server.script = drifts
    with Decider("winner.json") as decider:
        answers = decider.decide_many(["red", "blue", "red", "green", "red", "blue"])
    assert answers[0] == answers[2] == answers[4]
    assert answers[1] != answers[5], "it was forgotten"


@pytest.mark.parametrize("batching", ["exact", "rounds", "queues", "caches"])
def test_several_are_in_flight_only_where_answers_stay_and_come_sooner(
    exported, server, monkeypatch, batching
):
    monkeypatch.setattr(flight, "TRIAL_AFTER_ROWS", 8)
    monkeypatch.setattr(flight, "TRIAL_ROWS", 8)
    monkeypatch.setattr(flight, "TRIAL_AFTER_S", 0)
    monkeypatch.setattr(repeats, "KEPT", 0)
    flying, one_slot = [], threading.Lock()

    def script(request, reply):
        flying.append(request)
        with one_slot if batching == "queues" else threading.Lock():
            time.sleep(0.04 if len(server.requests) <= 16 else 0)
        if batching == "rounds" and len(flying) > 1:
            reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"][1]["logprob"] -= 1e-6
        if batching == "caches" and len(server.requests) > 8:
            usage = reply["usage"]
            usage["prompt_tokens_details"] = {"cached_tokens": usage["prompt_tokens"] - 1}
        flying.pop()

    with Decider("winner.json") as decider:
        alone = decider.decide("red")
    server.script, server.requests = script, []
    with Decider("winner.json") as decider:
        assert decider.decide_many(["red"] * 30) == [alone] * 30
        assert decider.in_flight == (flight.SEVERAL if batching == "exact" else 1)


@pytest.mark.parametrize("model", ["tfidf", "local"])
def test_a_head_answers_as_judged_however_batched_and_from_any_folder(starter, tmp_path, model):
    if model == "local":
        for source, name in zip(encoder.fetch(catalog.model("minilm")), "mt", strict=True):
            shutil.copy(source, name)
        Path("conf/model/local.yaml").write_text("onnx: {model: m, tokenizer: t}\n")
    starter.add_colours(60)
    rows = starter.infer(models=[model], learn=True)
    assert "words of your rows" in starter.cli("export", "--model", model)
    texts = [text for text, _ in read_csv("colours.csv")[1:]]
    with Decider("winner.json") as decider, ThreadPoolExecutor(4) as threads:
        together = decider.decide_many(texts)
        assert list(threads.map(decider.decide, texts)) == together
    deployed = {tuple(answer["probabilities"].values()) for answer in together}
    assert {tuple(row["probabilities"]) for row in rows} <= deployed
    script = (
        "import sys; from bakeoff.deploy import Decider\n"
        "with Decider(sys.argv[1]) as decider: print(decider.decide('It is red')['choice'])\n"
        "print(*{'dvc', 'hydra', 'omegaconf', 'scipy', 'sklearn'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, starter.root / "winner.json"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).split() == ["red"]
    if model == "local":
        Path("t").write_bytes(Path("t").read_bytes() + b" ")
        with pytest.raises(SetupError, match="different model"):
            Decider("winner.json")


def test_out_keeps_the_users_columns_as_text_beside_ours(exported):
    table = [
        ["Message", "label", "amount", "bakeoff_label"],
        ['"red",\r\nsaid Zoë ', "007", "-12.50", "=1+1"],
        ["", "x", "-1+2", "@cmd"],
    ]
    write_csv("new.csv", table)
    with Path("new.csv").open("a") as file:
        file.write("blue,1,2,3,4\n")
    exported.cli("decide", "winner.json", "new.csv", "--column", "text=message", "--out", "o.csv")
    header, first, second, third = read_csv("o.csv")
    ours = [f"bakeoff2_{name}" for name in ("label", "probability", "clears_threshold", "error")]
    assert header == table[0] + ours
    assert first[:5] == [*table[1][:3], "'=1+1", "red"] and float(first[5]) == pytest.approx(0.9)
    assert second == ["", "x", "'-1+2", "'@cmd", "", "", "false", "empty_text"]
    assert third == ["blue", "1", "2", "3,4", "", "", "false", "unreadable_row"]
    assert exported.code == 1 and "2 got no answer" in exported.out and "line 5" in exported.err
    assert [path.name for path in Path().glob("*o.csv*")] == ["o.csv"]


def test_out_names_a_cascades_member_and_resumes_after_the_seconds_outage(project, server):
    first = Hesitant("llamacpp", ["fast"])
    project.add_colours(60)
    project.add_model("fast", first)
    project.set(learn=True)
    project.cli("add-model", "both", "--cascade", "fast,alpha")
    project.infer(models=["both"], samples_per_task=5)
    project.cli("export", "--model", "both")
    words = ("decide", "winner.json", "colours.csv", "--out", "o.csv")
    server.script = lambda *_: Raw(500)
    with pytest.raises(BakeoffError, match="500"):
        project.cli(*words)
    assert not Path("o.csv").exists()
    server.script = None
    project.cli(*words)
    first.stop()
    first.release()
    header, *rows = read_csv("o.csv")
    assert header[-1] == "bakeoff_decided_by" and {row[-1] for row in rows} == {"fast", "alpha"}
    assert len(rows) == 60 and all(row[1] == row[2] for row in rows)


def test_out_overwrites_neither_its_input_nor_another_file(exported):
    Path("link.csv").hardlink_to("colours.csv")
    write_csv("mine.csv", [["precious"]])
    for out, message in (
        ("colours.csv", "is the table to be read"),
        ("link.csv", "is the table to be read"),
        ("mine.csv", "did not write it"),
        ("winner.json", "writes CSV"),
    ):
        with pytest.raises(ConfigError, match=message):
            exported.cli("decide", "winner.json", "colours.csv", "--out", out)
    with pytest.raises(ConfigError, match="one of the columns of colours: text"):
        exported.cli("decide", "winner.json", "colours.csv", "--column", "message=text")


def test_out_resumes_after_a_kill_and_only_its_own_work(exported, server):
    write_csv("new.csv", [["text"], *([f"item\n{n} is red"] for n in range(40))])
    words = ("winner.json", "new.csv", "--out")
    exported.cli("decide", *words, "whole.csv")
    server.requests = []
    server.script = lambda *_: process.kill() if len(server.measured) == 30 else None
    with exported.start("bakeoff decide", *words, "out.csv") as process:
        process.communicate()
    assert not Path("out.csv").exists()
    with Path("out.csv.partial").open("a") as file:
        file.write('"half a row')
    done = json.loads(Path("out.csv.resume").read_text())["rows"]
    server.script = None
    exported.infer(seed=5)
    exported.cli("export", "--out", "other.json")
    for other in (("winner.json", "colours.csv"), ("other.json", "new.csv")):
        with pytest.raises(DataError, match="begun with another table, winner"):
            exported.cli("decide", *other, "--out", "out.csv")
    server.requests = []
    exported.cli("decide", *words, "out.csv")
    assert 0 < len(server.measured) == 40 - done < 40
    assert Path("out.csv").read_bytes() == Path("whole.csv").read_bytes()


def test_out_begins_again_if_its_note_is_damaged(exported):
    Path("out.csv.partial").write_text("half")
    Path("out.csv.resume").touch()
    for out in ("whole.csv", "out.csv"):
        exported.cli("decide", "winner.json", "colours.csv", "--out", out)
    assert Path("out.csv").read_bytes() == Path("whole.csv").read_bytes()


def test_decide_says_how_to_name_a_column_and_what_a_number_means(exported):
    write_csv("new.csv", [["message"], ["red"]])
    with pytest.raises(DataError, match="--column"):
        exported.cli("decide", "winner.json", "new.csv")
    exported.cli("decide", "winner.json", "new.csv", "--column", "text=1")
    assert "line 1 is read as data" in exported.err


def test_a_tables_encoding_is_its_own_and_a_broken_one_costs_no_request(project, server):
    shutil.copy(TABLES / "latin1-task.csv", "task.csv")
    project.add_task("colours", "task.csv", "--encoding", "latin-1")
    project.infer()
    project.cli("export", "--model", "alpha")
    for name, flags in (("utf8", ""), ("cp1252", "--encoding cp1252 --column text=message")):
        table = TABLES / f"{name}-new-rows.csv"
        project.cli("decide", "winner.json", table, *flags.split())
        assert "£" in target_of(server.measured[-1]) and "Â" not in target_of(server.measured[-1])
    server.requests = []
    Path("late.csv").write_bytes(b"text\n" + b"fine\n" * 50_000 + b"\xa3\n")
    Path("bare.csv").write_text("text\n")
    for name, message in (("late.csv", "--encoding"), ("bare.csv", "a header and no rows")):
        with pytest.raises(BakeoffError, match=message):
            project.cli("decide", "winner.json", name)
    assert not server.requests


def test_a_mistyped_file_name_is_no_text_and_a_sentence_is(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    for name in ("tickets.csv", "this is new.xlsx", "notes.doc"):
        Path(name).touch()
    for name in (
        *("tickts.csv", "tickets", "tickets.cvs", "ticketscsv", "other.xls", "rows.csv.gz"),
        *("my rows.csv", "Q3 support rows (final copy).XLSX", "my rows.cvs", "this is nwe.xlsx"),
        *("data/rows", "./rows", "~/My Files/rows", r"C:\Users\me\rows", "gone/my rows.csv"),
        *("notes.doc", "data", "-"),
    ):
        with pytest.raises(DataError, match="--text"):
            inputs.texts_and_tables([name])
    texts = [
        *("refund", "I was charged twice.", "Please see the attached report.csv", "yes/no", "3.50"),
        *("I can't open rows.csv", "https://example.com/a.html", "me@example.org", "wait...", ""),
        *("lost my tickets", "data/voice plan is too dear", "long " * 999 + "a.csv", "\0", "."),
        *("/help", "cannot log in to shop.com", "退款还没有到账。"),
    ]
    assert inputs.texts_and_tables([*texts, "tickets.csv"]) == (texts, [Path("tickets.csv")])
