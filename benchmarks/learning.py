"""What trained and fitted candidates reach: python -m benchmarks.learning FOLDER [PART ...]

FOLDER holds banking77_train.csv and banking77_test.csv. The parts are banking77, few_rows,
ag_news, million and many_labels; all of them by default.
"""

import csv
import json
import random
import sys
from pathlib import Path

from bakeoff import catalog
from bakeoff.data import split
from bakeoff.project import dial
from benchmarks.common import project, run, show
from benchmarks.scale import ADD_TASK, write_table

INFER = "python -m stages.infer"
HEADS = ("minilm", "tfidf")


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def latest(name):
    return (max(Path("runs").glob("2*")) / name).read_text(encoding="utf-8")


def training_rows():
    return max(setup["training_rows"] for setup in json.loads(latest("manifest.json"))["setups"])


def add_banking77(folder, share=None):
    table = folder / "banking77_train.csv"
    run("bakeoff add-task bank", table, "--text text --label category --question Intent?")
    dial.save({"race": False, "speed_models": []})
    if share is not None:
        task = Path("conf/task/bank.yaml")
        lines = [line for line in task.read_text().splitlines() if "train_share" not in line]
        task.write_text("\n".join([*lines, f"train_share: {share}\n"]))


def on_test_file(folder, model, target):
    table = folder / "banking77_test.csv"
    run(f"bakeoff export --model {model} --out {model}.json")
    lines = run(f"bakeoff decide {model}.json", table)[2].splitlines()
    pairs = zip(lines, read(table), strict=True)
    accuracy = sum(json.loads(line)["label"] == row["category"] for line, row in pairs) / len(lines)
    work = f"Banking77's test file, `{model}` fitted on {training_rows():,} rows"
    show(work, f"{accuracy:.1%}", f"{target:.0%}", accuracy >= target)


def banking77(folder):
    with project():
        add_banking77(folder)
        for model, target in zip(HEADS, (0.92, 0.90), strict=True):
            run(INFER, f"models=[{model}]")
            on_test_file(folder, model, target)
    with project():
        add_banking77(folder, share=0.995)
        for model in HEADS:
            seconds, memory, _ = run(INFER, f"models=[{model}]")
            work = f"A run that fits `{model}` on {training_rows():,} rows and 77 labels"
            met = seconds < 30 and memory < 1024
            show(work, f"{seconds:.1f} s, {memory:.0f} MiB", "30 s, 1 GiB", met)


def few_rows(folder):
    with project():
        seed = catalog.read_yaml(catalog.PARAMS)["seed"]
        texts = [row["text"] for row in read(folder / "banking77_train.csv")]
        draws = sorted(split.draw(seed, "side", split.family([text])) for text in texts)
        add_banking77(folder, share=draws[200])
        run(INFER, "models=[minilm] samples_per_task=100")
        on_test_file(folder, "minilm", 0.66)


def ag_news(_):
    with project():
        dial.save({"tasks": ["ag_news"], "models": ["smollm2_135m"], "learn": True, "race": False})
        dial.save({"background_words": [0], "cache_policies": ["shared-prefix"]})
        run("bakeoff add-variant ag_news two --shots 2")
        run(INFER, "samples_per_task=600 speed_models=[]")
        rows = [json.loads(line) for line in latest("results.jsonl").splitlines()]
        for variant, work, target in (
            (None, "fitted", 0.74),
            ("two", "two examples a label", 0.82),
        ):
            own = [row for row in rows if row["variant"] == variant]
            fitted = sum(row["prediction"] == row["gold"] for row in own) / len(own)
            before = "raw_prediction" if any(r["raw_probabilities"] for r in own) else "prediction"
            raw = sum(row[before] == row["gold"] for row in own) / len(own)
            figure = f"{fitted:.1%} of {len(own)} rows (raw {raw:.1%})"
            show(f"AG News, `smollm2_135m`, {work}", figure, f"{target:.0%}", fitted >= target)


def fit_both(what):
    seconds, memory, _ = run(ADD_TASK)
    show(f"`add-task`, {what}", f"{seconds:.1f} s, {memory:.0f} MiB")
    for model in HEADS:
        seconds, memory, _ = run(INFER, f"models=[{model}] speed_models=[]")
        work = f"A run of `{model}`, {what}, fitted on {training_rows():,}"
        show(work, f"{seconds:.1f} s, {memory:.0f} MiB")


def million(_):
    with project():
        write_table(1_000_000)
        fit_both("a million rows")


def many_labels(folder):
    """Each label has two words of its own, one of which is added to a real text."""
    chance = random.Random(0)
    texts = [row["text"] for row in read(folder / "banking77_train.csv")]
    cues = [["".join(chance.choices("aeioukmnprst", k=7)) for _ in "12"] for _ in range(1000)]
    with project(), Path("t.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label"])
        for row in range(22_000):
            label = row % len(cues)
            writer.writerow([f"{chance.choice(texts)} {chance.choice(cues[label])}", f"l{label}"])
        file.flush()
        fit_both("1,000 labels")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (banking77, few_rows, ag_news, million, many_labels)}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]).resolve())
