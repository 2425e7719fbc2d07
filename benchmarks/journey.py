"""From a table to a verdict, as whole commands, beside the peers.

python -m benchmarks.journey PEERS_ENV BANKING77_FOLDER [banking] [news] [costs]

PEERS_ENV has lm-eval[hf], sentence-transformers and scikit-learn. Weights are fetched beforehand.
"""

import csv
import json
import statistics
import sys
from pathlib import Path

from bakeoff.store import runs
from benchmarks.common import project, run, show
from benchmarks.peers import OFFLINE, lm_eval_choices, prepare

CHAT_MODELS = ["smollm2_135m", "smollm2_360m"]
FIELD = ["tfidf", "minilm", *CHAT_MODELS]
# What a user would write instead: hold out a fifth, fit, score and save.
SCRIPT = """
import csv, pickle, sys
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

rows = list(csv.DictReader(open(sys.argv[1], encoding="utf-8", newline="")))
encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
x = encoder.encode([row["text"] for row in rows], batch_size=64, normalize_embeddings=True)
y = [row["category"] for row in rows]
x, x_held, y, y_held = train_test_split(x, y, test_size=0.2, random_state=0)
head = LogisticRegression(C=20, max_iter=1000).fit(x, y)
pickle.dump(head, open("head.pickle", "wb"))
print(head.score(x_held, y_held))
"""


def verdict():
    found = json.loads((runs.kept()[-1] / "summary.json").read_text())["verdicts"][0]
    chosen = next(each for each in found["standings"] if each["model"] == found["model"])
    rows = ", ".join(f"{each['model']} {each['rows']:,}" for each in found["standings"])
    told = f"{found['status']} {found['model']}, {chosen['accuracy']:.1%} right (rows: {rows})"
    return found["status"] == "proven", chosen["accuracy"], told


def banking(peers, tables):
    table = tables / "banking77_train.csv"
    with project():
        Path("script.py").write_text(SCRIPT)
        theirs, _, accuracy = run(peers / "python", "script.py", table, env=OFFLINE)
        show("Banking77: the script", f"{theirs:.1f} s, {float(accuracy):.1%} right")
        commands = [
            ("bakeoff add-task bank", table, "--text text --label category --question Intent?"),
            ("bakeoff run models=minilm speed_models=",),
            ("bakeoff export",),
        ]
        steps = [run(*command)[0] for command in commands]
        ours, parts = sum(steps), " + ".join(f"{seconds:.1f}" for seconds in steps)
        figure = f"{parts} s: {theirs / ours:.2f}×; {verdict()[2]}"
        show("`add-task`, `run`, `export`", figure, "2×", theirs / ours >= 2)


def timed_news(models, rows, *, race):
    with project():
        prepare(rows, race=race, models=models, learn=True, cache_policies=["shared-prefix"])
        run("python -m stages.fetch")
        return run("bakeoff run")[0], *verdict()


def news(peers, _):
    with project():
        prepare(600, learn=True)
        found = [lm_eval_choices(peers, name, batch=16) for name in CHAT_MODELS]
    theirs = sum(seconds for seconds, _ in found)
    best = max(statistics.mean(right.values()) for _, right in found)
    show("AG News: lm-eval, two models on 600 rows", f"{theirs:.0f} s, at best {best:.1%} right")
    for name, models in (("the starter's field", FIELD[:3]), ("with `smollm2_360m` too", FIELD)):
        seconds, proven, accuracy, told = timed_news(models, 2000, race=True)
        met = proven and accuracy > best and theirs >= 4 * seconds
        show(f"Raced, {name}", f"{seconds:.0f} s: {theirs / seconds:.1f}×; {told}", "4×", met)
    fixed = timed_news(FIELD, 600, race=False)[0]
    figure = f"{fixed:.0f} s; the race took {seconds / fixed:.0%}"
    show("Those four on a fixed 600 rows", figure, "40%", proven and seconds <= 0.4 * fixed)


def costs(_, tables):
    """A rare label: three of Banking77's intents against the other 74."""
    rare = {"compromised_card", "lost_or_stolen_card", "lost_or_stolen_phone"}
    with (tables / "banking77_train.csv").open(encoding="utf-8", newline="") as file:
        rows = [[row["text"], int(row["category"] in rare)] for row in csv.DictReader(file)]
    for flag in ("", "--miss-cost yes=20"):
        with project():
            with Path("t.csv").open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([["text", "label"], *rows])
            run("bakeoff add-task theft t.csv --text text --label label --question Stolen?", flag)
            run("bakeoff run models=minilm speed_models=")
            summary = json.loads(Path("results/summary.json").read_text())
            (cell,), constant = summary["cells"], summary["verdicts"][0]["commonest_accuracy"]
            found = f"recall {cell['recall'][1]:.0%}, precision {cell['precision'][1]:.0%}"
            show(
                f"A rare yes, {flag or 'no costs'}",
                f"{found}; {verdict()[2]}; constant {constant:.1%}",
            )


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    for part in (banking, news, costs):
        if part.__name__ in (sys.argv[3:] or [part.__name__]):
            part(Path(sys.argv[1]).absolute() / "bin", Path(sys.argv[2]).absolute())
