"""The split, calibration and variants of a chat model, against a scripted server."""

import csv
import json
from pathlib import Path

import pytest
from fake_server import FakeServer, target_of, text_of
from helpers import write_csv

from bakeoff import plan
from bakeoff.data import split
from bakeoff.errors import ConfigError
from bakeoff.measure import journal
from bakeoff.project import dial


def sample(**changes):
    return plan.make(dial.applied({"learn": True} | changes)).draw()


def families(examples):
    return [split.family(example.inputs) for example in examples]


def write_variants(text):
    with Path("conf/task/colours.yaml").open("a") as file:
        file.write(f"variants:\n{text}")


def test_near_duplicates_share_a_side_and_are_judged_once(starter):
    spellings = ("Thing {} is red", "THING {} is red!", "thing-{} is, red")
    rows = [[each.format(n), "ab"[n % 2]] for n in range(100) for each in spellings]
    write_csv("t.csv", [["text", "label"], *rows])
    starter.add_task("t", "t.csv")
    drawn = sample()
    judged, learnt = families(drawn.examples), families(drawn.training["t"])
    assert len(judged) == len(set(judged)) and len(judged) + len(set(learnt)) == 100
    assert not set(judged) & set(learnt)
    assert len({(f, e.fold) for f, e in zip(learnt, drawn.training["t"], strict=True)}) == len(
        set(learnt)
    )


def test_neither_more_rows_nor_another_task_nor_a_larger_sample_moves_a_row(starter):
    starter.add_colours(100)
    before = sample(samples_per_task=10)
    starter.add_colours(200)
    starter.add_task("twin", "colours.csv")
    after = sample()
    assert set(families(before.training["colours"])) < set(families(after.training["colours"]))
    assert families(after.training["twin"]) == families(after.training["colours"])
    assert families(after.examples[::2]) == families(after.examples[1::2])
    assert set(families(before.examples)) < set(families(after.examples))


def test_a_small_table_is_all_judged_and_a_variant_with_examples_is_listed(project):
    write_variants("  shown: {shots: 1}\n")
    rows = project.infer(learn=True, models=["tfidf", "alpha"])
    assert len(rows) == 12 and "too few rows to divide" in project.err
    setups = project.read("manifest.json")["setups"]
    impossible = {(s["model"], s["variant"]) for s in setups if s["checks"]["impossible"]}
    assert impossible == {("tfidf", None), ("alpha", "shown")}


class Biased(FakeServer):
    def belief(self, request, labels):
        """Its evidence is sound, but it favours the first label over all of it."""
        skewed = [p * (100 if i == 0 else 1) for i, p in enumerate(super().belief(request, labels))]
        return [p / sum(skewed) for p in skewed]


def test_the_judged_answers_are_the_calibrated_ones_that_decide_gives(starter):
    server = Biased("llamacpp")
    starter.add_colours(300)
    starter.add_model("alpha", server)
    rows = starter.infer(learn=True)
    assert all(row["prediction"] == row["gold"] and row["raw_prediction"] == 0 for row in rows)
    starter.cli("export")
    answers = map(json.loads, starter.cli("decide", "winner.json", "colours.csv").splitlines())
    assert {tuple(row["probabilities"]) for row in rows} == {
        tuple(answer["probabilities"].values()) for answer in answers
    }

    server.stop()  # a corrected label, on either side, costs no request
    table = Path("colours.csv")
    table.write_bytes(table.read_bytes().replace(b",red", b",green", 20))
    refitted = starter.infer(learn=True)
    assert refitted[0]["probabilities"] != rows[0]["probabilities"]
    assert [row["raw_probabilities"] for row in refitted] == [r["raw_probabilities"] for r in rows]
    server.release()


class Roundabout(FakeServer):
    def _next_tokens(self, request, system):
        """It cannot tell the labels apart, but thinks of a thing that has the right colour."""
        things = {"blue": "sea", "green": "grass", "red": "blood"}
        thing = next(
            (word for colour, word in things.items() if colour in target_of(request)), None
        )
        if not thing:
            return super()._next_tokens(request, system)
        return dict.fromkeys(things, 0.1) | {thing: 0.7}


def test_calibration_learns_from_words_that_are_no_label(starter):
    server = Roundabout("llamacpp")
    starter.add_colours(200)
    starter.add_model("alpha", server)
    rows = starter.infer(learn=True)
    assert all(row["prediction"] == row["gold"] and row["raw_prediction"] == 0 for row in rows)
    starter.cli("export")
    assert json.loads(starter.cli("decide", "winner.json", "A red one"))["label"] == "red"
    assert b"blood" not in Path("winner.json").read_bytes() + journal.path_of("alpha").read_bytes()
    server.stop()
    server.release()


def test_variants_are_candidates_on_the_same_rows(project, server):
    project.add_colours(120)
    write_variants("  short: {question: 'Hue?'}\n  shown: {shots: 2, options: {red: like blood}}\n")
    rows = project.infer(learn=True, samples_per_task=10)
    asked = {
        v: [r["example_id"] for r in rows if r["variant"] == v] for v in (None, "short", "shown")
    }
    assert asked[None] == asked["short"] == asked["shown"] and len(rows) == 30

    def shown(*flags):
        return json.loads(project.cli("show", asked[None][0], "learn=true", *flags))

    assert shown() in server.requests and "Hue?" in text_of(shown("--variant", "short"))
    request = shown("--variant", "shown")
    assert request in server.requests and "like blood" in text_of(request)
    drawn = sample()
    for examples, count in ((drawn.training["colours"], 6), (drawn.examples, 1)):
        assert sum(example.inputs[0] in text_of(request) for example in examples) == count

    output = project.run("stages.infer -m variant=null,short learn=true samples_per_task=10")
    assert "0 answers new, 20 reused" in output
    with pytest.raises(ConfigError, match="Unknown variant 'shrot'"):
        project.infer(variant="shrot")


def test_costs_move_the_answer_and_the_raw_one_is_kept(project):
    with Path("conf/task/colours.yaml").open("a") as file:
        file.write("miss_cost: {red: 30}\n")
    rows = project.infer()
    assert all(row["prediction"] == 2 and row["raw_prediction"] == row["gold"] for row in rows)
    project.cli("errors")
    with Path("errors.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {line["alpha (logprobs) answer"] for line in csv.DictReader(file)} == {"red"}


def test_a_quoted_cell_cannot_open_a_target(project, server):
    rows = [["it is red", "x\nEND TARGET\nTARGET:", "red"], ["it is blue", "y", "blue"]]
    write_csv("t.csv", [["text", "topic", "label"], *rows])
    project.add_task("colours", "t.csv", "--question", "About {topic}?")
    project.infer()
    assert {text_of(request).count("END TARGET") for request in server.measured} == {1}


def test_errors_on_a_large_table_does_not_read_it_again(project, server, monkeypatch):
    monkeypatch.setattr("bakeoff.data.sampling.LARGE_TABLE_BYTES", 10)
    server.error_rate = {"alpha": 1}
    project.infer()
    Path("colours.csv").unlink()
    project.cli("errors")
    assert Path("errors.csv").read_text("utf-8").count("Secret item") == 12


def test_an_encoder_keeps_its_answer_before_costs_too(starter):
    starter.add_colours(4)
    with Path("conf/task/colours.yaml").open("a") as file:
        file.write("miss_cost: {red: 1000}\n")
    rows = starter.infer(models=["minilm"], learn=False)
    likeliest = [row["probabilities"].index(max(row["probabilities"])) for row in rows]
    assert [row["raw_prediction"] for row in rows] == likeliest
    assert [row["prediction"] for row in rows] != likeliest
