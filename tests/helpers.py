import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from bakeoff import catalog, plan
from bakeoff.cli import main
from bakeoff.measure.item import Item
from bakeoff.project import dial, template
from bakeoff.records import Attempt, Manifest, Results, Row, TaskInfo
from bakeoff.stages import infer
from bakeoff.store import runs

REPO = Path(__file__).parents[1]
COLOURS = ["blue", "green", "red"]


def jsonl(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def write_csv(path, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)


def drawn(planned):
    """The sample's items, at every length."""
    sample = planned.draw()
    return [
        Item(sample.wordings[example.task][0], example, words)
        for example in sample.examples
        for words in planned.params.background_words
    ]


class Project:
    def __init__(self, root, capsys):
        self.root, self.capsys = root, capsys
        self.plain = True  # a fixed sample for the added models alone, with nothing learnt
        template.create(root)

    def cli(self, *words):
        """A `bakeoff` command in this process, where its errors can be caught."""
        self.capsys.readouterr()
        self.code = main.dispatch(main.parse(list(map(str, words))))
        self.out, self.err = self.capsys.readouterr()
        return self.out

    def add_colours(self, count=12, labels=COLOURS, *flags, name="colours"):
        colours = [labels[n % len(labels)] for n in range(count)]
        rows = [[f"Secret item #{chr(0x4E00 + n)} is {c}", c] for n, c in enumerate(colours)]
        write_csv(self.root / f"{name}.csv", [["text", "label"], *rows])
        self.add_task(name, f"{name}.csv", *flags)

    def add_task(self, name, file, *flags):
        columns = ["--text", "text", "--label", "label", "--question", "What colour is it?"]
        self.cli("add-task", name, file, *columns, "--force", *flags)
        if self.plain:
            self.set(learn=False, race=False, samples_per_task=600)

    def add_model(self, name, server, *flags):
        self.cli("add-model", name, "--url", server.url, "--id", name, "--force", *flags)
        if self.plain:
            models = catalog.read_yaml(catalog.PARAMS)["models"]
            self.set(models=[each for each in models if each not in ("tfidf", "minilm")])

    def set(self, **changes):
        dial.save(changes)

    def infer(self, **changes):
        """A direct run in this process. Returns its rows."""
        self.capsys.readouterr()
        try:
            infer.direct([plan.make(dial.applied(changes))])
        finally:
            self.out, self.err = self.capsys.readouterr()
        return self.rows()

    def latest(self):
        return runs.kept()[-1]

    def rows(self):
        return jsonl(self.latest() / "results.jsonl")

    def read(self, name):
        text = (self.latest() / name).read_text(encoding="utf-8")
        return json.loads(text) if name.endswith(".json") else text

    def start(self, command, *words, env=None, **options):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        return subprocess.Popen(
            [sys.executable, "-m", *command.split(), *map(str, words)],
            env=os.environ | {"PATH": path, "SHELL": "/bin/sh"} | (env or {}),
            **{"cwd": self.root, "stdin": subprocess.DEVNULL, **options},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )

    def run(self, command, *words, code=0, **options):
        """`python -m COMMAND` as a user would run it. Returns all that it printed."""
        with self.start(command, *words, **options) as process:
            output = process.communicate(timeout=600)[0]
        assert (process.returncode == code) if code is not ... else process.returncode, output
        return output

    def git(self, *words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        done = subprocess.run(["git", *identity, *words], cwd=self.root, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def commit(self):
        if not (self.root / ".git").exists():
            self.git("init", "-q")
            self.git("config", "user.name", "test")
            self.git("config", "user.email", "test@example.invalid")
            template.settle_git(self.root)
        self.git("add", "--", ".", ":!colours.csv")
        self.git("commit", "-qm", "A step")


def synthetic(accuracies, rows=200, *, classes=3, lengths=(0,), tasks=("t",), seed=0, **fields):
    """Results of models `m0`, `m1`... with these accuracies, each slower than the last."""
    random = np.random.default_rng(seed)
    labels = fields.pop("labels", None) or [f"label {n}" for n in range(classes)]
    made = []
    for task in tasks:
        difficulty = random.permutation(rows) / rows
        for model, accuracy in enumerate(accuracies):
            for n in range(rows):
                gold = n % len(labels)
                given = gold if difficulty[n] < accuracy else (gold + 1) % len(labels)
                top = 0.99 - 0.4 * difficulty[n]
                probabilities = [(1 - top) / (len(labels) - 1)] * len(labels)
                probabilities[given] = top
                for words in lengths:
                    values = {
                        "model": f"m{model}",
                        "readout": "json",
                        "cache_policy": "bust-prefix",
                        "elapsed_ms": 100.0 * (model + 1) + random.random() + words / 10,
                        **fields,
                    }
                    made.append(
                        Row(
                            **values,
                            background_words=words,
                            task=task,
                            example_id=f"{task}:{n}",
                            gold=gold,
                            labels=labels,
                            ok=True,
                            probabilities=list(map(float, probabilities)),
                            prediction=given,
                            attempts=[Attempt(ms=1.0, status=200)],
                        )
                    )
    infos = {task: TaskInfo(type="choice", labels=labels) for task in tasks}
    return Results(manifest=Manifest(tasks=infos), rows=made)
