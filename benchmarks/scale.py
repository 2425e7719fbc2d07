"""Start-up times, and every command on small and large inputs: python -m benchmarks.scale"""

import json
import random
from pathlib import Path

from bakeoff.project import dial
from bakeoff.records import Attempt, Manifest, Results, Row, TaskInfo
from bakeoff.speed import score
from bakeoff.store import folder
from benchmarks.common import instant_server, median_seconds, project, run, show

LABELS = ["business", "science", "sports", "world"]
ADD_TASK = "bakeoff add-task t t.csv --text text --label label --question Topic? --force"


def write_table(rows):
    chance = random.Random(0)
    words = [
        "".join(chance.choices("abcdefghijklmnop", k=chance.randint(2, 9))) for _ in range(5000)
    ]
    with Path("t.csv").open("w") as file:
        file.write("text,label\n")
        for _ in range(rows):
            file.write(f'"{" ".join(chance.choices(words, k=36))}, ok",{chance.choice(LABELS)}\n')


def write_results(path, total):
    """Twenty candidates, three tasks and two lengths."""
    chance = random.Random(0)
    attempts = [Attempt(ms=1, status=200, request_hash="0" * 64, response_hash="0" * 64)]

    def row(model, task, words, index):
        weights = [chance.random() + (n == index % 4) * chance.random() for n in range(4)]
        return Row(
            **{
                "model": f"m{model}",
                "readout": "json",
                "cache_policy": "bust-prefix",
                "task": task,
            },
            background_words=words,
            example_id=f"{task}:{index}",
            gold=index % 4,
            labels=LABELS,
            ok=True,
            probabilities=[weight / sum(weights) for weight in weights],
            prediction=weights.index(max(weights)),
            elapsed_ms=(model + 1) * chance.uniform(50, 100),
            attempts=attempts,
        )

    keys = [(model, task, words) for model in range(20) for task in "abc" for words in (0, 2048)]
    rows = [row(*key, index) for key in keys for index in range(total // len(keys))]
    tasks = dict.fromkeys("abc", TaskInfo(type="choice", labels=LABELS))
    folder.write(Path(path), Results(manifest=Manifest(tasks=tasks), rows=rows))


def growth(work, prepare, commands, size):
    found = {}
    for rows in (size // 10, size):
        prepare(rows)
        found[rows] = {name: run(command)[:2] for name, command in commands.items()}
    for name, (seconds, memory) in found[size].items():
        ratio = seconds / found[size // 10][name][0]
        figure = f"{seconds:.1f} s, {memory:.0f} MiB; {ratio:.1f}× a tenth of it"
        met = seconds <= 15 and memory <= 1024 and ratio <= 12
        show(f"{name}, {size:,} {work}", figure, "15 s, 1 GiB, 12×", met)


def start_up(url):
    seconds = median_seconds("bakeoff --help")
    show("`bakeoff --help`", f"{seconds:.2f} s", "0.3 s", seconds <= 0.3)
    for command in ("bakeoff run sed=1", "python -m stages.infer sed=1"):
        seconds = median_seconds(command, check=False)
        show(f"`{command}`", f"{seconds:.2f} s", "1.5 s", seconds <= 1.5)
    write_table(100)
    run(ADD_TASK)
    for index in range(30):
        seconds = run(f"bakeoff add-model m{index} --url {url} --id m{index} --server generic")[0]
    show("`add-model`", f"{seconds:.2f} s")
    run("dvc repro")
    seconds = median_seconds("dvc repro")
    show("`dvc repro` with nothing to do, 32 candidates", f"{seconds:.2f} s", "2 s", seconds <= 2)


def other_commands():
    results = [{"name": score.name(each), "model_name": "m"} for each in score.SCENARIOS]
    rates = {"prompt_tps": 1, "gen_tps": 1, "ttft_ms": 1}
    blocks = {name: {} for name in ("runtime_info", "system_info", "accelerator_info")}
    for index in range(500):
        Path(f"{index}.json").write_text(
            json.dumps(blocks | {"results": [r | rates for r in results]})
        )
    seconds = run("bakeoff leaderboard", *(f"{index}.json" for index in range(500)))[0]
    show("`leaderboard`, 500 files", f"{seconds:.2f} s")
    for rows in (100, 10_000):
        write_table(rows)
        dial.save({"models": ["m0"], "samples_per_task": rows, "learn": False, "race": False})
        run("python -m stages.infer")
        first = folder.read(max(Path("runs").iterdir())).rows[0].example_id
        commands = (
            "runs",
            "errors",
            f"show {first}",
            "export --model m0",
            "decide winner.json t.csv",
        )
        times = [f"`{each.split()[0]}` {run('bakeoff', each)[0]:.1f} s" for each in commands]
        show(f"{rows:,} rows", ", ".join(times))


if __name__ == "__main__":
    with project(), instant_server() as address:
        start_up(address)
        other_commands()
        dial.save({"samples_per_task": 2000, "learn": True})
        growth(
            "rows",
            write_table,
            {"`add-task`": ADD_TASK, "sample": "python -m stages.sample"},
            10**6,
        )
        scoring = {"Score and report": "bakeoff report big", "`gate`": "bakeoff gate big big"}
        growth("results", lambda rows: write_results("big", rows), scoring, 120_000)
