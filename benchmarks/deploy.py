"""The winner in production: python -m benchmarks.deploy PEERS_ENV TABLES [PART ...]

PEERS_ENV is a virtual environment with sentence-transformers, fastapi and uvicorn[standard].
TABLES holds banking77_train.csv and banking77_test.csv. The parts are in_process, http, cold,
million and endurance; all of them by default.
"""

import asyncio
import csv
import functools
import itertools
import json
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from benchmarks.common import BIN, ENVIRONMENT, median_seconds, project, run, show
from benchmarks.learning import INFER, add_banking77, read

PEER = Path(__file__).with_name("deploy_peer.py").absolute()
SINGLY = 500
HTTP_S = 10
TIMES = 2


class Bench:
    def __init__(self, peers, tables):
        self.python, self.tables = peers / "bin" / "python", tables
        self.test = tables / "banking77_test.csv"
        self.rows = read(self.test)
        self.texts = [row["text"] for row in self.rows]

    def winner(self, model):
        if not (path := Path(f"{model}.json")).exists():
            run(INFER, f"models=[{model}] samples_per_task=200")
            run(f"bakeoff export --model {model} --out", path)
        return path

    @functools.cached_property
    def peer(self):
        run(self.python, PEER, "fit", self.tables / "banking77_train.csv")
        return self.python, PEER


def beside(work, ours, theirs):
    figure = f"{ours:,.0f} against {theirs:,.0f} a second: {ours / theirs:.1f} times"
    show(work, figure, f"{TIMES} times", ours >= TIMES * theirs)


def in_process(bench):
    from bakeoff.deploy import Decider

    theirs = json.loads(run(*bench.peer, "time", bench.test)[2])
    texts = bench.texts
    with Decider(bench.winner("minilm")) as decider:
        decider.decide_many(texts[:64])
        start = time.perf_counter()
        answers = decider.decide_many(texts)
        middle = time.perf_counter()
        singly = [decider.decide(text) for text in texts[:: len(texts) // SINGLY]]
        end = time.perf_counter()
    beside("Rows in batches", len(texts) / (middle - start), theirs[0])
    beside("Rows one at a time", len(singly) / (end - middle), theirs[1])
    same = singly == answers[:: len(texts) // SINGLY]
    show("Answers alone and in a batch", "the same" if same else "differ", "the same", same)
    right = sum(a["label"] == row["category"] for a, row in zip(answers, bench.rows, strict=True))
    show("Accuracy on those rows", f"{right / len(texts):.1%} against {theirs[2]:.1%}")


@contextmanager
def serving(*command):
    """`command` lacks only its port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [*map(str, command), str(port)]
    with subprocess.Popen(words, env=ENVIRONMENT, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(httpx.TransportError):
                    httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False)
                    break
                time.sleep(0.2)
            yield port, psutil.Process(process.pid)
        finally:
            process.terminate()


def load(port, texts, clients, seconds, heard=lambda text, status, body: status == 200):
    """Requests a second, and how many failed. A library's client would take a core of its own."""
    turns, outcomes = itertools.cycle(texts), []

    async def client(end):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while time.perf_counter() < end:
            body = json.dumps({"text": (text := next(turns))}).encode()
            writer.write(
                b"POST /v1/decide HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\n"
                b"content-length: %d\r\n\r\n%s" % (len(body), body)
            )
            head = await reader.readuntil(b"\r\n\r\n")
            reply = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            outcomes.append(heard(text, int(head.split()[1]), reply))
        writer.close()

    async def everyone():
        await asyncio.gather(*(client(start + seconds) for _ in range(clients)))

    start = time.perf_counter()
    asyncio.run(everyone())
    return outcomes.count(True) / (time.perf_counter() - start), outcomes.count(False)


def ours(bench):
    return BIN / "bakeoff", "serve", bench.winner("minilm"), "--port"


def http(bench):
    rates = []
    for command in (ours(bench), (*bench.peer, "serve")):
        with serving(*command) as (port, _):
            load(port, bench.texts, 4, 1)
            rates.append({n: load(port, bench.texts, n, HTTP_S)[0] for n in (1, 16)})
    beside("HTTP requests, one client", rates[0][1], rates[1][1])
    beside("HTTP requests, 16 clients", rates[0][16], rates[1][16])


def cold(bench):
    for model in ("minilm", "tfidf"):
        seconds = median_seconds("bakeoff decide", bench.winner(model), "refund")
        show(f"`decide` on one text, `{model}`", f"{seconds:.2f} s", "1 s", seconds < 1)
    show("The script on one text", f"{run(*bench.peer, 'one refund')[0]:.1f} s")


def million(bench):
    peaks = []
    for count in (50_000, 1_000_000):
        with Path("many.csv").open("w", newline="", encoding="utf-8") as file:
            texts = zip(range(count), itertools.cycle(bench.texts))
            csv.writer(file).writerows([("n", "text")])
            csv.writer(file).writerows((n, f"{text} ({n})") for n, text in texts)
        seconds, peak, said = run("bakeoff decide", bench.winner("tfidf"), "many.csv --out o.csv")
        assert f"{count:,} rows" in said
        peaks.append(peak)
    figure = f"{seconds:.0f} s and {peaks[1]:.0f} MiB; {peaks[0]:.0f} MiB for 50,000 rows"
    show("A million rows to a CSV file, `tfidf`", figure, "flat memory", peaks[1] < 1.2 * peaks[0])


def endurance(bench):
    first, memory, rates, lost = {}, [], [], 0

    def heard(text, status, body):
        return status == 200 and first.setdefault(text, hash(body)) == hash(body)

    with serving(*ours(bench)) as (port, process):
        for _ in range(6):
            rate, failed = load(port, bench.texts, 64, 10, heard)
            rates.append(rate)
            lost += failed
            memory.append(process.memory_info().rss / 2**20)
    figure = (
        f"{sum(rates) / len(rates):,.0f} requests a second, {lost} lost or different; "
        f"{memory[0]:.0f} MiB after 10 s, {memory[-1]:.0f} MiB after 60 s"
    )
    met = not lost and memory[-1] < 1.05 * memory[0]
    show("64 clients for a minute", figure, "none lost, flat memory", met)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    bench = Bench(Path(sys.argv[1]).absolute(), Path(sys.argv[2]).absolute())
    with project():
        add_banking77(bench.tables)
        for part in (cold, million, in_process, http, endurance):
            if part.__name__ in (sys.argv[3:] or [part.__name__]):
                part(bench)
