"""The trained candidates and calibration, below the commands."""

import random
import subprocess
import sys
import tracemalloc
import zlib
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pytest
from fake_server import Raw
from helpers import REPO
from sklearn.linear_model import LogisticRegression

from bakeoff import catalog, files
from bakeoff.candidates import calibration, logistic, svm, terms, tfidf
from bakeoff.candidates.base import Training
from bakeoff.candidates.calibration import Calibration
from bakeoff.candidates.head import Head
from bakeoff.candidates.linear import softmax
from bakeoff.candidates.tfidf import Tfidf
from bakeoff.config import Model, Server
from bakeoff.data.split import FOLDS
from bakeoff.errors import DataError, ServerFault, SetupError
from bakeoff.records import Answer, Case, Question
from bakeoff.servers import encoder, faults, windows
from bakeoff.servers.runtimes import Runtimes

FRUIT = ["apple", "pear", "plum"]
FILLER = [f"w{n}" for n in range(200)]


def question(labels=FRUIT, type="choice", text="Which?", **more):
    return Question(type=type, text=text, labels=labels, order=list(range(len(labels))), **more)


def cases(texts):
    return [Case(question=question(), state="", text=text) for text in texts]


def training(texts, gold, asked=None):
    folds = [row % FOLDS for row in range(len(gold))]
    return Training(asked or question(), cases(texts), list(gold), folds)


def table(rows, cues=("crisp", "grainy", "purple"), *, truthful=1.0, seed=0):
    """Each text holds its label's cue, or with 1 - `truthful` any label's."""
    draw = random.Random(seed)
    gold = [draw.randrange(len(cues)) for _ in range(rows)]
    shown = [cues[label] if draw.random() < truthful else draw.choice(cues) for label in gold]
    return [" ".join([cue, *draw.sample(FILLER, 4)]) for cue in shown], gold


def bag(text):
    """An encoder that sums a random vector for each word."""
    vectors = [np.random.default_rng(zlib.crc32(w.encode())).normal(size=48) for w in text.split()]
    return windows.average([windows.Window(np.sum(vectors, axis=0), 1)])


def ask(spec, asked):
    return [Answer(ok=True, embedding=bag(case.text), elapsed_ms=0) for case in asked]


def unfitted(kind):
    return kind.of(Model("m", Server("embedded"), tfidf=True), tfidf.identity())


def probabilities(spec, texts):
    read = ask if isinstance(spec, Head) else lambda _, c: spec.reader(Runtimes()).decide(c)
    return np.array([spec.probabilities(raw) for raw in read(spec, cases(texts))])


both = pytest.mark.parametrize("kind", [Head, Tfidf])


@both
@pytest.mark.parametrize(("truthful", "best"), [(1, 1), (0.55, 0.7), (0, 1 / 3)])
def test_a_head_is_as_sure_as_it_is_right(kind, truthful, best):
    spec = unfitted(kind).fitted(training(*table(500, truthful=truthful)), ask)
    texts, gold = table(600, truthful=truthful, seed=1)
    found = probabilities(spec, texts)
    accuracy = np.mean(found.argmax(axis=1) == gold)
    assert accuracy == pytest.approx(best, abs=0.07)
    assert found.max(axis=1).mean() == pytest.approx(accuracy, abs=0.07)
    assert spec.training_rows == 500 and spec.holds_text


@both
@pytest.mark.parametrize("rows", [0, 1, 2, 30])
def test_a_label_with_no_row_is_known_by_its_words(kind, rows):
    asked = question(["apple", "pear", "blue_plum"], descriptions={"blue_plum": "damson"})
    spec = unfitted(kind).fitted(training(*table(rows, ("apple", "pear")), asked), ask)
    assert probabilities(spec, ["apple", "pear", "blue plum: damson"]).argmax(1).tolist() == [
        0,
        1,
        2,
    ]
    assert spec.holds_text == (rows > 0)


