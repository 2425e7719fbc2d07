"""Kill a raced run with learning at random moments, and start the same command again at once.

    python -m benchmarks.kills [KILLS] [KILL|TERM|INT]

The signal goes to `bakeoff run` alone and to all its processes in turn. The server is scripted,
since only its log can show which requests were sent twice.
"""

import csv
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.common import ENVIRONMENT, show
from tests.fake_server import FakeServer, is_measured, target_of

PROJECTS = 2  # at a time
ROWS = 1200
SETTLE_S = 0.5  # a request that was on its way at the kill arrives within this
COLOURS = ("blue", "green", "red")
FAULTS = ("manual steps", "answers lost", "answers doubled", "answers changed", "left running")


class Project:
    def __init__(self, folder, seed):
        self.folder, self.random = folder, random.Random(seed)
        self.counts = Counter()
        self.log = []  # when each measured request came, and what it asked
        self.forms = {}  # the messages that each row was first asked with
        self.server = FakeServer("vllm", error_rate={"alpha": 0.04, "beta": 0.02}, delay=0.003)
        self.server.script = self.note
        with (folder / "table.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *map(self.row, range(ROWS))])
        self.finish("add-task t table.csv --text text --label label --question Colour?")
        for name in self.server.models:
            self.finish(f"add-model {name} --url {self.server.url} --id {name}")

    def row(self, number):
        colour = self.random.choice(COLOURS)
        label = colour if self.random.random() < 0.9 else self.random.choice(COLOURS)
        return f"Item {number} is {colour}", label

    def note(self, request, _):
        if not (is_measured(request) and target_of(request).startswith("Item")):
            return
        asked = (request["model"], target_of(request))
        # A row may also be sent in another form, to test whether the server cuts its input.
        if self.forms.setdefault(asked, request["messages"]) == request["messages"]:
            self.log.append((time.monotonic(), asked))

    def start(self, command):
        with (self.folder / "output.log").open("a") as output:
            return subprocess.Popen(
                [sys.executable, "-m", "bakeoff", *command.split()],
                cwd=self.folder,
                env=ENVIRONMENT | {"BAKEOFF_LOCK_DIR": str(self.folder / "lock")},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def finish(self, command):
        if self.start(command).wait():
            sys.exit((self.folder / "output.log").read_text()[-3000:])

    def answers(self):
        lines = (self.folder / "results" / "results.jsonl").read_text().splitlines()
        rows = [json.loads(line) for line in lines]
        return [((row["model"], row["example_id"]), row["prediction"]) for row in rows]

    def bear(self, kills, number):
        command = "run models=tfidf,alpha,beta margin=0.02 trial={}"
        started = time.monotonic()
        self.finish(command.format(1))
        seconds, unbroken = time.monotonic() - started, dict(self.answers())
        trial = 1
        while self.counts["kills"] < kills:
            self.log.clear()
            trial += 1
            self.check(self.until_done(command.format(trial), seconds, kills, number), unbroken)
        output = (self.folder / "output.log").read_text()
        self.counts["manual steps"] += output.count("Traceback") + output.count("had been killed")
        return self.counts

    def until_done(self, command, seconds, kills, number):
        """Returns the moments by which each killed run had ended."""
        ends = []
        while True:
            process = self.start(command)
            moment = self.random.uniform(0.05, seconds) if self.counts["kills"] < kills else None
            try:
                if process.wait(moment):
                    self.counts["manual steps"] += 1
                    print((self.folder / "output.log").read_text()[-1000:], file=sys.stderr)
                break
            except subprocess.TimeoutExpired:
                (os.killpg if self.counts["kills"] % 2 else os.kill)(process.pid, number)
                process.wait()
                ends.append((time.monotonic(), process.pid))
                self.counts["kills"] += 1
                self.counts["kills while asking"] += self.is_asking()
        time.sleep(max(0, ends[-1][0] + 1 - time.monotonic()) if ends else 0)
        self.counts["left running"] += len(groups() & {pid for _, pid in ends})
        return [end for end, _ in ends]

    def is_asking(self):
        return bool(self.log) and time.monotonic() - self.log[-1][0] < SETTLE_S

    def check(self, ends, unbroken):
        """Only the request that was in flight at a kill may be sent again."""
        in_flight = {sum(at < end + SETTLE_S for at, _ in self.log) - 1 for end in ends}
        last = {asked: index for index, (_, asked) in enumerate(self.log)}
        repeated = {index for index, (_, asked) in enumerate(self.log) if last[asked] != index}
        answers = self.answers()
        self.counts.update(
            {
                "runs": 1,
                "requests": len(self.log),
                "in flight": len(repeated & in_flight),
                "answers lost": len(repeated - in_flight),
                "answers doubled": len(answers) - len(dict(answers)),
                "answers changed": sum(unbroken.get(key, given) != given for key, given in answers),
            }
        )


def groups():
    found = set()
    for process in psutil.process_iter(["status"]):
        with suppress(ProcessLookupError):
            if process.info["status"] != psutil.STATUS_ZOMBIE:
                found.add(os.getpgid(process.pid))
    return found


def main(kills="100", name="KILL"):
    def work(index):
        with tempfile.TemporaryDirectory() as folder:
            share = len(range(index, int(kills), PROJECTS))
            return Project(Path(folder), index).bear(share, signal.Signals[f"SIG{name}"])

    with ThreadPoolExecutor(PROJECTS) as pool:
        counts = sum(pool.map(work, range(PROJECTS)), Counter())
    show(
        f"{counts['kills']} times SIG{name}, {counts['kills while asking']} of them while asking",
        f"{counts['runs']} runs finished; of {counts['requests']:,} requests, "
        f"{counts['in flight']} were in flight and sent again",
    )
    for fault in FAULTS:
        show(fault.capitalize(), counts[fault], 0, not counts[fault])
    return any(counts[fault] for fault in FAULTS)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
