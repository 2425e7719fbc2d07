"""Learning, from a table to an exported winner."""

import json
import random
import statistics
import zlib
from pathlib import Path

import pytest
from helpers import write_csv

from bakeoff.data import split

LABELS = ["billing", "delivery", "login"]
CUES = {"billing": "invoice", "delivery": "parcel", "login": "password"}


def secret(draw):
    return "zq" + "".join(draw.choices("abcdefghiklmnoprstu", k=8))


def tickets(count, *, random_labels=False):
    draw = random.Random(0)
    rows = []
    for _ in range(count):
        label = draw.choice(LABELS)
        text = f"{secret(draw)} my {CUES[label]} {secret(draw)}"
        rows.append([text, draw.choice(LABELS) if random_labels else label])
    return rows


@pytest.fixture
def embedder(serve):
    """Its embedding is a bag of hashed words, so that a head can learn any text by heart."""

    def script(request, _):
        text = request["input"] if isinstance(request["input"], str) else request["input"][0]
        vector = [0.01] * 256
        for word in text.lower().split():
            vector[zlib.crc32(word.strip("!?.").encode()) % 256] += 1
        return {"data": [{"embedding": vector}]}

    return serve("ollama", ["bag"], script=script)


def set_up(project, rows, models, embedder=None):
    write_csv("t.csv", [["text", "label"], *rows])
    project.add_task("t", "t.csv")
    if embedder:
        served = {"server": "ollama", "url": embedder.url, "id": "bag", "embedding": True}
        Path("conf/model/bag.yaml").write_text(json.dumps(served))
    project.set(models=models, learn=True, race=False, samples_per_task=2000)


def accuracy(rows, model):
    own = [row for row in rows if row["model"] == model]
    return statistics.fmean(row["prediction"] == row["gold"] for row in own)


@pytest.mark.parametrize("copies", [1, 4])
def test_random_labels_give_chance(starter, copies):
    forms = [str, str.upper, "{}!!".format, lambda text: text.title().replace(" ", ", ")]
    rows = tickets(300, random_labels=True)
    copied = [[form(text), label] for form in forms[:copies] for text, label in rows]
    set_up(starter, copied, ["tfidf", "minilm"])
    found = starter.infer()
    for model in ("tfidf", "minilm"):
        assert accuracy(found, model) == pytest.approx(1 / 3, abs=0.11)
    assert statistics.fmean(max(row["probabilities"]) for row in found) < 0.45


def test_no_judged_row_is_learnt_from_and_no_label_encodes_anything_again(starter, embedder):
    rows = tickets(90)
    set_up(starter, rows, ["tfidf", "bag"], embedder)

    def run():
        write_csv("t.csv", [["text", "label"], *rows])
        found = starter.infer()
        return found, [setup["frozen"] for setup in starter.read("manifest.json")["setups"]]

    found, frozen = run()
    assert accuracy(found, "tfidf") > 0.95 and accuracy(found, "bag") > 0.95
    seed = found[0]["seed"]
    learnt = [row for row in rows if split.is_training(seed, split.family(row[:1]), 0.5)]
    assert len(found) == 2 * (len(rows) - len(learnt))
    embedder.requests.clear()

    for row in rows:
        if row not in learnt:
            row[1] = LABELS[LABELS.index(row[1]) - 1]
    found, after = run()
    assert after == frozen and accuracy(found, "bag") < 0.05

    learnt[0][1] = LABELS[LABELS.index(learnt[0][1]) - 1]
    _, after = run()
    assert not set(after) & set(frozen)
    assert not [request for request in embedder.requests if "zq" in str(request)]


@pytest.mark.parametrize("model", ["tfidf", "minilm"])
def test_the_winner_answers_as_it_was_judged(starter, model):
    set_up(starter, tickets(60), [model])
    judged = sorted(row["probabilities"] for row in starter.infer())
    starter.cli("export", "--model", model)
    assert "words" in starter.out + starter.err
    lines = starter.cli("decide", "winner.json", "t.csv").splitlines()
    decided = [list(json.loads(line)["probabilities"].values()) for line in lines]
    assert len(judged) > 15 and all(each in decided for each in judged)


def test_no_word_or_array_reaches_results_or_dvcs_outputs(starter):
    set_up(starter, tickets(60), ["tfidf", "minilm"])
    starter.set(speed_models=[])
    for stage in ("probe", "fetch", "sample", "infer", "score"):
        starter.run(f"stages.{stage}", env={"DVC_STAGE": stage})
    shared = [Path("work/answers.json"), *Path("results").rglob("*.json*")]
    assert len(shared) > 3
    for path in shared:
        text = path.read_text(encoding="utf-8")
        assert not any(mark in text for mark in ("zq", '"embedding":"', "crc32")), path