def test_the_question_stands_for_yes():
    asked = question(["no", "yes"], "noul", "wants money back")
    spec = unfitted(Head).fitted(training([], [], asked), ask)
    found = probabilities(spec, ["he wants money back", "yes", "the parcel is late"])
    assert found.argmax(axis=1).tolist() == [1, 0, 0]


@both
def test_a_held_out_row_owes_nothing_to_its_fold(kind):
    texts, gold = table(60, truthful=0.8)
    changed = [(label + 1) % 3 if row % FOLDS == 0 else label for row, label in enumerate(gold)]
    one, other = (unfitted(kind).held_out(training(texts, g), ask, 7) for g in (gold, changed))
    assert [a == b for a, b in zip(one, other, strict=True)] == [
        row % FOLDS == 0 for row in range(7)
    ]


@both
def test_a_fit_is_repeatable_plain_data_that_shows_damage(kind, tmp_path):
    rows = training(*table(60))
    spec = unfitted(kind).fitted(rows, ask)
    stored = msgspec.json.encode(spec)
    assert stored == msgspec.json.encode(unfitted(kind).fitted(rows, ask))
    (path := tmp_path / "spec.json").write_bytes(stored)
    again = files.read_json(path, Head | Tfidf)
    assert (probabilities(again, ["crisp w1"]) == probabilities(spec, ["crisp w1"])).all()

    at = stored.index(b'"data":"') + 20
    flipped = stored[:at] + (b"B" if stored[at : at + 1] == b"A" else b"A") + stored[at + 1 :]
    for damaged in (flipped, stored[:at] + stored[at + 16 :], stored.replace(b"[3]", b"[1,3]")):
        path.write_bytes(damaged)
        with pytest.raises(DataError, match="damaged"):
            files.read_json(path, Head | Tfidf)


def test_what_is_asked_follows_the_fit_only_where_the_raw_answer_does():
    case = cases(["crisp"])[0]
    for kind, keys in ((Head, 1), (Tfidf, 2)):
        fits = [unfitted(kind).fitted(training(*table(20, seed=seed)), ask) for seed in (0, 1)]
        assert len({files.digest(spec.asked(case)) for spec in fits}) == keys


def test_a_row_with_no_embedding_is_left_out():
    def failing(spec, asked):
        failed = Answer(ok=False, error="timeout", elapsed_ms=0)
        return [failed if c.text == "bad" else ask(spec, [c])[0] for c in asked]

    texts, gold = table(20)
    rows = training(["bad", *texts], [0, *gold])
    assert unfitted(Head).fitted(rows, failing).training_rows == 20
    assert [each is None for each in unfitted(Head).held_out(rows, failing, 2)] == [True, False]


def test_the_solver_agrees_with_scikit_learn(monkeypatch):
    monkeypatch.setattr(logistic, "TOLERANCE", 1e-12)
    monkeypatch.setattr(logistic, "BIAS_PENALTY", 1e-6)
    draw = np.random.default_rng(0)
    gold = draw.integers(3, size=200)
    features = draw.normal(size=(200, 6)) + np.eye(6)[gold] + 2
    nothing = logistic.Layer(np.zeros((6, 3)), np.zeros(3))
    layer, _ = logistic.fit(features, gold, np.zeros(200, int), nothing, [4.0], 4.0)
    expected = LogisticRegression(C=1 / 4, tol=1e-8).fit(features, gold).predict_proba(features)
    assert softmax(layer.scores(features)) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("cues", [("退款", "快递", "密码"), ("คืนเงิน", "พัสดุ", "รหัสผ่าน"), "😡😀😴"])
def test_tfidf_needs_no_spaces(cues):
    def unspaced(seed):
        texts, gold = table(90, cues, seed=seed)
        return ["".join(text.split()[::-1]) + "w7" for text in texts], gold

    spec = unfitted(Tfidf).fitted(training(*unspaced(0)), ask)
    texts, gold = unspaced(1)
    assert np.mean(probabilities(spec, texts).argmax(axis=1) == gold) > 0.95


def test_tfidf_is_unsure_of_what_it_has_never_seen_and_reads_to_the_end():
    spec = unfitted(Tfidf).fitted(training(*table(200)), ask)
    found = probabilities(spec, ["", "\ud800", "Здравствуйте", "я " * 120_000 + "PURPLE"])
    assert found.sum(axis=1) == pytest.approx(1) and found[:3].max() < 0.75
    assert found[3, 2] > probabilities(spec, ["я " * 120_000])[0, 2]


def test_terms_keep_their_hashes_since_winners_store_them():
    found, counts = terms.count("Hi  你\n")
    assert (len(found), counts.sum()) == (19, 21)
    assert found[[0, 7, 15, 16, 18]].tolist() == [487696, 2268024, 3747899, 4441605, 7604809]


def test_counting_a_huge_text_takes_bounded_memory():
    text = "The_parcel_was_left_at_the_side_door. " * 60_000
    tracemalloc.start()
    _, counts = terms.count(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64 * 2**20 and counts.sum() > 4 * len(text)


def test_tfidf_keeps_within_its_budgets_and_says_what_it_used(monkeypatch):
    monkeypatch.setattr(svm, "MAX_VALUES", 5000)
    monkeypatch.setattr(svm, "MAX_WEIGHTS", 900)
    spec = unfitted(Tfidf).fitted(training(*table(200)), ask)
    assert 40 < spec.training_rows < 100 and spec.classifier.linear.weights.shape == [300, 3]
    assert probabilities(spec, ["crisp", "grainy", "purple"]).argmax(1).tolist() == [0, 1, 2]


def test_with_many_labels_each_is_fitted_against_some_of_the_rows(monkeypatch):
    monkeypatch.setattr(svm, "MAX_WORK", 20 * 100 * 80)
    cues = [f"cue{n}x" for n in range(20)]
    rows = training(*table(400, cues), question([f"label{n}" for n in range(20)]))
    texts, gold = table(200, cues, seed=1)
    found = probabilities(unfitted(Tfidf).fitted(rows, ask), texts)
    assert np.mean(found.argmax(axis=1) == gold) > 0.9


def test_importing_needs_no_numpy_and_deciding_nothing_more(tmp_path):
    spec = unfitted(Tfidf).fitted(training(*table(20)), ask)
    (path := tmp_path / "spec.json").write_bytes(msgspec.json.encode(spec))
    script = f"""
import sys, msgspec
from bakeoff.candidates import calibration, head, tfidf
from bakeoff.servers import encoder
assert "numpy" not in sys.modules
msgspec.json.decode(open({str(path)!r}).read(), type=tfidf.Tfidf).reader(None)
assert not {{"scipy", "sklearn", "onnxruntime"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def chat_model(labels, rows, *, skill, bias=0.0, mixed=False, seed=0):
    draw = np.random.default_rng(seed)
    gold = draw.integers(labels, size=rows)
    honest = skill * (skill * np.eye(labels)[gold] + draw.normal(size=(rows, labels)))
    said = np.roll(honest, 1, axis=1) if mixed else honest
    return softmax(said / 2 + bias * draw.normal(size=labels)).tolist(), gold, honest


@pytest.mark.parametrize(
    ("labels", "fault"), [(4, {"bias": 3}), (4, {"mixed": True}), (77, {"bias": 1.5})]
)
def test_calibration_undoes_a_bias_or_a_mix_up(labels, fault):
    rows, figures = calibration.rows_wanted(labels), []
    for seed in range(5):
        raw, gold, honest = chat_model(labels, rows + 200, skill=2.5, seed=seed, **fault)
        folds = [n % FOLDS for n in range(rows)]
        fitted = calibration.fit(raw[:rows], gold[:rows].tolist(), folds)
        found = np.array([fitted.apply(each) for each in raw])
        right = [(np.argmax(each, axis=1) == gold)[rows:].mean() for each in (raw, found, honest)]
        figures.append([*right, found[rows:].max(axis=1).mean()])
    before, after, best, confidence = np.mean(figures, axis=0)
    assert after > before + 0.1 and after > best - 0.1
    assert confidence == pytest.approx(after, abs=0.06)


def test_calibration_learns_from_the_mass_on_labels():
    gold = [n % 2 for n in range(40)]
    masses = [None, *(0.1 if label else 0.9 for label in gold[1:])]
    fitted = calibration.fit([[0.5, 0.5]] * 40, gold, [n % FOLDS for n in range(40)], masses)
    assert fitted.apply([0.5, 0.5], 0.9)[0] > 0.8 and fitted.apply([0.5, 0.5], 0.1)[1] > 0.8
    assert fitted.apply([0.5, 0.5]) == fitted.apply([0.5, 0.5], 0.1)


def test_an_honest_model_is_left_alone():
    _, gold, honest = chat_model(77, 256, skill=2)
    raw, gold, folds = softmax(honest).tolist(), gold.tolist(), [n % FOLDS for n in range(256)]
    assert calibration.fit(raw, gold, folds) is None
    assert calibration.fit([], [], []) is None
    assert calibration.held_out(raw[:5], gold[:5], folds[:5]) == raw[:5]


def test_a_held_out_calibration_owes_nothing_to_its_fold():
    raw, gold, _ = chat_model(3, 40, skill=2, bias=3)
    folds = [n % FOLDS for n in range(40)]
    changed = np.where(np.array(folds) == 0, (gold + 1) % 3, gold)
    one, other = (calibration.held_out(raw, each.tolist(), folds) for each in (gold, changed))
    assert [a == b for a, b in zip(one, other, strict=True)] == [fold == 0 for fold in folds]


def test_a_temperature_and_a_bias_alone():
    found = Calibration(temperature=2, bias=[0, np.log(2), 0]).apply([0.64, 0.36, 0])
    assert found == pytest.approx(np.array([0.8, 1.2, 0.01]) / 2.01)
    with pytest.raises(msgspec.ValidationError, match="damaged"):
        msgspec.convert({"temperature": 1, "bias": [0, 0], "matrix": [[1], [1]]}, Calibration)


@pytest.mark.parametrize("text", ["", "a b " * 30, "字" * 95, " " * 40, "a\n" * 9 + "b" * 50])
@pytest.mark.parametrize("most", [1, 2, 10])
def test_pieces_lose_nothing(text, most):
    found = list(windows.pieces(text, most))
    assert "".join(found) == text and max(map(len, found)) <= most


@pytest.fixture
def minilm(monkeypatch):
    monkeypatch.chdir(REPO)
    return catalog.model("minilm")


def embed(model, texts, **options):
    with Runtimes(**options) as runtimes:
        answers = Head.of(model, tfidf.identity()).reader(runtimes).decide(cases(texts))
    return np.array([np.frombuffer(answer.embedding, "<f4") for answer in answers])


def test_an_embedding_depends_on_its_text_alone(minilm):
    texts = [*table(40)[0], "", "[SEP]", "The parcel was left at the side door. " * 40]
    together = embed(minilm, texts, timed=True)
    with Runtimes() as runtimes, ThreadPoolExecutor(4) as threads:
        reader = Head.of(minilm, encoder.identity(minilm)).reader(runtimes)
        alone = list(threads.map(lambda case: reader.decide([case])[0], cases(texts)))
    assert [answer.embedding for answer in alone] == [vector.tobytes() for vector in together]
    assert np.linalg.norm(together, axis=1) == pytest.approx(1, abs=1e-5)
    assert all(answer.elapsed_ms > 0 for answer in alone)


def test_minilm_reads_to_the_end_and_knows_labels_by_their_names(minilm):
    weather, money = "It rained all day in the hills. " * 40, "My card was charged twice. " * 40
    long, without, topic = embed(minilm, [weather + money, weather, "a payment problem"])
    assert long @ topic > without @ topic + 0.1

    with Runtimes() as runtimes:
        spec = Head.of(minilm, encoder.identity(minilm))
        reader = spec.reader(runtimes)
        asked = question(["bad_weather", "card_payment"])
        spec = spec.fitted(training([], [], asked), lambda _, some: reader.decide(some))
        found = [spec.probabilities(raw) for raw in reader.decide(cases([weather, money]))]
    assert found[0][0] > 0.8 and found[1][1] > 0.8


def test_an_encoder_of_local_files(minilm, tmp_path):
    graph, tokenizer = map(str, encoder.fetch(minilm))

    def local(prefix="", **changes):
        files = {"model": graph, "tokenizer": tokenizer} | changes
        onnx = msgspec.structs.replace(minilm.onnx, **files)
        return msgspec.structs.replace(minilm, onnx=onnx, prefix=prefix)

    assert encoder.identity(local()).weights == encoder.identity(minilm).weights
    assert (embed(local("query: "), ["rain"]) == embed(minilm, ["query: rain"])).all()
    (junk := tmp_path / "junk").write_text("{}")
    for change, error, message in (
        ({"model": str(junk)}, DataError, "cannot load"),
        ({"tokenizer": str(junk)}, DataError, "not a tokenizer"),
        ({"model": "absent.onnx"}, DataError, "no file"),
        ({"window": 2000}, SetupError, "`window`"),
    ):
        with pytest.raises(error, match=message):
            embed(local(**change), ["rain " * 600])


@pytest.fixture
def served(serve, monkeypatch):
    """A model whose embedding counts the letters a, b and c, and everything else."""
    monkeypatch.setattr(faults, "BACK_OFF_S", (0.02, 0.02, 0.02))

    def start(limit=10_000, past_it="cut", counts=True, fault=lambda text: None):
        def script(request, _):
            text = request["input"]
            if failed := fault(text):
                return failed
            if len(text) > limit and past_it != "cut":
                return Raw(*past_it)
            vector = [text[:limit].count(letter) for letter in "abc"]
            vector.append(len(text[:limit]) - sum(vector))
            tokens = {True: len(text[:limit]), False: 0, "before": len(text)}[counts]
            return {"data": [{"embedding": vector}], "usage": {"prompt_tokens": tokens}}

        server = serve(script=script)
        return Model("m", Server("generic", server.url), id="alpha", embedding=True), server

    return start


@pytest.mark.parametrize(
    "server",
    [
        {},
        {"limit": 256},
        {"limit": 256, "counts": False},
        {"limit": 256, "counts": "before"},
        {"limit": 256, "past_it": (400, b"input is too long")},
        {"limit": 256, "past_it": (500, b"input (560 tokens) is too large to process")},
        {"limit": 1200, "past_it": (500, b"oops")},
    ],
)
def test_a_server_never_cuts_a_text(served, server):
    model, _ = served(**server)
    [found] = embed(model, ["a" * 1400 + "b" * 400 + "c" * 200])
    assert found[:3] / found.sum() == pytest.approx([0.7, 0.2, 0.1], abs=0.06)


def test_a_servers_faults_are_not_the_models(served):
    passing = [Raw(503), Raw(200, b"{}")]

    def fault(text):
        return Raw(500) if text == "poison" else passing.pop() if passing else None

    model, server = served(fault=fault)
    with Runtimes() as runtimes:
        reader = Head.of(model, tfidf.identity()).reader(runtimes)
        good, poisoned, blank = reader.decide(cases(["abc", "poison", ""]))
        assert [each.kind for each in good.attempts] == ["server_fault", "server_fault", "first"]
        assert good.ok and good.elapsed_ms < sum(each.ms for each in good.attempts) + 39
        assert (poisoned.ok, poisoned.error, blank.ok) == (False, "server_error", True)
        server.stop()
        with pytest.raises(ServerFault, match="Nothing answers"):
            reader.decide(cases(["abc"]))
    with pytest.raises(SetupError, match="--embeddings"):
        embed(served(fault=lambda _: Raw(501))[0], ["abc"])
